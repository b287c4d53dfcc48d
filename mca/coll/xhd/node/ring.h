/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Long vectors within a node, in shared memory or in CUDA IPC buffers. Each member owns one slice
 * of a segment. A round moves one piece of every slice through one slot of every member's ring:
 *
 *                  stage                     serve                       collect
 *     allreduce    copy in the others'       reduce mine, to the         copy out the others'
 *                  pieces                    output and to a slot
 *     scatter      the same                  reduce mine, to the output
 *     gather       copy in my piece          copy out the others'
 *     spread       copy in what I own        copy out the others'
 *
 * A member's slice is its lanes or, where ranks own blocks, a stretch of its block. Only a spread
 * has no slices: each of its rounds takes the next bytes of the segment.
 *
 * A member counts the rounds that it has taken through each phase. It enters a phase when all have
 * left the one before, and stages into a slot when all have collected that slot's previous round.
 * On a GPU, a round is counted once its event has fired, so no kernel ever waits for a peer.
 */
#ifndef XHD_NODE_RING_H
#define XHD_NODE_RING_H

#include "mca/coll/xhd/node/node.h"
#include "mca/coll/xhd/node/segment.h"
#include "mca/coll/xhd/reduce/worker.h"

typedef enum {
    XHD_RING_ALLREDUCE,
    XHD_RING_SCATTER,
    XHD_RING_GATHER,
    XHD_RING_SPREAD,
    XHD_RING_JOB_COUNT
} xhd_ring_job_t;

typedef struct {
    xhd_ring_job_t job;
    xhd_segment_t segment;
    bool final;                       /* xhd will not read the output again */
    bool swapped;                     /* two members use each other's places */
    size_t piece_bytes, index, count; /* this round is `index` of the job's `count` */
    xhd_mark_t mark[XHD_PHASE_COUNT];
} xhd_round_t;

/* What all members must give alike. */
typedef struct {
    size_t slot_bytes; /* at least a grain for each member */
    size_t piece_limit;
    size_t grain;
    int lanes;
} xhd_ring_shape_t;

typedef struct {
    xhd_node_t *node;
    const xhd_worker_t *worker;
    char *const *slots; /* each member's */
    xhd_ring_shape_t shape;

    xhd_round_t next, rounds[XHD_RING_SLOTS];
    uint64_t begun[XHD_PHASE_COUNT], ended[XHD_PHASE_COUNT];
    size_t finished[XHD_RING_JOB_COUNT]; /* segments */
} xhd_ring_t;

/* On a GPU, node->device_slots must be filled in. */
void xhd_ring_begin(xhd_ring_t *ring, xhd_node_t *node, const xhd_worker_t *worker,
                    xhd_ring_shape_t shape);

/* Returns false while the previous job is still being staged. All members push the same jobs in
 * the same order. */
bool xhd_ring_push(xhd_ring_t *ring, xhd_ring_job_t job, const xhd_segment_t *segment, bool final);

/* Returns whether anything moved. */
bool xhd_ring_advance(xhd_ring_t *ring);

/* Whether the other members, too, are done with all that was pushed. */
bool xhd_ring_deserted(xhd_ring_t *ring);

#endif
