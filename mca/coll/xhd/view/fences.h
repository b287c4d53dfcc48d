/* SPDX-License-Identifier: BSD-3-Clause */
/* The program's earlier work on GPUs, which a call waits for before it touches its buffers. */
#ifndef XHD_VIEW_FENCES_H
#define XHD_VIEW_FENCES_H

#include "mca/coll/xhd/view/view.h"

/* The stream that is attached to a communicator, if any. */
typedef struct {
    bool attached;
    void *handle;
} xhd_stream_t;

/* Fences that are all zeroes have passed. */
typedef struct {
    int count;
    xhd_fence_t pending[2 * XHD_VIEW_GPUS + 1]; /* the buffers' contexts and the caller's */
} xhd_fences_t;

/* Notes the work to wait for, in the program's thread at each start. After a failure the fences
 * have passed. */
bool xhd_fences_set(xhd_fences_t *fences, const xhd_view_t *send, const xhd_view_t *receive,
                    xhd_stream_t stream, xhd_reason_t *why_not);

/* Sets *passed to whether that work has finished. A CUDA error drops the fences. */
bool xhd_fences_poll(xhd_fences_t *fences, bool *passed, xhd_reason_t *why_not);

/* For a call that will not wait any longer. */
void xhd_fences_drop(xhd_fences_t *fences);

#endif
