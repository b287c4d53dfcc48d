/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Halving-doubling with binary blocks, and the short exchange, over the one tree.
 *
 * The ranks split into blocks by the binary digits of their number, largest first:
 *
 *     13 ranks:   [0 1 2 3 4 5 6 7]  <--  [8 9 10 11]  <--  [12]
 *
 * Up: within a block, ranks pair off at distance 1, 2, 4, ...; each keeps half of its range and
 * reduces it with its partner's. A block adds the next smaller block's result, the carry, last,
 * and hands its own to the next larger one. A small block hands over to a bounded number of ranks,
 * who pass the carry along, unreduced, in their remaining steps.
 * Down: the finished pieces retrace those messages, doubling at each step.
 *
 * The exchange is the way up with whole vectors, after which the largest block has the result
 * and gives it to the other ranks in one more hop.
 */
#include "mca/coll/xhd/schedule/schedule.h"

#include <stdlib.h>

#include "mca/coll/xhd/schedule/tree.h"

/* Most ranks of the next larger block that one rank hands its result to. Whole vectors leave a
 * rank one after another, so the exchange uses the fewest that cost no extra hop. */
static const int fan_out[XHD_ALGORITHM_COUNT] = {[XHD_EXCHANGE] = 2, [XHD_HALVING_DOUBLING] = 32};

static const xhd_range_t whole = {0, XHD_WHOLE};

typedef struct {
    xhd_schedule_t *schedule; /* without an array of actions, they are only counted */
    xhd_algorithm_t algorithm;
    xhd_party_t party;
    xhd_buffer_t partial; /* where this rank's partial result is */
    int started;          /* transfers since the last wait */
} planner_t;

typedef struct {
    int first, size;
    int index;           /* this rank's, within the block */
    int larger, smaller; /* sizes of the neighbouring blocks, or 0 */
} block_t;

static void append(planner_t *planner, xhd_action_t action)
{
    xhd_schedule_t *schedule = planner->schedule;

    if (schedule->actions != NULL) {
        schedule->actions[schedule->length] = action;
    }
    schedule->length++;
}

static void transfer(planner_t *planner, xhd_verb_t verb, xhd_buffer_t buffer, xhd_range_t range,
                     int member)
{
    const int peer = planner->party.names != NULL ? planner->party.names[member] : member;

    append(planner, (xhd_action_t){.verb = verb, .buffer = buffer, .peer = peer, .range = range});
    if (++planner->started > planner->schedule->width) {
        planner->schedule->width = planner->started;
    }
}

static void wait_for_transfers(planner_t *planner)
{
    if (planner->started > 0) {
        append(planner, (xhd_action_t){.verb = XHD_WAIT});
        planner->started = 0;
    }
}

static void reduce(planner_t *planner, xhd_buffer_t left, xhd_buffer_t right, xhd_range_t range)
{
    append(planner,
           (xhd_action_t){.verb = XHD_REDUCE, .buffer = left, .right = right, .range = range});
    planner->partial = XHD_OUTPUT;
}

/* What rank `index` of a block holds once the vector is spread over `ranks` ranks. */
static xhd_range_t piece(const planner_t *planner, int index, int ranks)
{
    xhd_range_t range = whole;

    for (int bit = 1; bit < ranks && planner->algorithm == XHD_HALVING_DOUBLING; bit *= 2) {
        const uint32_t middle = range.from + (range.to - range.from) / 2;
        *(index & bit ? &range.from : &range.to) = middle;
    }
    return range;
}

static block_t find_block(xhd_party_t party)
{
    block_t block = {.size = xhd_power_floor(party.size)};

    while (party.rank - block.first >= block.size) {
        block.larger = block.size;
        block.first += block.size;
        block.size = xhd_power_floor(party.size - block.first);
    }
    block.index = party.rank - block.first;
    block.smaller = xhd_power_floor(party.size - block.first - block.size);
    return block;
}

/* How many ranks of the larger block talk to the smaller one. */
static int contacts(const planner_t *planner, int larger, int smaller)
{
    const int most = fan_out[planner->algorithm];

    return smaller <= larger / most ? smaller * most : larger;
}

/* The transfer with the smaller block, if this rank has one in the step at `distance`. */
static void meet_smaller(planner_t *planner, block_t block, int distance, xhd_verb_t verb,
                         xhd_buffer_t buffer)
{
    const int ranks = contacts(planner, block.size, block.smaller);

    if (block.smaller > 0 && 2 * distance == ranks && block.index < ranks) {
        transfer(planner, verb, buffer, piece(planner, block.index, ranks),
                 block.first + block.size + block.index % block.smaller);
    }
}

