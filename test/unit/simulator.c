/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/unit/simulator.h"

#include <stdlib.h>

#include "test/unit/unit.h"

#define MAX_WIDTH 64

typedef struct {
    int step, next;     /* the transfers under way are among the actions from step up to next */
    uint64_t unmatched; /* a bit for each of those actions */
    int hops, hops_heard;
} rank_t;

typedef struct {
    const simulation_t *setup;
    rank_t *ranks;
    uint64_t *values;
    int *runnable, runnable_count;
    const char *fault;
} world_t;

static xhd_buffer_t actual(const world_t *world, xhd_buffer_t buffer)
{
    return world->setup->in_place && buffer == XHD_INPUT ? XHD_OUTPUT : buffer;
}

static uint64_t *values_of(const world_t *world, int rank, xhd_buffer_t buffer)
{
    return &world->values[((size_t)rank * XHD_BUFFER_COUNT + actual(world, buffer)) *
                          world->setup->point_count];
}

static bool covers(const world_t *world, const xhd_action_t *action, int point)
{
    const xhd_members_t owners = action->owners;
    const int owner = owners.end == XHD_ALL_MEMBERS ? 0 : world->setup->owners[point];

    return action->range.from <= world->setup->points[point] &&
           world->setup->points[point] < action->range.to && owners.first <= owner &&
           owner < owners.end;
}

static const xhd_action_t *action_of(const world_t *world, int rank, int index)
{
    return &world->setup->schedules[rank].actions[index];
}

static void deliver(world_t *world, int sender, const xhd_action_t *send, int receiver,
                    const xhd_action_t *receive)
{
    if (send->range.from != receive->range.from || send->range.to != receive->range.to ||
        send->owners.first != receive->owners.first || send->owners.end != receive->owners.end) {
        world->fault = "a send meets a receive of another range";
    }
    for (int point = 0; point < world->setup->point_count; point++) {
        if (covers(world, send, point)) {
            values_of(world, receiver, receive->buffer)[point] =
                values_of(world, sender, send->buffer)[point];
        }
    }
    if (world->ranks[receiver].hops_heard <= world->ranks[sender].hops) {
        world->ranks[receiver].hops_heard = world->ranks[sender].hops + 1;
    }
}

static void check_overlaps(world_t *world, int rank, const xhd_action_t *action)
{
    for (int i = world->ranks[rank].step; i < world->ranks[rank].next; i++) {
        const xhd_action_t *other = action_of(world, rank, i);

        if ((action->verb == XHD_RECEIVE || other->verb == XHD_RECEIVE) &&
            actual(world, action->buffer) == actual(world, other->buffer) &&
            action->range.from < other->range.to && other->range.from < action->range.to &&
            action->owners.first < other->owners.end && other->owners.first < action->owners.end) {
            world->fault = "a receive overlaps another transfer";
        }
    }
}

static void start(world_t *world, int rank, const xhd_action_t *action)
{
    rank_t *self = &world->ranks[rank], *peer = &world->ranks[action->peer];

    check_overlaps(world, rank, action);
    if (self->next - self->step >= world->setup->schedules[rank].width ||
        self->next - self->step >= MAX_WIDTH) {
        world->fault = "more transfers at once than the schedule's width";
        return;
    }
    if (action->verb == XHD_RECEIVE && action->buffer == XHD_INPUT) {
        world->fault = "the input is written";
    }
    for (uint64_t open = peer->unmatched; open != 0; open &= open - 1) {
        const xhd_action_t *other =
            action_of(world, action->peer, peer->step + __builtin_ctzll(open));

        if (other->peer == rank && other->verb != action->verb) {
            if (action->verb == XHD_SEND) {
                deliver(world, rank, action, action->peer, other);
            } else {
                deliver(world, action->peer, other, rank, action);
            }
            peer->unmatched &= ~(open & -open);
            if (peer->unmatched == 0) {
                world->runnable[world->runnable_count++] = action->peer;
            }
            return;
        }
    }
    self->unmatched |= UINT64_C(1) << (self->next - self->step);
}

