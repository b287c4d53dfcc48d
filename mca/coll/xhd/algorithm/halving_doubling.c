/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Allreduce by recursive vector halving and distance doubling (Rabenseifner, "Optimization of
 * Collective Reduction Operations", 2004), for any number of ranks P = m * 2^k with m odd.
 *
 * Reduce-scatter: in each of k steps, ranks pair off at distance 1, 2, 4, ...; each keeps half of
 * its range and reduces it with its partner's. A rank then holds a piece of the result of 2^k
 * neighbours, which are a subtree of tree.h. In one more step, the m ranks that hold the same piece
 * cut it in m and exchange the parts pairwise.
 *
 *     6 ranks:   step 0   (0 1) (2 3) (4 5)        step 1   (0 2 4) (1 3 5)
 *
 * Allgather: the finished pieces retrace those steps, with the vector doubling and the distance
 * halving.
 *
 * Every rank sends and receives 2(P-1)/P times the vector, which is the least possible.
 */
#include "mca/coll/xhd/algorithm/pairwise.h"

/* The ranks that this one meets in a step, and the range that they hold before it. */
static xhd_pairwise_t partners_in(const xhd_algorithm_args_t *args, int step)
{
    xhd_pairwise_t partners = {XHD_TO_ALL, args->rank, 1, 2, XHD_WHOLE_RANGE, XHD_EVERYONE};

    for (; partners.distance < 1 << step; partners.distance *= 2) {
        partners.range = xhd_own_piece(&partners);
    }
    if (step == __builtin_ctz(args->size)) {
        partners.count = args->size >> step;
    }
    return partners;
}

int xhd_halving_doubling(const xhd_algorithm_args_t *args, int index, xhd_round_t *round)
{
    const int k = __builtin_ctz(args->size), m = args->size >> k;
    const int half = k + (m > 1 ? xhd_pairwise_rounds(m) : 0);

    /* The last step may take several rounds. */
    const int mirrored = index < half ? index : 2 * half - 1 - index;
    const int step = mirrored < k ? mirrored : k;
    const xhd_pairwise_t partners = partners_in(args, step);

    round->length = 0;
    if (index < half) {
        xhd_pairwise_reduce_scatter(&partners, step == 0 ? XHD_INPUT : XHD_OUTPUT, mirrored - step,
                                    round);
    } else {
        xhd_pairwise_allgather(&partners, mirrored - step, round);
    }
    return 2 * half;
}
