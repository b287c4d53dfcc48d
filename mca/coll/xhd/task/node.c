/* SPDX-License-Identifier: BSD-3-Clause */
/* The tasks that take a segment through the group's mailboxes or its ring. */
#include <stdlib.h>

#include "mca/coll/xhd/node/collectives.h"
#include "mca/coll/xhd/request/mailbox_step.h"
#include "mca/coll/xhd/task/task.h"

static bool crosses_nodes(const xhd_request_t *request)
{
    return request->path.network != XHD_NO_NETWORK_STAGE;
}

/* The pairs post their own. */
static bool needs_stamp(const xhd_request_t *request)
{
    return request->comm->node.regions != NULL &&
           !(request->by_pairs && request->path.node != XHD_NO_NODE_STAGE);
}

static bool post_stamp(xhd_task_t *task)
{
    xhd_node_t *node = &task->request->comm->node;

    /* As for a long post, since the ring's slots may hold the queues of the call before the last.
     */
    if (!xhd_node_may_post(node, true, XHD_MAILBOX_BYTES)) {
        return false;
    }
    xhd_node_post(node, true);
    return true;
}

xhd_task_class_t xhd_task_post_stamp = {.is_needed = needs_stamp, .start = post_stamp};

/* ---- Short vectors ---- */

static xhd_mailbox_t *mailbox_of(const xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    xhd_mailbox_t *mailbox = task->state;

    mailbox->node = &request->comm->node;
    mailbox->reducer = &request->reducer;
    mailbox->first_only = crosses_nodes(request);
    return mailbox;
}

static bool use_mailbox(xhd_task_t *task)
{
    const xhd_segment_t segment = xhd_segment_of(task->request, 0);

    return xhd_mailbox_step(task->request->arguments.row, mailbox_of(task), &segment);
}

xhd_task_class_t xhd_task_mailbox = {
    .segmented = true, .state_bytes = sizeof(xhd_mailbox_t), .start = use_mailbox};

static bool bcast_by_mailbox(xhd_task_t *task)
{
    const xhd_segment_t segment = xhd_segment_of(task->request, 0);

    return xhd_mailbox_bcast_result(mailbox_of(task), &segment);
}

xhd_task_class_t xhd_task_mailbox_bcast = {.segmented = true,
                                           .state_bytes = sizeof(xhd_mailbox_t),
                                           .is_needed = crosses_nodes,
                                           .start = bcast_by_mailbox};

/* ---- Long vectors ---- */

static bool begin_ring(xhd_request_t *request)
{
    xhd_comm_t *comm = request->comm;
    const bool on_device = request->reducer.queue != NULL;

    if (comm->ring == NULL && (comm->ring = calloc(1, sizeof *comm->ring)) == NULL) {
        xhd_fail(&comm->sequence, MPI_ERR_NO_MEM, "cannot make a ring: out of memory");
        return false;
    }
    xhd_ring_begin(
        comm->ring, &comm->node, &request->reducer,
        (xhd_ring_shape_t){
            .slot_bytes = on_device ? request->device_slot_bytes : comm->node.slot_bytes,
            .piece_limit = on_device ? SIZE_MAX : (size_t)comm->settings->node_chunk_size,
            .grain = request->grain,
            .lanes = comm->placement.lanes,
            .fuses_copies = on_device && request->taking_turns == 1});
    return true;
}

/* Across nodes two tasks share the ring. Every rank pushes their segments in the order
 * a0 a1 b0 a2 b1 ..., in which the network has a segment to work on while the ring does both. */
static bool push_first_job(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    const size_t index = task->started;

    if (index == 0 ? !begin_ring(request)
                   : crosses_nodes(request) && request->comm->ring->pushed != 2 * index - 1) {
        return false;
    }
    const xhd_segment_t segment = xhd_segment_of(request, index);

    return xhd_ring_push(request->comm->ring, request->ring_job, &segment, !crosses_nodes(request),
                         &task->finished);
}

static bool push_allgather(xhd_task_t *task)
{
    const xhd_request_t *request = task->request;
    const size_t index = task->started;

    if (request->comm->ring->pushed != xhd_min(index + 2, request->segments) + index) {
        return false;
    }
    xhd_segment_t segment = xhd_segment_of(request, index);

    segment.input = segment.output;
    return xhd_ring_push(request->comm->ring, &xhd_ring_allgather, &segment, true, &task->finished);
}

static bool advance_ring(xhd_task_t *task)
{
    return xhd_ring_advance(task->request->comm->ring);
}

xhd_task_class_t xhd_task_ring = {
    .segmented = true, .start = push_first_job, .progress = advance_ring};

xhd_task_class_t xhd_task_ring_allgather = {.segmented = true,
                                            .is_needed = crosses_nodes,
                                            .start = push_allgather,
                                            .progress = advance_ring};

static bool lends_arena(const xhd_request_t *request)
{
    return request->reducer.queue != NULL;
}

static bool await_peers(xhd_task_t *task)
{
    return xhd_ring_peers_are_done(task->request->comm->ring);
}

xhd_task_class_t xhd_task_await_peers = {.is_needed = lends_arena, .start = await_peers};
