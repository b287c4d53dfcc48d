/* SPDX-License-Identifier: BSD-3-Clause */
/* The collectives within a node: through the mailboxes if short, and through the ring if long. */
#ifndef XHD_NODE_COLLECTIVES_H
#define XHD_NODE_COLLECTIVES_H

#include "mca/coll/xhd/node/mailbox.h"
#include "mca/coll/xhd/node/ring.h"

/* Each rank gets what it wants of the group's result. */
xhd_mailbox_step_t xhd_mailbox_reduce;
extern const xhd_ring_job_t xhd_ring_allreduce;

/* Each rank gets the result for its slice. */
extern const xhd_ring_job_t xhd_ring_reduce_scatter;

/* Each rank's part (parts.h) goes to the others. */
xhd_mailbox_step_t xhd_mailbox_allgather;
extern const xhd_ring_job_t xhd_ring_bcast;

/* Each rank's slice goes to the others. */
extern const xhd_ring_job_t xhd_ring_allgather;

/* Follows a step that was first_only: the others get what they want of the first rank's output. */
xhd_mailbox_step_t xhd_mailbox_bcast_result;

/* Each rank gets the result over the ranks up to itself, or over those before itself. */
xhd_mailbox_step_t xhd_mailbox_scan, xhd_mailbox_exscan;
extern const xhd_ring_job_t xhd_ring_scan, xhd_ring_exscan;

/* A reduction that has no use for its result. */
xhd_mailbox_step_t xhd_mailbox_barrier;

#endif