static void meet_larger(planner_t *planner, block_t block, xhd_verb_t verb, xhd_buffer_t buffer)
{
    const int ranks = contacts(planner, block.larger, block.size);

    for (int index = block.index; index < ranks; index += block.size) {
        transfer(planner, verb, buffer, piece(planner, index, ranks),
                 block.first - block.larger + index);
    }
    wait_for_transfers(planner);
}

static void go_up(planner_t *planner, block_t block)
{
    const int carriers = contacts(planner, block.size, block.smaller);

    for (int distance = 1; distance < block.size; distance *= 2) {
        const bool lower = (block.index & distance) == 0;
        const int partner = block.first + (block.index ^ distance);
        const xhd_range_t kept = piece(planner, block.index, 2 * distance);
        const xhd_range_t given = piece(planner, block.index ^ distance, 2 * distance);

        transfer(planner, XHD_RECEIVE, XHD_INCOMING, kept, partner);
        transfer(planner, XHD_SEND, planner->partial, given, partner);
        meet_smaller(planner, block, distance, XHD_RECEIVE, XHD_CARRY);
        if (block.smaller > 0 && distance >= carriers && block.index < 2 * distance) {
            transfer(planner, lower ? XHD_SEND : XHD_RECEIVE, XHD_CARRY, lower ? given : kept,
                     partner);
        }
        wait_for_transfers(planner);
        reduce(planner, lower ? planner->partial : XHD_INCOMING,
               lower ? XHD_INCOMING : planner->partial, kept);
    }
    if (block.smaller > 0) {
        reduce(planner, XHD_OUTPUT, XHD_CARRY, piece(planner, block.index, block.size));
    }
    meet_larger(planner, block, XHD_SEND, planner->partial);
}

static void go_down(planner_t *planner, block_t block)
{
    meet_larger(planner, block, XHD_RECEIVE, XHD_OUTPUT);
    for (int distance = block.size / 2; distance >= 1; distance /= 2) {
        const int other = block.index ^ distance;

        transfer(planner, XHD_RECEIVE, XHD_OUTPUT, piece(planner, other, 2 * distance),
                 block.first + other);
        transfer(planner, XHD_SEND, XHD_OUTPUT, piece(planner, block.index, 2 * distance),
                 block.first + other);
        meet_smaller(planner, block, distance, XHD_SEND, XHD_OUTPUT);
        wait_for_transfers(planner);
    }
}

/* Spreads OUTPUT from the first `holders` ranks, a power of two, to the whole party. */
static void spread(planner_t *planner, int holders)
{
    const xhd_party_t party = planner->party;

    for (int64_t have = holders; have < party.size; have *= 2) {
        if (party.rank < have && party.rank + have < party.size) {
            transfer(planner, XHD_SEND, XHD_OUTPUT, whole, (int)(party.rank + have));
        } else if (party.rank >= have && party.rank < 2 * have) {
            transfer(planner, XHD_RECEIVE, XHD_OUTPUT, whole, (int)(party.rank - have));
        }
        wait_for_transfers(planner);
    }
}

static void allreduce(planner_t *planner, xhd_party_t party)
{
    const block_t block = find_block(party);

    planner->party = party;
    go_up(planner, block);
    if (planner->algorithm == XHD_HALVING_DOUBLING) {
        go_down(planner, block);
    } else {
        spread(planner, xhd_power_floor(party.size));
    }
}

static void plan(xhd_schedule_t *schedule, xhd_algorithm_t algorithm, xhd_party_t group,
                 xhd_party_t leaders)
{
    planner_t planner = {.schedule = schedule, .algorithm = algorithm, .partial = XHD_INPUT};

    schedule->length = 0;
    allreduce(&planner, group);
    if (leaders.size > 1) {
        if (group.rank == 0) {
            allreduce(&planner, leaders);
        }
        planner.party = group;
        spread(&planner, 1);
    }
}

bool xhd_schedule_allreduce(xhd_schedule_t *schedule, xhd_algorithm_t algorithm, xhd_party_t group,
                            xhd_party_t leaders)
{
    xhd_schedule_t planned = {0};

    plan(&planned, algorithm, group, leaders);
    if (planned.length > 0) {
        planned.actions = calloc(planned.length, sizeof *planned.actions);
        if (planned.actions == NULL) {
            return false;
        }
        plan(&planned, algorithm, group, leaders);
    }
    *schedule = planned;
    return true;
}

void xhd_schedule_free(xhd_schedule_t *schedule)
{
    free(schedule->actions);
    *schedule = (xhd_schedule_t){0};
}
