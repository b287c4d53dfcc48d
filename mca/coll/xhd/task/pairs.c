/* SPDX-License-Identifier: BSD-3-Clause */
/* The task that takes a call's blocks between the ranks of a group (node/pairs.h). */
#include "mca/coll/xhd/request/blocks.h"
#include "mca/coll/xhd/task/task.h"

typedef struct {
    xhd_pairs_t pairs; /* first, so that the state is that too */
    xhd_copies_t loads;
} state_t;

static bool is_needed(const xhd_request_t *request)
{
    return request->path.node != XHD_NO_NODE_STAGE;
}

/* One that is worth sending through an arena, or NULL. */
static const xhd_view_t *view_for_arena(const xhd_pairs_t *pairs)
{
    const xhd_group_t *group = &pairs->node->group;

    for (int peer = 0; peer < group->size; peer++) {
        if (peer != group->rank && xhd_has_block(&pairs->sent, group->ranks[peer])) {
            const xhd_block_t block = xhd_block_of(&pairs->sent, group->ranks[peer]);

            if (block.span.bytes >= pairs->shortest_on_gpu && xhd_block_is_dense_on_gpu(&block)) {
                return block.view;
            }
        }
    }
    return NULL;
}

static void offer_arena(xhd_request_t *request, xhd_pairs_t *pairs)
{
    const xhd_settings_t *settings = request->comm->settings;
    xhd_reason_t why_not;

    pairs->shortest_on_gpu =
        xhd_max(xhd_device_threshold(settings, 1, false), pairs->shortest_queued);
    pairs->shortest_on_shared_gpu = xhd_device_threshold(settings, 2, false);
    pairs->arena_bytes = xhd_arena_bytes(settings);

    const xhd_view_t *view = settings->cuda_ipc ? view_for_arena(pairs) : NULL;

    if (view != NULL &&
        ((request->arena = xhd_arena_borrow(view->gpu, pairs->arena_bytes, &why_not)) == NULL ||
         !xhd_pairs_offer_arena(pairs, request->arena, view, &why_not))) {
        xhd_note("device blocks go through the host: %s", why_not.text);
    }
}

/* The ranks of a call about one vector have already agreed to stay off their GPUs. */
static bool start(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    xhd_view_t *send = &request->send.view, *receive = &request->receive.view;
    xhd_pairs_t *pairs = task->state;

    xhd_pairs_init(pairs, request->comm, &request->arguments, &request->reducer, send, receive);
    if (request->path.device_buffers && request->arguments.flow == XHD_BY_PAIRS) {
        pairs->loads = &((state_t *)task->state)->loads;
        offer_arena(request, pairs);
    }
    if (pairs->reducer != NULL &&
        !(xhd_view_is_dense_on(send, NULL) && xhd_view_is_dense_on(receive, NULL))) {
        request->scratch =
            xhd_scratch_borrow(XHD_PAIR_PIECE, send->gpu != NULL ? send->gpu : receive->gpu);
        if (request->scratch == NULL) {
            xhd_fail_quietly(&request->comm->sequence, MPI_ERR_NO_MEM);
            return false;
        }
        pairs->room = request->scratch->base;
    }
    return true;
}

static bool progress(xhd_task_t *task)
{
    xhd_path_t *path = &task->request->path;
    xhd_pairs_t *pairs = task->state;
    const bool moved = xhd_pairs_advance(pairs);

    if (xhd_pairs_are_done(pairs)) {
        path->node = xhd_stage_of_pairs(pairs);
        path->on_device = pairs->has_used_gpu;
        task->finished = 1;
    }
    return moved;
}

static bool abort_pairs(xhd_task_t *task)
{
    return xhd_pairs_have_stopped(task->state);
}

xhd_task_class_t xhd_task_pairs = {.alongside = true,
                                   .state_bytes = sizeof(state_t),
                                   .is_needed = is_needed,
                                   .start = start,
                                   .progress = progress,
                                   .abort = abort_pairs};
