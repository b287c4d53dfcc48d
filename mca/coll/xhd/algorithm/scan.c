/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Scans by recursive doubling, in the order of tree.h. In each round two neighbouring subtrees
 * merge. The ranks of the right one put the left one's total before their results. Both need the
 * merged total, which they keep in CARRY, only if more ranks follow.
 */
#include "mca/coll/xhd/algorithm/algorithm.h"

static void transfer(xhd_round_t *round, xhd_verb_t verb, xhd_buffer_t buffer, int peer)
{
    xhd_round_add(round, (xhd_action_t){verb, buffer, .peer = peer, .range = XHD_WHOLE_RANGE,
                                        .owners = XHD_ALL_RANKS});
}

static void reduce(xhd_round_t *round, xhd_buffer_t own, xhd_sources_t sources)
{
    xhd_round_add(round, (xhd_action_t){XHD_REDUCE, own, sources, .range = XHD_WHOLE_RANGE,
                                        .owners = XHD_ALL_RANKS});
}

int xhd_doubling_scan(const xhd_algorithm_args_t *args, int index, xhd_round_t *round)
{
    const int me = args->rank, distance = 1 << index, partner = me ^ distance;
    const bool is_right = partner < me;
    const bool has_result = me % distance > 0;
    const bool is_followed = (me | (2 * (int64_t)distance - 1)) + 1 < args->size;
    const xhd_buffer_t total = index == 0 ? XHD_INPUT : XHD_CARRY;

    round->length = 0;
    if (is_right || is_followed) {
        transfer(round, XHD_RECEIVE, XHD_INCOMING, partner);
    }
    if (is_right ? is_followed : partner < args->size) {
        transfer(round, XHD_SEND, total, partner);
    }
    /* The total first, since the result may replace the input. */
    if (is_followed) {
        reduce(round, total, (xhd_sources_t){XHD_CARRY, 2, is_right, XHD_INCOMING});
    }
    if (is_right && (has_result || args->flow == XHD_SCAN)) {
        reduce(round, has_result ? XHD_OUTPUT : XHD_INPUT,
               (xhd_sources_t){XHD_OUTPUT, 2, 1, XHD_INCOMING});
    } else if (is_right || (me == 0 && index == 0 && args->flow == XHD_SCAN)) {
        reduce(round, is_right ? XHD_INCOMING : XHD_INPUT, (xhd_sources_t){XHD_OUTPUT, .count = 1});
    }
    return 32 - __builtin_clz(args->size - 1);
}
