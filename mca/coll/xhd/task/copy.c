/* SPDX-License-Identifier: BSD-3-Clause */
/* The tasks that copy within this rank. */
#include "mca/coll/xhd/task/task.h"

static bool input_is_staged(const xhd_request_t *request)
{
    return request->send.staged && request->send.span.bytes > 0;
}

static bool load(xhd_task_t *task)
{
    task->queue = task->request->send.view.queue;
    xhd_segment_convert(task->request, task->started, XHD_PACK);
    return true;
}

xhd_task_class_t xhd_task_load = {.segmented = true, .is_needed = input_is_staged, .start = load};

static bool output_is_staged(const xhd_request_t *request)
{
    return request->receive.staged && request->receive.span.bytes > 0;
}

static bool store(xhd_task_t *task)
{
    task->queue = task->request->receive.view.queue;
    xhd_segment_convert(task->request, task->started, XHD_UNPACK);
    return true;
}

xhd_task_class_t xhd_task_store = {
    .segmented = true, .is_needed = output_is_staged, .start = store};

/* From owners, the algorithms between nodes find a rank's own part in the output. */
static bool own_part_is_copied(const xhd_request_t *request)
{
    return request->arguments.flow == XHD_FROM_OWNERS ||
           (!request->path.network && request->arguments.flow != XHD_EXSCAN);
}

static bool copy_own_part(xhd_task_t *task)
{
    const xhd_request_t *request = task->request;
    const xhd_parts_t parts = xhd_segment_parts(request, task->started);
    const xhd_span_t part =
        xhd_segment_part(request, task->started, &parts,
                         (xhd_ranks_t){request->comm->rank, request->comm->rank + 1});
    char *to = xhd_segment_address(request, &request->receive, task->started, part.offset);
    const char *from = xhd_segment_address(request, &request->send, task->started, part.offset);

    task->queue = request->reducer.queue;
    if (part.bytes > 0 && to != from) {
        xhd_reducer_copy(&request->reducer, to, from, part.bytes, !request->path.network);
    }
    return true;
}

xhd_task_class_t xhd_task_copy_own_part = {
    .segmented = true, .is_needed = own_part_is_copied, .start = copy_own_part};
