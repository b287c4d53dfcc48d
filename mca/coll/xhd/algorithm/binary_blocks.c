/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Recursive vector halving and distance doubling with binary blocks (Rabenseifner, "Optimization of
 * Collective Reduction Operations", 2004), in the order of tree.h. It takes fewer messages than
 * halving_doubling.c where the number of ranks has a large odd factor, and some more bytes.
 *
 * The ranks split into blocks by the binary digits of their number, largest first:
 *
 *     13 ranks:   [0 1 2 3 4 5 6 7]  <--  [8 9 10 11]  <--  [12]
 *
 * Reduce-scatter: within a block, ranks pair off at distance 1, 2, 4, ...; each keeps half of its
 * range and reduces it with its partner's. A block adds the next smaller block's result, the carry,
 * last, and sends the sum to the next larger block. A small block sends to a bounded number of
 * ranks, who pass the carry along, unreduced, in their remaining rounds.
 * Allgather: the finished pieces retrace those messages, doubling in each round.
 *
 * Recursive doubling, for short vectors, is the first half with whole vectors. The largest block
 * then has the result, and sends it to the other ranks in one more round.
 *
 * The other collectives leave out what they do not need. Towards owners, the second half carries
 * only the parts of the ranks that a message leads to. From owners, the first half carries only the
 * parts of the ranks that it comes from, and the second half only the others.
 */
#include "mca/coll/xhd/algorithm/algorithm.h"
#include "mca/coll/xhd/algorithm/tree.h"

/* Most ranks of the next larger block that one rank sends its result to. Whole vectors leave a rank
 * one after another, so recursive doubling uses the fewest that cost no extra round. */
#define HALVING_FAN_OUT 32
#define DOUBLING_FAN_OUT 2

_Static_assert(2 * HALVING_FAN_OUT <= XHD_MAX_ACTIONS, "up to two messages from each of them");

/* A rank's binary block, and the round that is being written. */
typedef struct {
    int first, size;
    int index;           /* this rank's, within the block */
    int larger, smaller; /* the sizes of the neighbouring blocks, or 0 */
    bool halves;
    const xhd_algorithm_args_t *args;
    xhd_round_t *round;
} block_t;

static block_t block_of(int rank, int ranks)
{
    block_t block = {.size = xhd_power_floor(ranks)};

    while (rank - block.first >= block.size) {
        block.larger = block.size;
        block.first += block.size;
        block.size = xhd_power_floor(ranks - block.first);
    }
    block.index = rank - block.first;
    block.smaller = xhd_power_floor(ranks - block.first - block.size);
    return block;
}

/* What rank `index` of a block holds once the vector is scattered over `ranks` ranks. */
static xhd_range_t piece(const block_t *block, int index, int ranks)
{
    xhd_range_t range = XHD_WHOLE_RANGE;

    for (int bit = 1; bit < ranks && block->halves; bit *= 2) {
        const uint32_t middle = range.from + (range.to - range.from) / 2;
        *(index & bit ? &range.from : &range.to) = middle;
    }
    return range;
}

/* How many ranks of a larger block exchange messages with the next smaller one. */
static int contacts(const block_t *block, int larger, int smaller)
{
    const int most = block->halves ? HALVING_FAN_OUT : DOUBLING_FAN_OUT;

    return smaller <= larger / most ? smaller * most : larger;
}

/* The rank of the smaller block that this one meets in the round at `distance`, or -1. */
static int smaller_partner(const block_t *block, int distance)
{
    const int ranks = contacts(block, block->size, block->smaller);

    return block->smaller > 0 && 2 * distance == ranks && block->index < ranks
               ? block->first + block->size + block->index % block->smaller
               : -1;
}

/* Whether rank `index` holds the carry before the round at `distance`. */
static bool carries(const block_t *block, int index, int distance)
{
    return block->smaller > 0 && index < distance &&
           distance >= contacts(block, block->size, block->smaller);
}

/* The ranks of the block that rank `index` has heard from before the round at `distance`. */
static xhd_ranks_t subtree(const block_t *block, int index, int distance)
{
    const int first = block->first + (index & -distance);

    return (xhd_ranks_t){first, first + distance};
}

static xhd_ranks_t ranks_from(const block_t *block, int first)
{
    return (xhd_ranks_t){first, block->args->size};
}

/* ---- The first half: reduce-scatter by vector halving and distance doubling ---- */

/* A message that has passed through the ranks `behind`. */
static void pass_up(const block_t *block, xhd_verb_t verb, xhd_buffer_t buffer, xhd_range_t range,
                    int peer, xhd_ranks_t behind)
{
    const bool reduces = block->args->flow != XHD_FROM_OWNERS;

    xhd_round_add(block->round,
                  (xhd_action_t){verb, reduces ? buffer : XHD_OUTPUT, .peer = peer, .range = range,
                                 .owners = reduces ? XHD_ALL_RANKS : behind});
}

static void reduce(const block_t *block, xhd_buffer_t own, bool is_right, xhd_buffer_t other,
                   xhd_range_t range)
{
    if (block->args->flow != XHD_FROM_OWNERS) {
        xhd_round_add(block->round, (xhd_action_t){XHD_REDUCE,
                                                   own,
                                                   {XHD_OUTPUT, 2, is_right, other},
                                                   .range = range,
                                                   .owners = XHD_ALL_RANKS});
    }
}

static void halve(const block_t *block, int distance)
{
    const int me = block->index, other = me ^ distance, partner = block->first + other;
    const int contact = smaller_partner(block, distance);
    const xhd_range_t kept = piece(block, me, 2 * distance);
    const xhd_range_t given = piece(block, other, 2 * distance);
    const xhd_ranks_t smaller = ranks_from(block, block->first + block->size);
    const xhd_buffer_t partial = distance == 1 ? XHD_INPUT : XHD_OUTPUT;

    pass_up(block, XHD_RECEIVE, XHD_INCOMING, kept, partner, subtree(block, other, distance));
    pass_up(block, XHD_SEND, partial, given, partner, subtree(block, me, distance));
    if (contact >= 0) {
        pass_up(block, XHD_RECEIVE, XHD_CARRY, kept, contact, smaller);
    } else if (carries(block, me, distance)) {
        pass_up(block, XHD_SEND, XHD_CARRY, given, partner, smaller);
    } else if (carries(block, other, distance)) {
        pass_up(block, XHD_RECEIVE, XHD_CARRY, kept, partner, smaller);
    }
    reduce(block, partial, me > other, XHD_INCOMING, kept);
    if (2 * distance == block->size && block->smaller > 0) {
        reduce(block, XHD_OUTPUT, false, XHD_CARRY, kept);
    }
}

static void send_to_larger_block(const block_t *block)
{
    const int ranks = contacts(block, block->larger, block->size);

    for (int index = block->index; index < ranks; index += block->size) {
        pass_up(block, XHD_SEND, block->size == 1 ? XHD_INPUT : XHD_OUTPUT,
                piece(block, index, ranks), block->first - block->larger + index,
                ranks_from(block, block->first));
    }
}

/* ---- The second half: allgather by vector doubling and distance halving ---- */

/* A message that leads to the ranks of `near`, and to all from `far` on. */
static void pass_down(const block_t *block, xhd_verb_t verb, xhd_range_t range, int peer,
                      xhd_ranks_t near, int far)
{
    const xhd_ranks_t owners[][2] = {
        [XHD_TO_ALL] = {XHD_ALL_RANKS},
        [XHD_TO_OWNERS] = {near, ranks_from(block, far)},
        [XHD_FROM_OWNERS] = {{0, near.first}, {near.end, far}},
    };

    for (int i = 0; i < 2; i++) {
        xhd_round_add(block->round, (xhd_action_t){verb, XHD_OUTPUT, .peer = peer, .range = range,
                                                   .owners = owners[block->args->flow][i]});
    }
}

static void receive_from_larger_block(const block_t *block)
{
    const int ranks = contacts(block, block->larger, block->size);

    for (int index = block->index; index < ranks; index += block->size) {
        pass_down(block, XHD_RECEIVE, piece(block, index, ranks),
                  block->first - block->larger + index, ranks_from(block, block->first),
                  block->args->size);
    }
}

/* What rank `to` of the block gets from its partner. */
static void double_for(const block_t *block, int to, int distance)
{
    pass_down(block, to == block->index ? XHD_RECEIVE : XHD_SEND,
              piece(block, to ^ distance, 2 * distance), block->first + (block->index ^ distance),
              subtree(block, to, distance),
              carries(block, to, distance) ? block->first + block->size : block->args->size);
}

static void redouble(const block_t *block, int distance)
{
    const int contact = smaller_partner(block, distance);

    double_for(block, block->index, distance);
    double_for(block, block->index ^ distance, distance);
    if (contact >= 0) {
        pass_down(block, XHD_SEND, piece(block, block->index, 2 * distance), contact,
                  ranks_from(block, block->first + block->size), block->args->size);
    }
}

/* ---- The two algorithms ---- */

static block_t begin(const xhd_algorithm_args_t *args, bool halves, xhd_round_t *round)
{
    block_t block = block_of(args->rank, args->size);

    block.halves = halves;
    block.args = args;
    block.round = round;
    round->length = 0;
    return block;
}

/* The ranks of a block meet the next larger one in the round in which that expects them. */
static bool meets_larger_block(const block_t *block, int distance)
{
    return block->larger > 0 && 2 * distance == contacts(block, block->larger, block->size);
}

static void first_half(const block_t *block, int distance)
{
    if (distance < block->size) {
        halve(block, distance);
    } else if (meets_larger_block(block, distance)) {
        send_to_larger_block(block);
    }
}

int xhd_binary_blocks(const xhd_algorithm_args_t *args, int index, xhd_round_t *round)
{
    const block_t block = begin(args, true, round);
    const int steps = __builtin_ctz(xhd_power_floor(args->size));
    const int distance = 1 << (index < steps ? index : 2 * steps - 1 - index);

    if (index < steps) {
        first_half(&block, distance);
    } else if (distance < block.size) {
        redouble(&block, distance);
    } else if (meets_larger_block(&block, distance)) {
        receive_from_larger_block(&block);
    }
    return 2 * steps;
}

/* From owners, the first half has left a rank with the parts of its block and of all later ones. */
static void serve_smaller_blocks(const block_t *block)
{
    const int rank = block->args->rank, ranks = block->args->size, largest = xhd_power_floor(ranks);
    const int to = rank | largest;

    if (to < ranks) {
        const xhd_ranks_t near = block->args->flow == XHD_FROM_OWNERS
                                     ? ranks_from(block, block_of(to, ranks).first)
                                     : (xhd_ranks_t){to, to + 1};

        pass_down(block, rank == to ? XHD_RECEIVE : XHD_SEND, XHD_WHOLE_RANGE, rank ^ largest, near,
                  ranks);
    }
}

int xhd_recursive_doubling(const xhd_algorithm_args_t *args, int index, xhd_round_t *round)
{
    const block_t block = begin(args, false, round);
    const int steps = __builtin_ctz(xhd_power_floor(args->size));

    if (index < steps) {
        first_half(&block, 1 << index);
    } else {
        serve_smaller_blocks(&block);
    }
    return steps + (args->size > 1 << steps);
}
