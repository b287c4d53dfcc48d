/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/pipeline.h"

#include <stdlib.h>

static bool has_failed(const xhd_request_t *request)
{
    return request->comm->sequence.status != MPI_SUCCESS;
}

static void add_next_task(xhd_pipeline_t *pipeline, xhd_request_t *request)
{
    xhd_task_class_t *class = *request->tasks++;

    if (class->is_needed != NULL && !class->is_needed(request)) {
        return;
    }
    void *state = class->state_bytes > 0 ? malloc(class->state_bytes) : NULL;

    if (state != NULL) {
        explicit_bzero(state, class->state_bytes); /* calloc() would miss the thread's cache */
    } else if (class->state_bytes > 0) {
        xhd_fail(&request->comm->sequence, MPI_ERR_NO_MEM, "cannot start a task: out of memory");
        return;
    }
    pipeline->tasks[pipeline->count++] = (xhd_task_t){class, request, .state = state};
}

/* Takes the request's next task, with those that run at the same time. It may have a use for none
 * of them. */
static void fill(xhd_pipeline_t *pipeline, xhd_request_t *request)
{
    if (!request->tasks[0]->segmented) {
        pipeline->segments = 1;
        do {
            add_next_task(pipeline, request);
        } while (request->tasks[-1]->alongside && request->tasks[0] != NULL &&
                 request->tasks[0]->alongside);
        return;
    }
    xhd_segments_cut(request);
    pipeline->segments = request->segments;
    while (request->tasks[0] != NULL && request->tasks[0]->segmented) {
        add_next_task(pipeline, request);
    }
}

static void clear(xhd_pipeline_t *pipeline)
{
    for (xhd_task_t *task = pipeline->tasks; task < pipeline->tasks + pipeline->count; task++) {
        if (task->class->finalize != NULL) {
            task->class->finalize(task);
        }
        free(task->state);
    }
    pipeline->count = 0;
}

static bool advance_task(xhd_task_t *task, size_t available, size_t segments)
{
    const bool has_progress = task->class->progress != NULL;
    bool moved = false;

    if (task->started < available && task->class->start(task)) {
        task->marks[task->started++ % XHD_PIPELINE_DEPTH] = xhd_mark(task->queue);
        moved = true;
    }
    if (task->started == 0 || task->finished == segments || has_failed(task->request)) {
        return moved;
    }
    if (has_progress) {
        return task->class->progress(task) || moved;
    }
    if (task->finished < task->started &&
        xhd_reached(task->queue, task->marks[task->finished % XHD_PIPELINE_DEPTH])) {
        task->finished++;
        return true;
    }
    return moved;
}

static bool advance_tasks(xhd_pipeline_t *pipeline, xhd_request_t *request)
{
    const xhd_task_t *last = &pipeline->tasks[pipeline->count - 1];
    size_t available = xhd_min(pipeline->segments, last->finished + XHD_PIPELINE_DEPTH);
    bool moved = xhd_comm_has_transfers(request->comm) && xhd_comm_advance_transfers(request->comm);
    bool are_finished = true;

    for (xhd_task_t *task = pipeline->tasks; task <= last && !has_failed(request); task++) {
        moved |= advance_task(task, available, pipeline->segments);
        available = task->class->alongside ? available : task->finished;
        are_finished &= task->finished == pipeline->segments;
    }
    if (are_finished && !has_failed(request)) {
        clear(pipeline);
    }
    return moved;
}

/* A failed request returns only when no peer, NIC or kernel can touch the program's buffers. */
static xhd_headway_t abort_request(xhd_pipeline_t *pipeline, xhd_request_t *request)
{
    xhd_comm_t *comm = request->comm;

    xhd_comm_announce_failure(comm);
    xhd_comm_advance_transfers(comm);

    bool is_quiet = !xhd_comm_has_transfers(comm);

    for (xhd_task_t *task = pipeline->tasks; task < pipeline->tasks + pipeline->count; task++) {
        is_quiet &= task->class->abort == NULL || task->class->abort(task);
    }
    if (!is_quiet) {
        return XHD_WAITING;
    }
    /* The request first: it waits for the GPU, which may still be using the tasks' scratch. */
    xhd_request_end(request);
    clear(pipeline);
    xhd_comm_release(comm);
    return XHD_FINISHED;
}

xhd_headway_t xhd_pipeline_advance(xhd_pipeline_t *pipeline, xhd_request_t *request)
{
    bool moved = false;

    while (!has_failed(request)) {
        if (pipeline->count > 0) {
            moved |= advance_tasks(pipeline, request);
            if (pipeline->count > 0) {
                break;
            }
        } else if (request->tasks[0] != NULL) {
            fill(pipeline, request);
        } else {
            xhd_request_end(request);
            pipeline->stall = (xhd_stall_t){0};
            return XHD_FINISHED;
        }
    }
    if (moved) {
        pipeline->stall = (xhd_stall_t){0};
    } else if (!has_failed(request)) {
        xhd_request_watch_gpu(request);
        xhd_comm_watch(request->comm, &pipeline->stall);
    }
    if (has_failed(request)) {
        return request->comm->sequence.in_background ? XHD_WAITING
                                                     : abort_request(pipeline, request);
    }
    return moved ? XHD_MOVED : XHD_WAITING;
}
