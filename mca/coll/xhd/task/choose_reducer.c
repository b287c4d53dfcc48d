/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Whether a request reduces on the host or on a GPU. Messages between nodes look the same from
 * both, so a rank without a stage in its node decides alone. A ring is in one kind of memory for
 * the whole group, which therefore votes: first on whether each has an arena, and then on whether
 * each could map all the others'.
 */
#include "mca/coll/xhd/task/choose_reducer.h"

#include "mca/coll/xhd/node/arenas.h"
#include "mca/coll/xhd/reduce/device.h"
#include "mca/coll/xhd/reduce/device_args.h"
#include "mca/coll/xhd/task/task.h"
#include "mca/common/xhd/shim.h"

static bool votes(const xhd_request_t *request)
{
    return request->path.node != XHD_NO_NODE_STAGE;
}

/* What stands against the GPU on every rank alike, or NULL. */
static const char *shared_objection(const xhd_request_t *request)
{
    if (request->reducer.op != NULL && request->reducer.device_kernel == NULL) {
        return "the op and datatype have no device kernel";
    }
    if (request->path.network && xhd_is_one_segment(request)) {
        return "the vector is short, and crosses nodes that have several ranks";
    }
    if (votes(request) && !request->comm->settings->cuda_ipc) {
        return "coll_xhd_cuda_ipc is off";
    }
    return xhd_arena_slot_bytes(request) <
                   request->grain * (votes(request) ? request->comm->placement.own.size : 1)
               ? "coll_xhd_segment_size is too small for so many ranks"
               : NULL;
}

bool xhd_goes_direct(const xhd_request_t *request, int taking_turns)
{
    const int ranks = request->comm->size;

    return request->comm->settings->cuda_direct && votes(request) && !request->path.network &&
           request->arguments.flow == XHD_TO_ALL && ranks <= XHD_KERNEL_SOURCES &&
           taking_turns == ranks;
}

static bool is_long_enough(const xhd_request_t *request, int taking_turns)
{
    return request->arguments.bytes >= xhd_device_threshold(request->comm->settings, taking_turns,
                                                            xhd_goes_direct(request, taking_turns));
}

bool xhd_would_reduce_on_device(const xhd_request_t *request, int taking_turns)
{
    return request->comm->size == 1 ||
           (is_long_enough(request, votes(request) ? taking_turns : 1) &&
            shared_objection(request) == NULL);
}

/* Peers write to an arena only once a ring runs on the GPUs, so it can go back at once. */
void xhd_reduce_on_host_after_all(xhd_request_t *request)
{
    if (request->arena != NULL) {
        xhd_arena_return(request->arena);
    }
    request->arena = NULL;
    request->reducer.queue = NULL;
}

static void note_objection(const xhd_request_t *request, int rank, const char *why_not)
{
    if (request->path.device_buffers) {
        xhd_note("device buffers are reduced on the host because of rank %d: %s",
                 xhd_world_rank_of(request->comm->sequence.comm, rank), why_not);
    }
}

static void object(xhd_task_t *task, const xhd_reason_t *why_not)
{
    xhd_request_t *request = task->request;

    if (votes(request)) {
        xhd_vote_no(&request->comm->node, XHD_HAS_ARENA, why_not);
    }
    note_objection(request, request->comm->rank, why_not->text);
    xhd_reduce_on_host_after_all(request);
    task->finished = 1;
}

static void reduce_on_gpu(xhd_task_t *task)
{
    xhd_request_t *request = task->request;

    request->reducer.queue = xhd_leading_view(request)->queue;
    request->path.node = votes(request) ? XHD_SLICES : XHD_NO_NODE_STAGE;
    task->finished = 1;
}

static bool is_on_one_gpu(xhd_request_t *request)
{
    const xhd_gpu_t *gpu = xhd_leading_view(request)->gpu;

    return gpu != NULL && xhd_view_is_dense_on(&request->send.view, gpu) &&
           xhd_view_is_dense_on(&request->receive.view, gpu);
}

static bool borrow_arena(xhd_request_t *request, xhd_reason_t *why_not)
{
    static const xhd_reason_t elsewhere = {"its two buffers are not on one GPU"};
    const xhd_view_t *view = xhd_leading_view(request);

    if (!is_on_one_gpu(request)) {
        *why_not = elsewhere;
        return false;
    }
    request->arena = xhd_arena_borrow(view->gpu, xhd_arena_bytes(request->comm->settings), why_not);
    return request->arena != NULL &&
           xhd_device_kernels_work(view->gpu, view->queue, xhd_arena_memory(request->arena),
                                   why_not);
}

