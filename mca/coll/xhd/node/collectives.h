/* SPDX-License-Identifier: BSD-3-Clause */
/* The collectives for long vectors within a node, as jobs of the ring. */
#ifndef XHD_NODE_COLLECTIVES_H
#define XHD_NODE_COLLECTIVES_H

#include "mca/coll/xhd/node/ring.h"

/* Each rank gets what it wants of the group's result. */
extern const xhd_ring_job_t xhd_ring_allreduce;

/* Each rank gets the result for its slice. */
extern const xhd_ring_job_t xhd_ring_reduce_scatter;

/* Each rank's part (parts.h) goes to the others. */
extern const xhd_ring_job_t xhd_ring_bcast;

/* Each rank's slice goes to the others. */
extern const xhd_ring_job_t xhd_ring_allgather;

/* Each rank gets the result over the ranks up to itself, or over those before itself. */
extern const xhd_ring_job_t xhd_ring_scan, xhd_ring_exscan;

#endif
