/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A request is one use of a collective: its arguments, the tasks that are left to run, and what
 * earlier tasks have decided for later ones. Blocking, nonblocking and persistent calls differ only
 * in where their request lives and in what `done` does.
 */
#ifndef XHD_REQUEST_REQUEST_H
#define XHD_REQUEST_REQUEST_H

#include "mca/coll/xhd/algorithm/chunks.h"
#include "mca/coll/xhd/node/mailbox.h"
#include "mca/coll/xhd/node/ring.h"
#include "mca/coll/xhd/request/arguments.h"
#include "mca/coll/xhd/request/comm.h"
#include "mca/coll/xhd/request/path.h"
#include "mca/coll/xhd/view/fences.h"

/* The send or the receive buffer. */
typedef struct {
    xhd_view_t view;
    xhd_span_t span; /* what the call reads of the vector from it, or writes to it */
    bool whole;      /* it holds all of the vector, or else this rank's part */
    bool staged;     /* the tasks work on a packed copy */
} xhd_side_t;

/* This rank's part in the stage between nodes. */
typedef struct {
    xhd_algorithm_t *algorithm;
    xhd_algorithm_t *stamp_tree; /* in a long reduce, the algorithm of a short one */
    xhd_algorithm_args_t args;
    bool among_groups; /* the algorithm's ranks are groups, in which each lane has its owner */
    int lanes, first_lane, end_lane;

    int rounds;
    bool cuts_blocks;   /* a chunk is a stretch of every block, and not one of a lane */
    int chunks, window; /* in each segment, and under way at once */
    size_t room_bytes;  /* of scratch memory for each of those */
} xhd_network_stage_t;

static inline size_t xhd_rooms_bytes(const xhd_network_stage_t *stage, size_t lanes)
{
    return (stage->cuts_blocks ? 1 : lanes) * stage->window * stage->room_bytes;
}

typedef struct xhd_request {
    xhd_arguments_t arguments;
    uint32_t id;         /* of a persistent one: how many were made before it on its communicator */
    bool is_handed_over; /* to the progress thread */

    /* Called once for each start, from any of the program's threads, when the executor has let go
     * of it. */
    void (*done)(struct xhd_request *request);

    /* The rest is cleared at each start. */
    xhd_comm_t *comm;
    xhd_status_t status;
    bool is_deferred;
    xhd_path_t path;
    const struct xhd_task_class *const *tasks; /* those still to come, up to a NULL */
    struct xhd_request *next, *child;          /* in the executor's queue */

    xhd_side_t send, receive;
    xhd_fences_t fences;
    xhd_scratch_t *input_copy; /* if the buffers overlap */
    xhd_parts_t parts;         /* the window is the whole vector */
    bool warms_up;             /* the communicator */
    char barrier_byte;

    /* From the table. */
    size_t grain; /* the distance between the places where the vector may be cut */
    size_t segment_limit;
    bool reduces_all_blocks; /* together, and then keeps its own, as its op needs */
    const xhd_ring_job_t *ring_job;
    xhd_network_stage_t network;

    /* For a call that goes as blocks (blocks.h). Between groups, those up to `longest_routed` take
     * the route, and the others go in chunks. */
    bool by_pairs, is_routed;
    size_t longest_routed, chunk_bytes;
    size_t *long_blocks; /* the lengths that the route has announced, by sender; may be NULL */

    /* Where it reduces: on a GPU if the reducer has a queue. */
    xhd_reducer_t reducer;
    xhd_arena_t *arena;
    size_t device_slot_bytes;
    int taking_turns; /* the most ranks of the group on one GPU, if they reduce there */

    /* A sliced segment is the same stretch of every block, so that all ranks have work in it. */
    bool sliced;
    size_t segment_bytes, segments;
    xhd_scratch_t *scratch;
    char *staging;
} xhd_request_t;

/* In the program's thread: clears the request, finds its buffers and notes the work to wait for. */
void xhd_request_start(xhd_request_t *request, xhd_comm_t *comm, xhd_stream_t stream);

/* In place of that, for a request on plain host buffers. It is started when its turn comes, unless
 * the short path takes it. */
static inline void xhd_request_defer(xhd_request_t *request)
{
    request->is_deferred = true;
    request->next = NULL;
}

/* Gives back what the tasks have left in the request, and sets its status. */
void xhd_request_end(xhd_request_t *request);

/* For a task that has done the whole call, or has refused it. */
void xhd_request_skip_the_rest(xhd_request_t *request);

void xhd_request_fail_on_gpu(xhd_request_t *request, const char *cause);

/* Fails the request if work that it has enqueued on a GPU has. */
void xhd_request_watch_gpu(xhd_request_t *request);

/* The view whose GPU the request would reduce on. */
static inline xhd_view_t *xhd_leading_view(xhd_request_t *request)
{
    return request->arguments.send.count > 0 ? &request->send.view : &request->receive.view;
}

#endif
