/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/unit/simulator.h"

#include <stdlib.h>
#include <string.h>

#include "test/unit/unit.h"

_Static_assert(XHD_MAX_ACTIONS <= 64, "a bit for each action");

#define BUFFERS (XHD_PIECE + XHD_MAX_PIECES)

typedef struct {
    int round, length;
    xhd_action_t *actions; /* of the current round */
    uint64_t unmatched;    /* a bit for each of them that waits for its other end */
    int hops, hops_heard;
    double sent, received;
    uint64_t *buffers[BUFFERS]; /* each from its first use */
    xhd_action_t piece;         /* what the pieces hold */
} rank_t;

typedef struct {
    const simulation_t *setup;
    rank_t *ranks;
    int rounds, messages;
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

static bool have_one_range(const xhd_action_t *one, const xhd_action_t *other)
{
    return one->range.from == other->range.from && one->range.to == other->range.to &&
           one->owners.first == other->owners.first && one->owners.end == other->owners.end;
}

/* The values that an action is about, which are the rows and columns of a table. */
typedef struct {
    indices_t rows, columns;
} cells_t;

static cells_t cells_of(const simulation_t *setup, const xhd_action_t *action)
{
    return (cells_t){within(setup->positions, action->range.from, action->range.to),
                     within(setup->owners, action->owners.first, action->owners.end)};
}

static uint64_t *values_of(const world_t *world, int rank, int buffer)
{
    uint64_t **values =
        &world->ranks[rank]
             .buffers[world->setup->in_place && buffer == XHD_INPUT ? XHD_OUTPUT : buffer];

    return *values != NULL ? *values
                           : (*values = calloc(buffer_length(world->setup), sizeof **values));
}

/* As in a real room, the pieces are lost once they are used for another range. */
static uint64_t *value_at(const world_t *world, int rank, int buffer, const xhd_action_t *action,
                          const cells_t *cells, int row, int column)
{
    rank_t *self = &world->ranks[rank];
    const size_t width = cells->columns.end - cells->columns.first;

    if (buffer < XHD_PIECE) {
        return &values_of(world, rank, buffer)[row * world->setup->owners.count + column];
    }
    for (int i = XHD_PIECE; i < BUFFERS && !have_one_range(action, &self->piece); i++) {
        free(self->buffers[i]);
        self->buffers[i] = NULL;
    }
    self->piece = *action;
    if (self->buffers[buffer] == NULL) {
        self->buffers[buffer] =
            calloc((cells->rows.end - cells->rows.first) * width, sizeof(uint64_t));
    }
    return &self->buffers[buffer]
                         [(row - cells->rows.first) * width + column - cells->columns.first];
}

#define FOR_EACH_CELL(cells, row, column)                             \
    for (int row = (cells).rows.first; row < (cells).rows.end; row++) \
        for (int column = (cells).columns.first; column < (cells).columns.end; column++)

/* Of more than two sources, a GPU may overwrite all but the action's own buffer. */
static void reduce(const world_t *world, int rank, const xhd_action_t *action)
{
    const cells_t cells = cells_of(world->setup, action);
    uint64_t sources[XHD_MAX_PIECES];

    sources[0] = 0; /* a wrong result, should the action have no source */
    FOR_EACH_CELL (cells, row, column) {
        for (int i = 0; i < action->sources.count; i++) {
            uint64_t *value =
                value_at(world, rank, xhd_source(action, i), action, &cells, row, column);

            sources[i] = *value;
            *value = i == action->sources.position || action->sources.count <= 2 ? *value : 0;
        }
        *value_at(world, rank, action->sources.target, action, &cells, row, column) =
            tree_of(sources, action->sources.count);
    }
}

static double vectors_in(const simulation_t *setup, const xhd_action_t *action)
{
    const size_t ranks = setup->ranks;

    if (setup->root >= 0) {
        return action->owners.first <= setup->root && setup->root < action->owners.end
                   ? (double)(action->range.to - action->range.from) / XHD_WHOLE
                   : 0;
    }
    const size_t from =
        xhd_max(action->range.from * ranks, (size_t)action->owners.first * XHD_WHOLE);
    const size_t to = xhd_min(action->range.to * ranks, (size_t)action->owners.end * XHD_WHOLE);

    return from < to ? (double)(to - from) / XHD_WHOLE / (double)ranks : 0;
}

static void deliver(world_t *world, const xhd_action_t *send, const xhd_action_t *receive)
{
    rank_t *sender = &world->ranks[receive->peer], *receiver = &world->ranks[send->peer];
    const double vectors = vectors_in(world->setup, send);
    const cells_t cells = cells_of(world->setup, send);

    if (!have_one_range(send, receive)) {
        world->fault = "a send meets a receive of another range";
        return;
    }
    if (sender->round != receiver->round) {
        world->fault = "a send meets a receive of another round";
    }
    FOR_EACH_CELL (cells, row, column) {
        *value_at(world, send->peer, receive->buffer, receive, &cells, row, column) =
            *value_at(world, receive->peer, send->buffer, send, &cells, row, column);
    }
    world->messages += vectors > 0;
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

/* INPUT may be OUTPUT. */
static bool collide(const xhd_action_t *one, const xhd_action_t *other)
{
    if (one->owners.first >= other->owners.end || other->owners.first >= one->owners.end ||
        one->range.from >= other->range.to || other->range.from >= one->range.to ||
        !xhd_is_transfer(other)) {
        return false;
    }
    return (one->verb == XHD_RECEIVE || other->verb == XHD_RECEIVE) &&
           xhd_max(one->buffer, XHD_OUTPUT) == xhd_max(other->buffer, XHD_OUTPUT);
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
    if (index > 0 && action[-1].verb == XHD_REDUCE && setup->flow == XHD_TO_ALL) {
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
    const xhd_algorithm_args_t args = {
        setup->flow, setup->ranks,
        rank,        setup->placements != NULL ? &setup->placements[rank] : NULL,
        setup->root, setup->radix};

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
    } else if (rounds != world->rounds) {
        world->fault = "the number of rounds differs";
    }
    for (int i = 0; i < room.round.length && world->fault == NULL; i++) {
        world->fault = check_action(world->setup, rank, &room.round, i);
    }
    self->round++;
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
            reduce(world, rank, action);
        }
    }
    self->hops = self->hops_heard;
}

