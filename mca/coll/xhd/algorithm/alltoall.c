/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Alltoall by pairwise exchange. Ranks a and b both hold the blocks that they swap at position
 * (a + b) mod size, so any stretch of the vector is a complete exchange by itself, and every rank
 * has one partner for each position. A block arrives beside the vector, which may be in place.
 */
#include "mca/coll/xhd/algorithm/algorithm.h"

#define PARTNERS_PER_ROUND (XHD_MAX_ACTIONS / 3)

static void add(xhd_round_t *round, xhd_verb_t verb, xhd_buffer_t buffer, int peer, int position)
{
    xhd_round_add(round, (xhd_action_t){verb,
                                        buffer,
                                        {XHD_OUTPUT, .count = 1},
                                        peer,
                                        XHD_WHOLE_RANGE,
                                        {position, position + 1}});
}

int xhd_pairwise_alltoall(const xhd_algorithm_args_t *args, int index, xhd_round_t *round)
{
    const int first = index * PARTNERS_PER_ROUND;
    const int end = (int)xhd_min(first + PARTNERS_PER_ROUND, args->size);

    round->length = 0;
    for (int position = first; position < end; position++) {
        const int partner = position - args->rank + (position < args->rank ? args->size : 0);

        if (partner != args->rank) {
            add(round, XHD_RECEIVE, XHD_INCOMING, partner, position);
            add(round, XHD_SEND, XHD_INPUT, partner, position);
        }
        add(round, XHD_REDUCE, partner != args->rank ? XHD_INCOMING : XHD_INPUT, 0, position);
    }
    return (int)xhd_divide_up(args->size, PARTNERS_PER_ROUND);
}
