/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/unit/simulator.h"

#include <stdlib.h>
#include <string.h>

#include "test/unit/unit.h"

_Static_assert(XHD_MAX_ACTIONS <= 64, "a bit for each action");

typedef struct {
    int round, rounds, length;
    xhd_action_t *actions; /* of the current round */
    uint64_t unmatched;    /* a bit for each of them that waits for its other end */
    int hops, hops_heard;
    double sent, received;
} rank_t;

typedef struct {
    const simulation_t *setup;
    rank_t *ranks;
    uint64_t *values;
    int *runnable, runnable_count;
    const char *fault;
} world_t;

typedef struct {
    int first, end;
} indices_t;

static int count_below(samples_t samples, uint32_t limit)
{
    int low = 0;

    for (int high = samples.count; low < high;) {
        const int middle = (low + high) / 2;

        if (samples.values[middle] < limit) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static indices_t within(samples_t samples, uint32_t from, uint32_t to)
{
    return (indices_t){count_below(samples, from), count_below(samples, to)};
}

static size_t buffer_length(const simulation_t *setup)
{
    return (size_t)setup->positions.count * setup->owners.count;
}

static uint64_t *values_of(const world_t *world, int rank, xhd_buffer_t buffer)
{
    buffer = world->setup->in_place && buffer == XHD_INPUT ? XHD_OUTPUT : buffer;
    return &world->values[((size_t)rank * XHD_BUFFER_COUNT + buffer) * buffer_length(world->setup)];
}

/* Sets the values that an action is about to `left`, or to `left` op `right`. */
static void assign(const simulation_t *setup, const xhd_action_t *action, uint64_t *target,
                   const uint64_t *left, const uint64_t *right)
{
    const indices_t rows = within(setup->positions, action->range.from, action->range.to);
    const indices_t owners = within(setup->owners, action->owners.first, action->owners.end);

    for (int row = rows.first; row < rows.end; row++) {
        const int start = row * setup->owners.count;

        for (int i = start + owners.first; i < start + owners.end; i++) {
            target[i] = right != NULL ? join(left[i], right[i]) : left[i];
        }
    }
}

static double vectors_in(const xhd_action_t *action, int ranks)
{
    const size_t from =
        xhd_max((size_t)action->range.from * ranks, (size_t)action->owners.first * XHD_WHOLE);
    const size_t to =
        xhd_min((size_t)action->range.to * ranks, (size_t)action->owners.end * XHD_WHOLE);

    return from < to ? (double)(to - from) / XHD_WHOLE / ranks : 0;
}

static void deliver(world_t *world, const xhd_action_t *send, const xhd_action_t *receive)
{
    rank_t *sender = &world->ranks[receive->peer], *receiver = &world->ranks[send->peer];
    const double vectors = vectors_in(send, world->setup->ranks);

    if (send->range.from != receive->range.from || send->range.to != receive->range.to ||
        send->owners.first != receive->owners.first || send->owners.end != receive->owners.end) {
        world->fault = "a send meets a receive of another range";
    }
    assign(world->setup, send, values_of(world, send->peer, receive->buffer),
           values_of(world, receive->peer, send->buffer), NULL);
    sender->sent += vectors;
    receiver->received += vectors;
    if (receiver->hops_heard <= sender->hops) {
        receiver->hops_heard = sender->hops + 1;
    }
}

static void start_transfer(world_t *world, int rank, int index)
{
    const xhd_action_t *action = &world->ranks[rank].actions[index];
    rank_t *peer = &world->ranks[action->peer];

    for (uint64_t open = peer->unmatched; open != 0; open &= open - 1) {
        const xhd_action_t *other = &peer->actions[__builtin_ctzll(open)];

        if (other->peer == rank && other->verb != action->verb) {
            deliver(world, action->verb == XHD_SEND ? action : other,
                    action->verb == XHD_SEND ? other : action);
            peer->unmatched &= ~(open & -open);
            if (peer->unmatched == 0) {
                world->runnable[world->runnable_count++] = action->peer;
            }
            return;
        }
    }
    world->ranks[rank].unmatched |= UINT64_C(1) << index;
}

/* INPUT may be OUTPUT. Even if it is not, the two go through one bounce buffer from a GPU. */
static bool collide(const xhd_action_t *one, const xhd_action_t *other)
{
    if (one->owners.first >= other->owners.end || other->owners.first >= one->owners.end ||
        one->range.from >= other->range.to || other->range.from >= one->range.to ||
        !xhd_is_transfer(other)) {
        return false;
    }
    return one->buffer == other->buffer ? one->verb == XHD_RECEIVE || other->verb == XHD_RECEIVE
                                        : one->buffer <= XHD_OUTPUT && other->buffer <= XHD_OUTPUT;
}

static const char *check_action(const simulation_t *setup, int rank, const xhd_round_t *round,
                                int index)
{
    const xhd_action_t *action = &round->actions[index];

    if (setup->flow == XHD_FROM_OWNERS && action->buffer != XHD_OUTPUT) {
        return "from owners there is no buffer but the output";
    }
    if (!xhd_is_transfer(action)) {
        return NULL;
    }
    if (action->peer < 0 || action->peer >= setup->ranks || action->peer == rank) {
        return "a peer is not one of the other ranks";
    }
    if (action->verb == XHD_RECEIVE && action->buffer == XHD_INPUT) {
        return "the input is written";
    }
    if (index > 0 && action[-1].verb == XHD_REDUCE) {
        return "a transfer follows a reduction, where the short path would miss it";
    }
    for (int i = 0; i < index; i++) {
        if (collide(action, &round->actions[i])) {
            return "two transfers need the same memory at once";
        }
    }
    return NULL;
}

static int ask(const simulation_t *setup, int rank, int index, xhd_round_t *round)
{
    const xhd_algorithm_args_t args = {setup->flow, setup->ranks, rank,
                                       setup->placements != NULL ? &setup->placements[rank] : NULL};

    return setup->algorithm(&args, index, round);
}

static void start_round(world_t *world, int rank)
{
    static struct {
        xhd_round_t round;
        xhd_action_t overflow[XHD_MAX_ACTIONS];
    } room;
    rank_t *self = &world->ranks[rank];
    const int rounds = ask(world->setup, rank, self->round, &room.round);

    if (room.round.length > XHD_MAX_ACTIONS) {
        world->fault = "a round has more than XHD_MAX_ACTIONS";
    } else if (self->round > 0 && rounds != self->rounds) {
        world->fault = "the number of rounds changes";
    }
    for (int i = 0; i < room.round.length && world->fault == NULL; i++) {
        world->fault = check_action(world->setup, rank, &room.round, i);
    }
    self->round++;
    self->rounds = rounds;
    self->length = room.round.length;
    self->actions = realloc(self->actions, (self->length + 1) * sizeof *self->actions);
    memcpy(self->actions, room.round.actions, self->length * sizeof *self->actions);
    for (int i = 0; i < self->length && world->fault == NULL; i++) {
        if (xhd_is_transfer(&self->actions[i])) {
            start_transfer(world, rank, i);
        }
    }
}

static void finish_round(world_t *world, int rank)
{
    rank_t *self = &world->ranks[rank];

    for (int i = 0; i < self->length; i++) {
        const xhd_action_t *action = &self->actions[i];

        if (!xhd_is_transfer(action)) {
            assign(world->setup, action, values_of(world, rank, XHD_OUTPUT),
                   values_of(world, rank, action->buffer),
                   action->verb == XHD_REDUCE ? values_of(world, rank, action->right) : NULL);
        }
    }
    self->hops = self->hops_heard;
}

static void run(world_t *world, int rank)
{
    const rank_t *self = &world->ranks[rank];

    while (self->unmatched == 0 && world->fault == NULL) {
        finish_round(world, rank);
        if (self->round > 0 && self->round >= self->rounds) {
            return;
        }
        start_round(world, rank);
    }
}

static void give_input(const world_t *world, int rank)
{
    const simulation_t *setup = world->setup;
    const bool from_owners = setup->flow == XHD_FROM_OWNERS;
    const xhd_action_t own = {.range = XHD_WHOLE_RANGE, .owners = {rank, rank + 1}};
    uint64_t *values = values_of(world, rank, from_owners ? XHD_CARRY : XHD_INPUT);

    for (size_t i = 0; i < buffer_length(setup); i++) {
        values[i] = contribution(rank);
    }
    if (from_owners) {
        assign(setup, &own, values_of(world, rank, XHD_OUTPUT), values, NULL);
    }
}

static bool is_right(const simulation_t *setup, int rank, int owner, uint64_t value)
{
    switch (setup->flow) {
    case XHD_FROM_OWNERS:
        return value == contribution(owner);
    case XHD_ALL_TO_ALL:
        return value == contribution((owner - rank + setup->ranks) % setup->ranks);
    default:
        return value == setup->expected || (setup->flow == XHD_TO_OWNERS && owner != rank);
    }
}

static void check_output(world_t *world, int rank)
{
    const simulation_t *setup = world->setup;
    const uint64_t *value = values_of(world, rank, XHD_OUTPUT);

    for (int row = 0; row < setup->positions.count; row++) {
        for (int i = 0; i < setup->owners.count; i++) {
            if (!is_right(setup, rank, (int)setup->owners.values[i], *value++)) {
                world->fault = "a result is wrong, or is not the tree's";
            }
        }
    }
}

static int count_peers(const world_t *world, int rank, int *last_met_by)
{
    xhd_round_t round;
    int peers = 0;

    for (int index = 0; index < world->ranks[rank].rounds; index++) {
        ask(world->setup, rank, index, &round);
        for (int i = 0; i < round.length; i++) {
            if (xhd_is_transfer(&round.actions[i])) {
                peers += last_met_by[round.actions[i].peer] != rank + 1;
                last_met_by[round.actions[i].peer] = rank + 1;
            }
        }
    }
    return peers;
}

static void judge(world_t *world, cost_t *cost)
{
    int *last_met_by = calloc(world->setup->ranks, sizeof(int));

    for (int rank = 0; rank < world->setup->ranks && world->fault == NULL; rank++) {
        world->fault = world->ranks[rank].unmatched != 0 ? "deadlock" : NULL;
    }
    for (int rank = 0; rank < world->setup->ranks && world->fault == NULL; rank++) {
        const rank_t *self = &world->ranks[rank];

        check_output(world, rank);
        cost->sent = self->sent > cost->sent ? self->sent : cost->sent;
        cost->received = self->received > cost->received ? self->received : cost->received;
        cost->peers = (int)xhd_max(cost->peers, count_peers(world, rank, last_met_by));
        cost->hops = (int)xhd_max(cost->hops, self->hops);
    }
    free(last_met_by);
}

const char *simulate(const simulation_t *simulation, cost_t *cost)
{
    const size_t ranks = simulation->ranks;
    world_t world = {
        .setup = simulation,
        .ranks = calloc(ranks, sizeof(rank_t)),
        .values = calloc(ranks * XHD_BUFFER_COUNT * buffer_length(simulation), sizeof(uint64_t)),
        .runnable = calloc(ranks, sizeof(int))};

    for (int rank = 0; rank < simulation->ranks; rank++) {
        give_input(&world, rank);
        world.runnable[world.runnable_count++] = rank;
    }
    while (world.runnable_count > 0 && world.fault == NULL) {
        run(&world, world.runnable[--world.runnable_count]);
    }
    *cost = (cost_t){0};
    judge(&world, cost);
    for (int rank = 0; rank < simulation->ranks; rank++) {
        free(world.ranks[rank].actions);
    }
    free(world.runnable);
    free(world.values);
    free(world.ranks);
    return world.fault;
}
