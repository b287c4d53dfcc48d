/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Stream capture: which calls it forbids, and how they spoil it. Captured work is dropped, since no
 * graph can be launched here, and no second stream can join a capture.
 */
#include "driver.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct capture {
    LIST_ENTRY(capture) link;
    const fake_queue_t *queue;
    uint64_t id;
    pthread_t thread;
    CUstreamCaptureMode mode;
    bool invalidated;
} capture_t;

static LIST_HEAD(, capture) captures;
static uint64_t last_id;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static capture_t *capture_of(const fake_queue_t *queue)
{
    capture_t *capture = LIST_FIRST(&captures);
    while (capture && capture->queue != queue) {
        capture = LIST_NEXT(capture, link);
    }
    return capture;
}

/* A capture that work in this queue would depend on, which only the legacy stream's can. */
static capture_t *implied_by(const fake_queue_t *queue)
{
    capture_t *capture = fake_queue_kind(queue) == FAKE_LEGACY ? LIST_FIRST(&captures) : NULL;
    while (capture && (fake_queue_kind(capture->queue) != FAKE_BLOCKING ||
                       fake_queue_context(capture->queue) != fake_queue_context(queue))) {
        capture = LIST_NEXT(capture, link);
    }
    return capture;
}

static CUresult spoil(capture_t *capture, CUresult error)
{
    if (!capture) {
        return CUDA_SUCCESS;
    }
    capture->invalidated = true;
    return error;
}

uint64_t fake_capture_id(const fake_queue_t *queue)
{
    const capture_t *capture = capture_of(queue);
    return capture ? capture->id : 0;
}

void fake_capture_forget(const fake_queue_t *queue)
{
    capture_t *capture = capture_of(queue);
    if (capture) {
        LIST_REMOVE(capture, link);
        free(capture);
    }
}

CUresult fake_capture_check_work(const fake_queue_t *queue)
{
    const capture_t *capture = capture_of(queue);
    if (capture && capture->invalidated) {
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    return spoil(implied_by(queue), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

CUresult fake_capture_check_wait(const fake_queue_t *queue)
{
    CUresult status = spoil(capture_of(queue), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return status != CUDA_SUCCESS ? status : fake_capture_check_work(queue);
}

CUresult fake_capture_check_event(uint64_t id)
{
    capture_t *capture = LIST_FIRST(&captures);
    while (capture && capture->id != id) {
        capture = LIST_NEXT(capture, link);
    }
    return spoil(capture, CUDA_ERROR_CAPTURED_EVENT);
}

/* The manual names only allocation as "potentially unsafe". The others here also act at once. */
static bool is_unsafe(const char *function)
{
    static const char *const unsafe[] = {
        "cuMemAlloc",    "cuMemAllocManaged",   "cuMemAllocHost",    "cuMemHostAlloc",
        "cuMemFree",     "cuMemFreeHost",       "cuMemHostRegister", "cuMemHostUnregister",
        "cuStreamQuery", "cuStreamSynchronize", "cuEventQuery",      "cuEventSynchronize",
    };
    for (size_t i = 0; i < sizeof unsafe / sizeof *unsafe; i++) {
        if (strcmp(unsafe[i], function) == 0) {
            return true;
        }
    }
    return false;
}

static bool forbids(const capture_t *capture, const char *function)
{
    if (strcmp(function, "cuCtxSynchronize") == 0) {
        return fake_queue_context(capture->queue) == fake_current();
    }
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED || !is_unsafe(function)) {
        return false;
    }
    if (pthread_equal(capture->thread, pthread_self())) {
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    }
    return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult fake_capture_check_call(const char *function)
{
    CUresult status = CUDA_SUCCESS;
    for (capture_t *capture = LIST_FIRST(&captures); capture; capture = LIST_NEXT(capture, link)) {
        if (forbids(capture, function)) {
            status = spoil(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        }
    }
    return status;
}

CUresult fake_capture_begin(CUstream stream, CUstreamCaptureMode mode)
{
    fake_queue_t *queue;
    CUresult status = fake_stream_find(stream, &queue);
    if (status != CUDA_SUCCESS) {
        return status;
    }
    if (mode > CU_STREAM_CAPTURE_MODE_RELAXED) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (fake_queue_kind(queue) == FAKE_LEGACY) {
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    if (capture_of(queue)) {
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    capture_t *capture = fake_new(sizeof *capture);
    *capture = (capture_t){.queue = queue, .id = ++last_id, .thread = pthread_self(), .mode = mode};
    LIST_INSERT_HEAD(&captures, capture, link);
    return CUDA_SUCCESS;
}

CUresult fake_capture_end(CUstream stream, CUgraph *graph)
{
    fake_queue_t *queue;
    CUresult status = fake_stream_find(stream, &queue);
    if (status != CUDA_SUCCESS) {
        return status;
    }
    const capture_t *capture = capture_of(queue);
    if (!capture) {
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self())) {
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    }
    bool invalidated = capture->invalidated;
    fake_capture_forget(queue);
    *graph = invalidated ? NULL : fake_handle_open(FAKE_GRAPH, NULL, NULL, free);
    return invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult fake_graph_destroy(CUgraph graph)
{
    fake_handle_close(FAKE_GRAPH, graph);
    return CUDA_SUCCESS;
}

CUresult fake_capture_status(CUstream stream, CUstreamCaptureStatus *state)
{
    fake_queue_t *queue;
    CUresult status = fake_stream_find(stream, &queue);
    if (status != CUDA_SUCCESS) {
        return status;
    }
    if (implied_by(queue)) {
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    }
    const capture_t *capture = capture_of(queue);
    *state = CU_STREAM_CAPTURE_STATUS_NONE;
    if (capture) {
        *state = capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                      : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    }
    return CUDA_SUCCESS;
}

CUresult fake_capture_exchange_mode(CUstreamCaptureMode *mode)
{
    if (!mode || *mode > CU_STREAM_CAPTURE_MODE_RELAXED) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