static void reduce(world_t *world, int rank, const xhd_action_t *action)
{
    if (world->ranks[rank].step != world->ranks[rank].next) {
        world->fault = "a reduction among unfinished transfers";
    }
    for (int point = 0; point < world->setup->point_count; point++) {
        if (covers(world, action, point)) {
            values_of(world, rank, XHD_OUTPUT)[point] =
                join(values_of(world, rank, action->buffer)[point],
                     values_of(world, rank, action->right)[point]);
        }
    }
}

static void run(world_t *world, int rank)
{
    rank_t *self = &world->ranks[rank];

    for (; self->next < world->setup->schedules[rank].length; self->next++) {
        const xhd_action_t *action = action_of(world, rank, self->next);

        if (action->verb == XHD_SEND || action->verb == XHD_RECEIVE) {
            start(world, rank, action);
            continue;
        }
        if (action->verb == XHD_REDUCE) {
            reduce(world, rank, action);
        } else if (self->unmatched != 0) {
            return;
        }
        self->hops = self->hops_heard;
        self->step = self->next + 1;
    }
}

static bool is_right(const world_t *world, int rank, int point)
{
    const simulation_t *setup = world->setup;
    const uint64_t value = values_of(world, rank, XHD_OUTPUT)[point];

    if (setup->flow == XHD_FROM_OWNERS) {
        return value == contribution(setup->owners[point]);
    }
    return value == setup->expected ||
           (setup->flow == XHD_TO_OWNERS && setup->owners[point] != rank);
}

static void judge(world_t *world, int rank, int *last_met_by, cost_t *cost)
{
    const xhd_schedule_t *schedule = &world->setup->schedules[rank];
    double sent = 0;
    int peers = 0;

    if (world->ranks[rank].step != schedule->length) {
        world->fault = "deadlock, or a transfer that is never waited for";
    }
    for (int point = 0; point < world->setup->point_count && world->fault == NULL; point++) {
        if (!is_right(world, rank, point)) {
            world->fault = "a result is not the tree";
        }
    }
    for (const xhd_action_t *action = schedule->actions;
         action < schedule->actions + schedule->length; action++) {
        if (action->verb == XHD_SEND) {
            sent += (double)(action->range.to - action->range.from) / XHD_WHOLE;
        }
        if (action->verb == XHD_SEND || action->verb == XHD_RECEIVE) {
            peers += last_met_by[action->peer] != rank + 1;
            last_met_by[action->peer] = rank + 1;
        }
    }
    cost->vectors_sent = sent > cost->vectors_sent ? sent : cost->vectors_sent;
    cost->peers = peers > cost->peers ? peers : cost->peers;
    cost->hops = world->ranks[rank].hops > cost->hops ? world->ranks[rank].hops : cost->hops;
}

const char *simulate(const simulation_t *simulation, cost_t *cost)
{
    const size_t ranks = simulation->ranks;
    world_t world = {
        .setup = simulation,
        .ranks = calloc(ranks, sizeof(rank_t)),
        .values = calloc(ranks * XHD_BUFFER_COUNT * simulation->point_count, sizeof(uint64_t)),
        .runnable = calloc(ranks, sizeof(int))};
    int *last_met_by = calloc(ranks, sizeof(int));

    for (int rank = 0; rank < simulation->ranks; rank++) {
        for (int point = 0; point < simulation->point_count; point++) {
            if (simulation->flow != XHD_FROM_OWNERS) {
                values_of(&world, rank, XHD_INPUT)[point] = contribution(rank);
            } else if (simulation->owners[point] == rank) {
                values_of(&world, rank, XHD_OUTPUT)[point] = contribution(rank);
            }
        }
        world.runnable[world.runnable_count++] = rank;
    }
    while (world.runnable_count > 0 && world.fault == NULL) {
        run(&world, world.runnable[--world.runnable_count]);
    }
    *cost = (cost_t){0};
    for (int rank = 0; rank < simulation->ranks && world.fault == NULL; rank++) {
        judge(&world, rank, last_met_by, cost);
    }
    free(last_met_by);
    free(world.runnable);
    free(world.values);
    free(world.ranks);
    return world.fault;
}
