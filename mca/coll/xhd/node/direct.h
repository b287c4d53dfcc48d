/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A group whose members all take turns on one GPU. Each turn costs a context switch, about 0.1 ms
 * on an H100, and a ring needs several from every member. So the first member maps the others'
 * buffers and reduces for all, with one kernel that touches each byte once.
 *
 * The mappings are closed before anyone returns: a kept one would keep memory that the program has
 * freed.
 */
#ifndef XHD_NODE_DIRECT_H
#define XHD_NODE_DIRECT_H

#include "mca/coll/xhd/node/poll.h"
#include "mca/coll/xhd/reduce/device_args.h"
#include "mca/coll/xhd/reduce/worker.h"

#define XHD_DIRECT_MEMBERS XHD_KERNEL_SOURCES

typedef struct {
    xhd_node_t *node;
    const xhd_worker_t *worker;
    size_t bytes;
    enum {
        XHD_AWAITING_MEMBERS,
        XHD_AWAITING_KERNEL,
        XHD_AWAITING_FIRST
    } state;
    xhd_mark_t mark;
    char *buffers[2][XHD_DIRECT_MEMBERS]; /* each member's input, and output */
} xhd_direct_t;

/* Within a poll in which all members have confirmed. */
void xhd_direct_begin(xhd_direct_t *direct, xhd_node_t *node, const xhd_worker_t *worker,
                      char *input, char *output, size_t bytes);

/* Yes: the result is there. No, on all members: nothing was written, and a note says why. */
xhd_answer_t xhd_direct_advance(xhd_direct_t *direct);

/* For a member that has failed after confirming; `direct` is NULL if it has not begun. Returns
 * whether it may leave, which it may not while the first member could still write to its buffer. */
bool xhd_direct_withdraw(xhd_direct_t *direct, xhd_node_t *node);

#endif