static void run(world_t *world, int rank)
{
    const rank_t *self = &world->ranks[rank];

    while (self->unmatched == 0 && world->fault == NULL) {
        finish_round(world, rank);
        if (self->round >= world->rounds) {
            return;
        }
        start_round(world, rank);
    }
}

static void give_input(const world_t *world, int rank)
{
    const simulation_t *setup = world->setup;
    const bool from_owners = setup->flow == XHD_FROM_OWNERS;
    uint64_t *values = values_of(world, rank, from_owners ? XHD_OUTPUT : XHD_INPUT);

    for (size_t i = 0; i < buffer_length(setup); i++) {
        if (!from_owners || (int)setup->owners.values[i % setup->owners.count] == rank) {
            values[i] = contribution(rank);
        }
    }
}

static bool is_right(const simulation_t *setup, int rank, int owner, uint64_t value)
{
    switch (setup->flow) {
    case XHD_FROM_OWNERS:
        return value == contribution(owner);
    case XHD_SCAN:
        return value == setup->prefixes[rank];
    case XHD_EXSCAN:
        return rank == 0 || value == setup->prefixes[rank - 1];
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

    for (int index = 0; index < world->rounds; index++) {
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
    int *last_met_by = calloc((unsigned)world->setup->ranks, sizeof(int));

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
    world_t world = {.setup = simulation,
                     .ranks = calloc(ranks, sizeof(rank_t)),
                     .rounds = ask(simulation, 0, 0, &(xhd_round_t){0}),
                     .runnable = calloc(ranks, sizeof(int))};

    for (int rank = 0; rank < simulation->ranks; rank++) {
        give_input(&world, rank);
        world.runnable[world.runnable_count++] = rank;
    }
    while (world.runnable_count > 0 && world.fault == NULL) {
        run(&world, world.runnable[--world.runnable_count]);
    }
    *cost = (cost_t){.messages = world.messages};
    judge(&world, cost);
    for (int rank = 0; rank < simulation->ranks; rank++) {
        free(world.ranks[rank].actions);
        for (int i = 0; i < BUFFERS; i++) {
            free(world.ranks[rank].buffers[i]);
        }
    }
    free(world.runnable);
    free(world.ranks);
    return world.fault;
}
