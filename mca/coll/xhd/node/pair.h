/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two members that read and write each other's buffers through the kernel. Data that flows one way
 * is then copied once, and both share the copying; through a ring each would copy all of it.
 *
 * Each invites the other, does its share, and reports. No input is written, so after any no the
 * call can start again in the ring. A member leaves only once both have reported, or by
 * xhd_pair_withdraw().
 */
#ifndef XHD_NODE_PAIR_H
#define XHD_NODE_PAIR_H

#include "mca/coll/xhd/node/poll.h"
#include "mca/coll/xhd/reduce/reducer.h"
#include "mca/coll/xhd/schedule/parts.h"

typedef struct {
    xhd_node_t *node;
    const xhd_reducer_t *reducer; /* without an op, the data is spread */
    size_t grain;
    xhd_buffers_t mine, theirs;
    xhd_span_t left; /* of this member's share */
    enum {
        XHD_AWAITING_INVITATION,
        XHD_COPYING,
        XHD_AWAITING_REPORT
    } state;
} xhd_pair_t;

/* Opens a poll. Takes input, output, bytes and root from `buffers`. A member that cannot take part
 * declines instead. */
void xhd_pair_begin(xhd_pair_t *pair, xhd_node_t *node, const xhd_reducer_t *reducer, size_t grain,
                    xhd_buffers_t buffers);
void xhd_pair_decline(xhd_node_t *node);

/* Yes: the result is there. No, on both members: the ring must do the call. */
xhd_answer_t xhd_pair_advance(xhd_pair_t *pair);

/* After xhd_node_fail(). Returns whether the other member can no longer touch this one's buffers.
 */
bool xhd_pair_withdraw(const xhd_pair_t *pair);

#endif
