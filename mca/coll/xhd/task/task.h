/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A task is one stage of a request. None of its functions waits for anything, and errors go to the
 * communicator's sequence.
 *
 * Most tasks take the whole request, each after the one before has finished. Neighbours that are
 * `segmented` form a pipeline instead: each takes a segment once the one before has finished it.
 * Neighbours that are `alongside` take the whole request at the same time.
 */
#ifndef XHD_TASK_TASK_H
#define XHD_TASK_TASK_H

#include "mca/coll/xhd/request/segments.h"

typedef struct xhd_task xhd_task_t;

typedef const struct xhd_task_class {
    bool segmented, alongside, sets_up;
    size_t state_bytes;

    /* Whether the request has a use for it; NULL for always. */
    bool (*is_needed)(const xhd_request_t *request);

    /* Takes segment task->started, or the whole request. Returns false if it cannot yet. */
    bool (*start)(xhd_task_t *task);

    /* Counts task->finished up, and returns whether anything moved. If it is NULL, a segment is
     * finished when task->queue has done what start() has enqueued. */
    bool (*progress)(xhd_task_t *task);

    /* After a failure, until it returns true: no other rank can touch the program's buffers any
     * more. The executor itself waits for transfers and for this rank's GPU. May be NULL. */
    bool (*abort)(xhd_task_t *task);

    /* Frees what the state holds. May be NULL. */
    void (*finalize)(xhd_task_t *task);
} xhd_task_class_t;

struct xhd_task {
    xhd_task_class_t *class;
    xhd_request_t *request;
    void *state; /* the class's own, zeroed at first */
    size_t started, finished;
    xhd_queue_t *queue; /* NULL on the host */
    xhd_mark_t marks[XHD_PIPELINE_DEPTH];
};

/* Before the path is chosen. */
extern xhd_task_class_t xhd_task_check_arguments; /* under coll_xhd_check_args */
extern xhd_task_class_t xhd_task_begin;           /* gives the call its stamp */
extern xhd_task_class_t xhd_task_set_up_regions, xhd_task_set_up_xgdr, xhd_task_set_up_rings;
extern xhd_task_class_t xhd_task_await_streams;
extern xhd_task_class_t xhd_task_copy_overlapping_input;

/* Agrees whether to reduce on the host or on GPUs. */
extern xhd_task_class_t xhd_task_choose_reducer;

/* Does the whole call, or declines before it has changed any input. */
extern xhd_task_class_t xhd_task_direct;

/* Between the program's buffers and a staged segment, or from one buffer to the other. */
extern xhd_task_class_t xhd_task_load, xhd_task_store, xhd_task_copy_own_part;

/* Within a node. The second of each pair follows the stage between nodes. */
extern xhd_task_class_t xhd_task_mailbox, xhd_task_mailbox_bcast;
extern xhd_task_class_t xhd_task_ring, xhd_task_ring_allgather;
extern xhd_task_class_t xhd_task_post_stamp;  /* for a call that does not use the mailboxes */
extern xhd_task_class_t xhd_task_await_peers; /* who may still be reading this rank's arena */

/* Between nodes. */
extern xhd_task_class_t xhd_task_network;

/* For a call that goes as blocks: the short ones between groups, and then those within the group,
 * the long ones between groups, and the rank's own. */
extern xhd_task_class_t xhd_task_route, xhd_task_pairs, xhd_task_pairwise, xhd_task_own_block;

#endif