static void offer_arena(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    const xhd_node_t *node = &request->comm->node;
    const xhd_view_t *view = xhd_leading_view(request);
    const xhd_arena_pass_t *pass = NULL;
    xhd_reason_t why_not;

    if (!borrow_arena(request, &why_not) ||
        (votes(request) &&
         (pass = xhd_arena_export(request->arena, view->queue, &why_not)) == NULL)) {
        object(task, &why_not);
    } else if (pass == NULL) {
        reduce_on_gpu(task);
    } else {
        *(xhd_arena_offer_t *)xhd_vote_details(node, XHD_HAS_ARENA, node->group.rank) =
            (xhd_arena_offer_t){*pass, *xhd_gpu_identity(view->gpu)};
        xhd_vote(node, XHD_HAS_ARENA, true);
    }
}

static bool is_needed(const xhd_request_t *request)
{
    if (request->arguments.flow == XHD_BY_PAIRS) {
        return false;
    }
    return request->comm->size == 1 ? request->path.device_buffers : is_long_enough(request, 1);
}

static bool start(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    const char *objection = request->comm->size > 1 ? shared_objection(request) : NULL;

    if (request->comm->size > 1 && objection == NULL) {
        offer_arena(task);
    } else if (objection == NULL && is_on_one_gpu(request)) {
        reduce_on_gpu(task);
    } else {
        if (objection != NULL && request->path.device_buffers) {
            xhd_note("device buffers are reduced on the host: %s", objection);
        }
        task->finished = 1;
    }
    return true;
}

/* The answer is no if it lacks any arena, although the ring may still find a place. */
static void map_arenas(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    xhd_node_t *node = &request->comm->node;

    request->taking_turns = xhd_most_taking_turns(node);
    if (is_long_enough(request, request->taking_turns)) {
        xhd_map_arenas(node, request->arena, xhd_leading_view(request), request->taking_turns == 1);
    } else {
        xhd_vote(node, XHD_HAS_MAPPED, false);
        xhd_reduce_on_host_after_all(request);
    }
}

/* Ranks that take turns on a GPU keep to their own arenas. */
static bool place_rings(xhd_request_t *request, xhd_answer_t has_mapped)
{
    xhd_node_t *node = &request->comm->node;

    request->device_slot_bytes = xhd_arena_slot_bytes(request);
    if (has_mapped == XHD_NO && request->taking_turns == 1) {
        request->device_slot_bytes = xhd_share_arenas(node, request->device_slot_bytes);
        return request->device_slot_bytes >= request->grain * node->group.size;
    }
    return has_mapped == XHD_YES;
}

/* A rank that only sends could otherwise replace its offer while a peer is still reading it. */
static bool have_all_voted(const xhd_node_t *node, xhd_question_t question)
{
    for (int rank = 0; rank < node->group.size; rank++) {
        if (xhd_vote_of(node, question, rank) == XHD_UNDECIDED) {
            return false;
        }
    }
    return true;
}

static bool progress(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    const xhd_node_t *node = &request->comm->node;
    const xhd_question_t question = request->taking_turns == 0 ? XHD_HAS_ARENA : XHD_HAS_MAPPED;
    int objector = 0;

    if (question == XHD_HAS_MAPPED && !have_all_voted(node, question)) {
        return false;
    }
    const xhd_answer_t answer = xhd_count_votes(node, question, &objector);
    const xhd_reason_t *why_not = xhd_vote_details(node, question, objector);

    if (request->arena == NULL) { /* the vector is too short for so many to take turns */
        task->finished = 1;
    } else if (question == XHD_HAS_MAPPED && place_rings(request, answer)) {
        if (answer == XHD_NO) {
            xhd_note("some device buffers go through a third GPU because of rank %d: %s",
                     xhd_world_rank_of(node->sequence->comm, node->group.ranks[objector]),
                     why_not->text);
        }
        reduce_on_gpu(task);
    } else if (answer == XHD_NO) {
        note_objection(request, node->group.ranks[objector],
                       request->path.node == XHD_SLICES || question == XHD_HAS_MAPPED
                           ? why_not->text
                           : "it cannot use its GPU");
        xhd_reduce_on_host_after_all(request);
        task->finished = 1;
    } else if (answer == XHD_YES) {
        map_arenas(task);
    }
    return answer != XHD_UNDECIDED;
}

xhd_task_class_t xhd_task_choose_reducer = {
    .is_needed = is_needed, .start = start, .progress = progress};
