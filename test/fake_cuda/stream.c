/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Streams and events, on top of queue.c. An event is a mark in a queue: recording replaces it, a
 * wait copies it, and one that was never recorded has been reached.
 */
#include "driver.h"

#include <stdlib.h>

typedef struct {
    CUcontext context;
    fake_mark_t mark;
    uint64_t capture; /* in which it was last recorded, or 0 */
    bool interprocess;
} event_t;

/* A blocking stream for each thread in each context, which ends with the context. */
static fake_queue_t *per_thread_queue(CUcontext context)
{
    static _Thread_local struct {
        CUcontext context;
        size_t activation;
        fake_queue_t *queue;
    } own[FAKE_MAX_DEVICES + FAKE_MAX_CREATED];
    size_t i = 0;
    while (own[i].context && own[i].context != context) {
        i++;
    }
    if (own[i].activation != context->activation) {
        own[i].context = context;
        own[i].activation = context->activation;
        own[i].queue = fake_queue_create(context, FAKE_BLOCKING);
        fake_handle_open(FAKE_STREAM, own[i].queue, context, fake_queue_destroy);
    }
    return own[i].queue;
}

CUresult fake_stream_find(CUstream stream, fake_queue_t **queue)
{
    if (stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
        *queue = fake_handle_object(FAKE_STREAM, stream);
        return CUDA_SUCCESS;
    }
    CUresult status = fake_context_check();
    if (status == CUDA_SUCCESS) {
        CUcontext context = fake_current();
        *queue = stream == CU_STREAM_PER_THREAD ? per_thread_queue(context) : context->legacy;
    }
    return status;
}

CUresult fake_stream_queue(CUstream stream, fake_queue_t **queue)
{
    CUresult status = fake_stream_find(stream, queue);
    if (status == CUDA_SUCCESS && fake_queue_context(*queue) != fake_current()) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    return status == CUDA_SUCCESS ? fake_capture_check_work(*queue) : status;
}

static CUresult queue_to_wait_for(CUstream stream, fake_queue_t **queue)
{
    CUresult status = fake_stream_find(stream, queue);
    return status == CUDA_SUCCESS ? fake_capture_check_wait(*queue) : status;
}

CUresult fake_stream_create(CUstream *stream, unsigned flags)
{
    if (flags != CU_STREAM_DEFAULT && flags != CU_STREAM_NON_BLOCKING) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    fake_queue_kind_t kind = flags == CU_STREAM_DEFAULT ? FAKE_BLOCKING : FAKE_NON_BLOCKING;
    fake_queue_t *queue = fake_queue_create(fake_current(), kind);
    *stream = fake_handle_open(FAKE_STREAM, queue, fake_current(), fake_queue_destroy);
    return CUDA_SUCCESS;
}

CUresult fake_stream_destroy(CUstream stream)
{
    fake_handle_close(FAKE_STREAM, stream);
    return CUDA_SUCCESS;
}

CUresult fake_stream_context(CUstream stream, CUcontext *context)
{
    fake_queue_t *queue;
    CUresult status = context ? fake_stream_find(stream, &queue) : CUDA_ERROR_INVALID_VALUE;
    if (status == CUDA_SUCCESS) {
        *context = fake_queue_context(queue);
        status =
            fake_capture_check_work(queue); /* as an H100's driver does for the legacy stream */
    }
    return status;
}

CUresult fake_stream_query(CUstream stream)
{
    fake_queue_t *queue;
    CUresult status = queue_to_wait_for(stream, &queue);
    if (status == CUDA_SUCCESS && !fake_mark_poll(fake_queue_mark(queue))) {
        return CUDA_ERROR_NOT_READY;
    }
    return status;
}

CUresult fake_stream_synchronize(CUstream stream)
{
    fake_queue_t *queue;
    CUresult status = queue_to_wait_for(stream, &queue);
    if (status == CUDA_SUCCESS) {
        fake_stats.syncs++;
        fake_mark_finish(fake_queue_mark(queue));
    }
    return status;
}

static fake_mark_t event_mark(CUevent handle)
{
    const event_t *event = fake_handle_object(FAKE_EVENT, handle);
    return fake_settings.eager_events ? (fake_mark_t){0} : event->mark;
}

static CUresult check_not_captured(CUevent handle)
{
    const event_t *event = fake_handle_object(FAKE_EVENT, handle);
    return fake_capture_check_event(event->capture);
}

CUresult fake_stream_wait(CUstream stream, CUevent event, unsigned flags)
{
    fake_queue_t *queue;
    CUresult status = flags ? CUDA_ERROR_INVALID_VALUE : fake_stream_queue(stream, &queue);
    if (status == CUDA_SUCCESS) {
        if (check_not_captured(event) != CUDA_SUCCESS) {
            fake_abort("waits for an event in a capture are not modelled");
        }
        fake_queue_add_wait(queue, event_mark(event));
    }
    return status;
}

CUresult fake_event_create(CUevent *event, unsigned flags)
{
    bool interprocess = flags & CU_EVENT_INTERPROCESS;
    unsigned known = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS;
    if ((flags & ~known) || (interprocess && !(flags & CU_EVENT_DISABLE_TIMING))) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    event_t *object = fake_new(sizeof *object);
    object->context = fake_current();
    object->interprocess = interprocess;
    *event = fake_handle_open(FAKE_EVENT, object, object->context, free);
    return CUDA_SUCCESS;
}

/* Open MPI's btl/smcuda exports events that it never opens, so this driver cannot open one. */
CUresult fake_event_export(CUipcEventHandle *handle, CUevent event)
{
    const event_t *object = fake_handle_object(FAKE_EVENT, event);
    *handle = (CUipcEventHandle){0};
    return object->interprocess ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult fake_event_destroy(CUevent event)
{
    fake_handle_close(FAKE_EVENT, event);
    return CUDA_SUCCESS;
}

CUresult fake_event_record(CUevent event, CUstream stream)
{
    event_t *object = fake_handle_object(FAKE_EVENT, event);
    if (object->context != fake_current()) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    fake_queue_t *queue;
    CUresult status = fake_stream_queue(stream, &queue);
    if (status == CUDA_SUCCESS) {
        /* A record is work of its own, so it takes part in the default stream's ordering. */
        fake_queue_add_wait(queue, (fake_mark_t){0});
        object->mark = fake_queue_mark(queue);
        object->capture = fake_capture_id(queue);
    }
    return status;
}

CUresult fake_event_query(CUevent event)
{
    CUresult status = check_not_captured(event);
    if (status == CUDA_SUCCESS && !fake_mark_poll(event_mark(event))) {
        return CUDA_ERROR_NOT_READY;
    }
    return status;
}

CUresult fake_event_synchronize(CUevent event)
{
    CUresult status = check_not_captured(event);
    if (status == CUDA_SUCCESS) {
        fake_stats.syncs++;
        fake_mark_finish(event_mark(event));
    }
    return status;
}
