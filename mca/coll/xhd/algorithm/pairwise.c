/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reduce-scatter and allgather by pairwise exchange. Each rank owns one piece. In the first, every
 * rank sends each piece straight to its owner, who reduces what it gets in the order of tree.h. In
 * the second, each owner sends its piece to every rank. No byte is sent twice, and all links are
 * busy in both directions.
 *
 * The root of a reduce or a broadcast owns no piece, so that the vector crosses its link only once
 * each way. A reduce is a reduce-scatter to the other ranks and a gather from them. A broadcast is
 * a scatter to the other ranks and an allgather among them.
 *
 * A rank meets one subtree of WIDTH ranks in each round: subtrees a and b meet in round a + b,
 * modulo their number.
 */
#include "mca/coll/xhd/algorithm/pairwise.h"

#define WIDTH 16

/* The pieces after those of one round hold the partial result of each subtree. */
#define PARTIALS (XHD_PIECE + WIDTH)

_Static_assert(WIDTH + XHD_MOST_PAIRED / WIDTH <= XHD_MAX_PIECES, "one for each subtree");

/* The ranks of an exchange are numbered from 0 here. */
static int own_number(const xhd_pairwise_t *ranks)
{
    return ranks->rank / ranks->distance % ranks->count;
}

/* An action on the piece of `owner`, with no ranks' parts in it if that is the root. */
static xhd_action_t on_piece_of(const xhd_pairwise_t *ranks, int owner)
{
    if (ranks->root == XHD_BLOCKS || ranks->root == owner) {
        return (xhd_action_t){.range = ranks->range,
                              .owners = {owner, owner + (ranks->root == XHD_BLOCKS)}};
    }
    const bool has_root = ranks->root >= 0;
    const uint64_t from = ranks->range.from, length = ranks->range.to - from;
    const int index = owner - (has_root && owner > ranks->root);
    const size_t pieces = xhd_max(ranks->count - has_root, 1);

    return (xhd_action_t){
        .range = {from + length * index / pieces, from + length * (index + 1) / pieces},
        .owners = XHD_ALL_RANKS};
}

static void transfer(const xhd_pairwise_t *ranks, int from, int to, int owner, int buffer,
                     xhd_round_t *round)
{
    const int me = own_number(ranks);
    xhd_action_t action = on_piece_of(ranks, owner);

    action.verb = from == me ? XHD_SEND : XHD_RECEIVE;
    action.buffer = buffer;
    action.peer = ranks->rank + ((from == me ? to : from) - me) * ranks->distance;
    xhd_round_add(round, action);
}

static void reduce(const xhd_pairwise_t *ranks, int buffer, xhd_sources_t sources,
                   xhd_round_t *round)
{
    xhd_action_t action = on_piece_of(ranks, own_number(ranks));

    action.verb = XHD_REDUCE;
    action.buffer = buffer;
    action.sources = sources;
    xhd_round_add(round, action);
}

int xhd_pairwise_rounds(int count)
{
    return (int)xhd_divide_up(count, WIDTH);
}

xhd_range_t xhd_own_piece(const xhd_pairwise_t *ranks)
{
    return on_piece_of(ranks, own_number(ranks)).range;
}

static xhd_ranks_t subtree_met(const xhd_pairwise_t *ranks, int index)
{
    const int subtrees = xhd_pairwise_rounds(ranks->count);
    const int first = (index + subtrees - own_number(ranks) / WIDTH) % subtrees * WIDTH;

    return (xhd_ranks_t){first, (int)xhd_min(first + WIDTH, ranks->count)};
}

/* Each rank starts with another one, so that they do not all send to the same one first. */
static int partner_in(xhd_ranks_t subtree, int me, int step)
{
    return subtree.first + (me + step) % (subtree.end - subtree.first);
}

void xhd_pairwise_reduce_scatter(const xhd_pairwise_t *ranks, xhd_buffer_t source, int index,
                                 xhd_round_t *round)
{
    const xhd_ranks_t met = subtree_met(ranks, index);
    const int me = own_number(ranks), count = met.end - met.first;
    const int subtrees = xhd_pairwise_rounds(ranks->count);
    const bool is_own = met.first <= me && me < met.end;

    for (int step = 0; step < count; step++) {
        const int other = partner_in(met, me, step);

        if (other != me) {
            transfer(ranks, other, me, me, XHD_PIECE + other - met.first - (is_own && other > me),
                     round);
            transfer(ranks, me, other, other, source, round);
        }
    }
    reduce(ranks, is_own ? source : XHD_PIECE,
           (xhd_sources_t){subtrees > 1 ? PARTIALS + met.first / WIDTH : XHD_OUTPUT, count,
                           is_own ? me - met.first : 0, XHD_PIECE + !is_own},
           round);
    if (subtrees > 1 && index == subtrees - 1) {
        reduce(ranks, PARTIALS, (xhd_sources_t){XHD_OUTPUT, subtrees, 0, PARTIALS + 1}, round);
    }
}

/* Whether a finished piece goes to this rank. A broadcast's root has them all. */
static bool wants_pieces(const xhd_pairwise_t *ranks, int rank)
{
    return ranks->flow == XHD_TO_OWNERS ? rank == ranks->root : rank != ranks->root;
}

void xhd_pairwise_allgather(const xhd_pairwise_t *ranks, int index, xhd_round_t *round)
{
    const xhd_ranks_t met = subtree_met(ranks, index);
    const int me = own_number(ranks);

    for (int step = 0; step < met.end - met.first; step++) {
        const int other = partner_in(met, me, step);

        if (other != me && wants_pieces(ranks, me)) {
            transfer(ranks, other, me, other, XHD_OUTPUT, round);
        }
        if (other != me && wants_pieces(ranks, other)) {
            transfer(ranks, me, other, me, XHD_OUTPUT, round);
        }
    }
}

static void scatter(const xhd_pairwise_t *ranks, int index, xhd_round_t *round)
{
    const xhd_ranks_t met = subtree_met(ranks, index);

    for (int other = met.first; other < met.end; other++) {
        if (ranks->rank == ranks->root) {
            transfer(ranks, ranks->root, other, other, XHD_OUTPUT, round);
        } else if (other == ranks->root) {
            transfer(ranks, ranks->root, ranks->rank, ranks->rank, XHD_OUTPUT, round);
        }
    }
}

/* Where the pieces are the ranks' blocks, one half is the whole collective. */
int xhd_pairwise_exchange(const xhd_algorithm_args_t *args, int index, xhd_round_t *round)
{
    const xhd_pairwise_t ranks = {args->flow, args->rank,      1,
                                  args->size, XHD_WHOLE_RANGE, args->root};
    const int half = xhd_pairwise_rounds(args->size);
    const bool has_root = args->root != XHD_BLOCKS;

    round->length = 0;
    if (index < half && args->flow == XHD_TO_OWNERS) {
        xhd_pairwise_reduce_scatter(&ranks, XHD_INPUT, index, round);
    } else if (index < half && has_root) {
        scatter(&ranks, index, round);
    } else {
        xhd_pairwise_allgather(&ranks, index % half, round);
    }
    return has_root ? 2 * half : half;
}
