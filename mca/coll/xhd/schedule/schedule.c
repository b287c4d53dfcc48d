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
 *
 * The other collectives leave out what is not needed. A reduction to owners sends down only the
 * parts of the ranks that a message leads to. Going from owners, the way up carries only the parts
 * of the ranks that it comes from, and the way down only the others.
 */
#include "mca/coll/xhd/schedule/schedule.h"

#include <stdlib.h>

#include "mca/coll/xhd/schedule/placement.h"
#include "mca/coll/xhd/schedule/tree.h"

/* Most ranks of the next larger block that one rank hands its result to. Whole vectors leave a
 * rank one after another, so the exchange uses the fewest that cost no extra hop. */
static const int fan_out[XHD_ALGORITHM_COUNT] = {[XHD_EXCHANGE] = 2, [XHD_HALVING_DOUBLING] = 32};

static const xhd_range_t whole = {0, XHD_WHOLE};
static const xhd_members_t all = {0, XHD_ALL_MEMBERS};

typedef struct {
    xhd_schedule_t *schedule; /* without an array of actions, they are only counted */
    xhd_flow_t flow;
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

static int name_of(const xhd_party_t *party, int member)
{
    if (party->leading != NULL) {
        return xhd_group_member(party->leading, member, 0);
    }
    return party->names != NULL ? party->names[member] : member;
}

static void transfer(planner_t *planner, xhd_verb_t verb, xhd_buffer_t buffer, xhd_range_t range,
                     int member, xhd_members_t owners)
{
    if (owners.first == owners.end) {
        return;
    }
    const int peer = name_of(&planner->party, member);

    append(planner, (xhd_action_t){verb, buffer, .peer = peer, .range = range, .owners = owners});
    if (++planner->started > planner->schedule->width) {
        planner->schedule->width = planner->started;
    }
}

/* A message on the way up, which has passed through the ranks `behind`. */
static void ascend(planner_t *planner, xhd_verb_t verb, xhd_buffer_t buffer, xhd_range_t range,
                   int member, xhd_members_t behind)
{
    const bool spreading = planner->flow == XHD_FROM_OWNERS;

    transfer(planner, verb, spreading ? XHD_OUTPUT : buffer, range, member,
             spreading ? behind : all);
}

/* The same message on the way down. The ranks behind it are those of `near`, and all from `far` on.
 */
static void descend(planner_t *planner, xhd_verb_t verb, xhd_range_t range, int member,
                    xhd_members_t near, int far)
{
    const xhd_members_t owners[XHD_FLOW_COUNT][2] = {
        [XHD_TO_ALL] = {all},
        [XHD_TO_OWNERS] = {near, {far, planner->party.size}},
        [XHD_FROM_OWNERS] = {{0, near.first}, {near.end, far}},
    };

    for (int i = 0; i < 2; i++) {
        transfer(planner, verb, XHD_OUTPUT, range, member, owners[planner->flow][i]);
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
    if (planner->flow != XHD_FROM_OWNERS) {
        append(planner, (xhd_action_t){XHD_REDUCE, left, right, .range = range, .owners = all});
        planner->partial = XHD_OUTPUT;
    }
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

/* The ranks of a block that have met rank `index` before the step at `distance`. */
static xhd_members_t neighbours(block_t block, int index, int distance)
{
    const int first = block.first + (index & -distance);

    return (xhd_members_t){first, first + distance};
}

static xhd_members_t ranks_from(const planner_t *planner, int first)
{
    return (xhd_members_t){first, planner->party.size};
}

/* Whether rank `index` holds the carry before the step at `distance`. */
static bool carries(const planner_t *planner, block_t block, int index, int distance)
{
    return block.smaller > 0 && index < distance &&
           distance >= contacts(planner, block.size, block.smaller);
}

/* The rank of the smaller block that this one meets in the step at `distance`, or -1. */
static int smaller_partner(const planner_t *planner, block_t block, int distance)
{
    const int ranks = contacts(planner, block.size, block.smaller);

    return block.smaller > 0 && 2 * distance == ranks && block.index < ranks
               ? block.first + block.size + block.index % block.smaller
               : -1;
}

static void meet_larger(planner_t *planner, block_t block, xhd_verb_t verb)
{
    const int ranks = contacts(planner, block.larger, block.size);
    const xhd_members_t behind = ranks_from(planner, block.first);

    for (int index = block.index; index < ranks; index += block.size) {
        const xhd_range_t range = piece(planner, index, ranks);
        const int partner = block.first - block.larger + index;

        if (verb == XHD_SEND) {
            ascend(planner, verb, planner->partial, range, partner, behind);
        } else {
            descend(planner, verb, range, partner, behind, behind.end);
        }
    }
    wait_for_transfers(planner);
}

static void go_up(planner_t *planner, block_t block)
{
    const xhd_members_t smaller = ranks_from(planner, block.first + block.size);

    for (int distance = 1; distance < block.size; distance *= 2) {
        const bool lower = (block.index & distance) == 0;
        const int other = block.index ^ distance, partner = block.first + other;
        const int contact = smaller_partner(planner, block, distance);
        const xhd_range_t kept = piece(planner, block.index, 2 * distance);
        const xhd_range_t given = piece(planner, other, 2 * distance);

        ascend(planner, XHD_RECEIVE, XHD_INCOMING, kept, partner,
               neighbours(block, other, distance));
        ascend(planner, XHD_SEND, planner->partial, given, partner,
               neighbours(block, block.index, distance));
        if (contact >= 0) {
            ascend(planner, XHD_RECEIVE, XHD_CARRY, kept, contact, smaller);
        } else if (carries(planner, block, block.index, distance)) {
            ascend(planner, XHD_SEND, XHD_CARRY, given, partner, smaller);
        } else if (carries(planner, block, other, distance)) {
            ascend(planner, XHD_RECEIVE, XHD_CARRY, kept, partner, smaller);
        }
        wait_for_transfers(planner);
        reduce(planner, lower ? planner->partial : XHD_INCOMING,
               lower ? XHD_INCOMING : planner->partial, kept);
    }
    if (block.smaller > 0) {
        reduce(planner, XHD_OUTPUT, XHD_CARRY, piece(planner, block.index, block.size));
    }
    meet_larger(planner, block, XHD_SEND);
}

/* One direction of a doubling step: what rank `to` of the block gets from its partner. */
static void double_up(planner_t *planner, block_t block, int to, int distance)
{
    const bool carrier = carries(planner, block, to, distance);

    descend(planner, to == block.index ? XHD_RECEIVE : XHD_SEND,
            piece(planner, to ^ distance, 2 * distance), block.first + (block.index ^ distance),
            neighbours(block, to, distance),
            carrier ? block.first + block.size : planner->party.size);
}

static void go_down(planner_t *planner, block_t block)
{
    const xhd_members_t smaller = ranks_from(planner, block.first + block.size);

    meet_larger(planner, block, XHD_RECEIVE);
    for (int distance = block.size / 2; distance >= 1; distance /= 2) {
        const int contact = smaller_partner(planner, block, distance);

        double_up(planner, block, block.index, distance);
        double_up(planner, block, block.index ^ distance, distance);
        if (contact >= 0) {
            descend(planner, XHD_SEND, piece(planner, block.index, 2 * distance), contact, smaller,
                    smaller.end);
        }
        wait_for_transfers(planner);
    }
}

/* Going from owners, the exchange has left a rank with its own block's parts and all later ones. */
static void hand_out(planner_t *planner, xhd_verb_t verb, int from, int to)
{
    const int size = planner->party.size;
    const xhd_members_t near =
        planner->flow == XHD_FROM_OWNERS
            ? ranks_from(planner, find_block((xhd_party_t){.size = size, .rank = to}).first)
            : (xhd_members_t){to, to + 1};

    descend(planner, verb, whole, verb == XHD_SEND ? to : from, near, size);
}

/* Spreads OUTPUT from the first `holders` ranks, a power of two, to the whole party. */
static void spread(planner_t *planner, int holders)
{
    const xhd_party_t party = planner->party;

    for (int64_t have = holders; have < party.size; have *= 2) {
        if (party.rank < have && party.rank + have < party.size) {
            hand_out(planner, XHD_SEND, party.rank, (int)(party.rank + have));
        } else if (party.rank >= have && party.rank < 2 * have) {
            hand_out(planner, XHD_RECEIVE, (int)(party.rank - have), party.rank);
        }
        wait_for_transfers(planner);
    }
}

static void run_tree(planner_t *planner, xhd_party_t party)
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

static void plan(planner_t planner, xhd_party_t group, xhd_party_t leaders)
{
    planner.schedule->length = 0;
    run_tree(&planner, group);
    if (leaders.size > 1) {
        if (group.rank == 0) {
            run_tree(&planner, leaders);
        }
        planner.party = group;
        spread(&planner, 1);
    }
}

bool xhd_schedule_plan(xhd_schedule_t *schedule, xhd_flow_t flow, xhd_algorithm_t algorithm,
                       xhd_party_t group, xhd_party_t leaders)
{
    xhd_schedule_t planned = {0};
    const planner_t planner = {&planned, flow, algorithm, .partial = XHD_INPUT};

    plan(planner, group, leaders);
    if (planned.length > 0) {
        planned.actions = calloc(planned.length, sizeof *planned.actions);
        if (planned.actions == NULL) {
            return false;
        }
        plan(planner, group, leaders);
    }
    *schedule = planned;
    return true;
}

void xhd_schedule_free(xhd_schedule_t *schedule)
{
    free(schedule->actions);
    *schedule = (xhd_schedule_t){0};
}
