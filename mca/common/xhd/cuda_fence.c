/* SPDX-License-Identifier: BSD-3-Clause */
/* Fences: how a call waits for the work that the program had enqueued before it. */
#include "mca/common/xhd/cuda_context.h"

static bool means_no_context(CUresult result)
{
    return result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED ||
           result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static bool is_legacy(CUstream stream)
{
    return stream == NULL || stream == CU_STREAM_LEGACY;
}

/* Asking the legacy default stream for its context would spoil the capture of a blocking stream. */
bool xhd_stream_context(void *stream, void **context, xhd_reason_t *why_not)
{
    CUcontext found = NULL;
    unsigned version;
    CUresult result = CUDA_ERROR_NOT_INITIALIZED;

    if (xhd_cu.loaded && is_legacy(stream)) {
        found = xhd_gpu_current_context();
        /* The question fails unless the context is alive. */
        result = found != NULL ? xhd_cu.CtxGetApiVersion(found, &version) : CUDA_SUCCESS;
    } else if (xhd_cu.loaded) {
        result = xhd_cu.StreamGetCtx(stream, &found);
    }
    *context = result == CUDA_SUCCESS ? found : NULL;
    return means_no_context(result) ||
           xhd_cuda_succeeded(result, is_legacy(stream) ? "cuCtxGetApiVersion" : "cuStreamGetCtx",
                              why_not);
}

static bool record(xhd_fence_t *fence, CUstream stream, xhd_reason_t *why_not)
{
    CUevent event;

    if (!XHD_CU(why_not, EventCreate, &event, CU_EVENT_DISABLE_TIMING)) {
        return false;
    }
    if (!XHD_CU(why_not, EventRecord, event, stream)) {
        xhd_cu.EventDestroy(event);
        return false;
    }
    fence->event = event;
    return true;
}

/* Any other question would spoil the capture. The legacy default stream cannot be used while a
 * blocking stream is captured. */
static bool is_running(CUstream stream, xhd_reason_t *why_not)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = xhd_cu.StreamIsCapturing(stream, &capture);

    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || capture != CU_STREAM_CAPTURE_STATUS_NONE) {
        xhd_explain(why_not, "its stream is being captured, and a graph cannot hold an MPI call; "
                             "end the capture first");
        return false;
    }
    return xhd_cuda_succeeded(result, "cuStreamIsCapturing", why_not);
}

/* An idle stream is only asked, since an event might take a turn on the GPU. The legacy default
 * stream always gets an event: a query covers that stream's own work alone, and only work that is
 * put into it waits for the blocking streams. */
bool xhd_fence_set(xhd_fence_t *fence, void *context, void *stream, xhd_reason_t *why_not)
{
    *fence = (xhd_fence_t){.context = context};
    if (!xhd_cuda_enter_context(context, why_not)) {
        return false;
    }
    if (!is_running(stream, why_not)) {
        xhd_cuda_leave();
        return false;
    }
    const CUresult result = is_legacy(stream) ? CUDA_ERROR_NOT_READY : xhd_cu.StreamQuery(stream);
    const bool set = result == CUDA_ERROR_NOT_READY
                         ? record(fence, stream, why_not)
                         : xhd_cuda_succeeded(result, "cuStreamQuery", why_not);

    xhd_cuda_leave();
    return set;
}

bool xhd_fence_poll(xhd_fence_t *fence, xhd_reason_t *why_not)
{
    CUresult result = xhd_cuda_push(fence->context);
    const char *function = "cuCtxPushCurrent";

    if (result == CUDA_SUCCESS) {
        function = "cuEventQuery";
        result = xhd_cu.EventQuery(fence->event);
        xhd_cuda_leave();
    }
    if (result == CUDA_ERROR_NOT_READY) {
        return true;
    }
    xhd_fence_drop(fence);
    return xhd_cuda_succeeded(result, function, why_not);
}

void xhd_fence_drop(xhd_fence_t *fence)
{
    if (xhd_cuda_push(fence->context) == CUDA_SUCCESS) {
        xhd_cu.EventDestroy(fence->event);
        xhd_cuda_leave();
    }
    fence->event = NULL;
}
