/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/view/fences.h"

static bool add(xhd_fences_t *fences, void *context, void *stream, xhd_reason_t *why_not)
{
    xhd_fence_t *fence = &fences->pending[fences->count];

    if (!xhd_fence_set(fence, context, stream, why_not)) {
        xhd_fences_drop(fences);
        return false;
    }
    fences->count += fence->event != NULL;
    return true;
}

bool xhd_fences_set(xhd_fences_t *fences, const xhd_view_t *send, const xhd_view_t *receive,
                    xhd_stream_t stream, xhd_reason_t *why_not)
{
    void *handle = stream.attached ? stream.handle : NULL;
    void *context = stream.attached ? xhd_stream_context(handle) : NULL;

    fences->count = 0;
    if (context != NULL) {
        return add(fences, context, handle, why_not);
    }
    return (send->gpu == NULL || add(fences, xhd_gpu_context(send->gpu), handle, why_not)) &&
           (receive->gpu == NULL || receive->gpu == send->gpu ||
            add(fences, xhd_gpu_context(receive->gpu), handle, why_not));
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
