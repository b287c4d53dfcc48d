/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/view/fences.h"

/* Sets a fence, unless there is no context or it has one already. */
static bool add(xhd_fences_t *fences, void *context, void *stream, xhd_reason_t *why_not)
{
    xhd_fence_t *fence = &fences->pending[fences->count];

    if (context == NULL) {
        return true;
    }
    for (int i = 0; i < fences->count; i++) {
        if (fences->pending[i].context == context) {
            return true;
        }
    }
    if (!xhd_fence_set(fence, context, stream, why_not)) {
        xhd_fences_drop(fences);
        return false;
    }
    fences->count += fence->event != NULL;
    return true;
}

static bool add_view(xhd_fences_t *fences, const xhd_view_t *view, void *stream,
                     xhd_reason_t *why_not)
{
    for (int i = 0; i < XHD_VIEW_GPUS; i++) {
        const xhd_gpu_t *gpu = i == 0 ? view->gpu : view->other_gpus[i - 1];

        if (gpu != NULL && !add(fences, xhd_gpu_context(gpu), stream, why_not)) {
            return false;
        }
    }
    return true;
}

/* Pool, VMM and managed memory is used from any context, so a buffer's context alone does not tell
 * where the work is. A default stream that is attached means the caller's, if it has a context. */
bool xhd_fences_set(xhd_fences_t *fences, const xhd_view_t *send, const xhd_view_t *receive,
                    xhd_stream_t stream, xhd_reason_t *why_not)
{
    void *handle = stream.attached ? stream.handle : NULL, *context;

    fences->count = 0;
    if (!stream.attached && send->gpu == NULL && receive->gpu == NULL) {
        return true;
    }
    if (!xhd_stream_context(handle, &context, why_not) || !add(fences, context, handle, why_not)) {
        return false;
    }
    return (stream.attached && context != NULL) ||
           (add_view(fences, send, handle, why_not) && add_view(fences, receive, handle, why_not));
}

bool xhd_fences_poll(xhd_fences_t *fences, bool *passed, xhd_reason_t *why_not)
{
    bool sound = true;

    while (sound && fences->count > 0) {
        xhd_fence_t *fence = &fences->pending[fences->count - 1];

        sound = xhd_fence_poll(fence, why_not);
        if (fence->event != NULL) {
            break;
        }
        fences->count--;
    }
    if (!sound) {
        xhd_fences_drop(fences);
    }
    *passed = fences->count == 0;
    return sound;
}

void xhd_fences_drop(xhd_fences_t *fences)
{
    while (fences->count > 0) {
        xhd_fence_drop(&fences->pending[--fences->count]);
    }
}
