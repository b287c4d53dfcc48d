/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reduce and broadcast of whole vectors along a k-nomial tree. At each level, k neighbouring
 * subtrees of tree.h form a larger one. A subtree is led by the root if that is in it, and else by
 * its first rank, so the order of a reduction does not depend on the root.
 */
#include "mca/coll/xhd/algorithm/algorithm.h"

/* Of the subtree of `width` ranks that `rank` is in. */
static int leader(const xhd_algorithm_args_t *args, int rank, int64_t width)
{
    return rank / width == args->root / width ? args->root : (int)(rank & -width);
}

static void add(xhd_round_t *round, xhd_verb_t verb, int buffer, int peer, xhd_sources_t sources)
{
    xhd_round_add(round,
                  (xhd_action_t){verb, buffer, sources, peer, XHD_WHOLE_RANGE, XHD_ALL_RANKS});
}

/* The level at which subtrees of `width` ranks meet. */
static void meet(const xhd_algorithm_args_t *args, int64_t width, xhd_round_t *round)
{
    const int me = args->rank, parent = leader(args, me, width * args->radix);
    const int first = (int)(me & -(width * args->radix));
    const bool reduces = args->flow == XHD_TO_OWNERS;
    const bool has_reduced = width > 1 && (me & -width) + 1 < args->size;
    const xhd_buffer_t own = reduces && !has_reduced ? XHD_INPUT : XHD_OUTPUT;
    xhd_sources_t sources = {XHD_OUTPUT, 1, (me - first) / width, XHD_PIECE};

    if (parent != me) {
        add(round, reduces ? XHD_SEND : XHD_RECEIVE, own, parent, sources);
        return;
    }
    for (int64_t rank = first; rank < args->size && rank < first + width * args->radix;
         rank += width) {
        const int child = leader(args, (int)rank, width);

        if (child != me) {
            add(round, reduces ? XHD_RECEIVE : XHD_SEND,
                reduces ? XHD_PIECE + sources.count - 1 : XHD_OUTPUT, child, sources);
            sources.count++;
        }
    }
    if (reduces && sources.count > 1) {
        add(round, XHD_REDUCE, own, 0, sources);
    }
}

int xhd_knomial_tree(const xhd_algorithm_args_t *args, int index, xhd_round_t *round)
{
    const int bits = __builtin_ctz(args->radix);
    const int levels = (int)xhd_divide_up(32 - __builtin_clz(args->size - 1), bits);
    const int64_t width = INT64_C(1)
                          << bits * (args->flow == XHD_TO_OWNERS ? index : levels - 1 - index);

    round->length = 0;
    if (leader(args, args->rank, width) == args->rank) {
        meet(args, width, round);
    }
    return levels;
}
