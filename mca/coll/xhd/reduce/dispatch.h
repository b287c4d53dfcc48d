/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Copies and reduces where the reducer is, so that tasks are written once for host and device. On
 * the host, work is done on return and every mark is reached.
 */
#ifndef XHD_REDUCE_DISPATCH_H
#define XHD_REDUCE_DISPATCH_H

#include "mca/coll/xhd/reduce/device.h"
#include "mca/coll/xhd/reduce/reducer.h"

/* `final` says that xhd will not read the target again. */
static inline void xhd_reducer_copy(const xhd_reducer_t *reducer, char *to, const char *from,
                                    size_t bytes, bool final)
{
    if (reducer->queue != NULL) {
        xhd_queue_copy(reducer->queue, to, from, bytes);
        return;
    }
    reducer->host->copy(to, from, bytes, final && reducer->streaming);
    if (final && reducer->streaming) {
        xhd_end_streaming();
    }
}

/* The same on the host, as xhd_host_kernels_t's take. */
static inline void xhd_reducer_take(const xhd_reducer_t *reducer, char *to, const char *from,
                                    size_t bytes, bool final)
{
    reducer->host->take(to, from, bytes, final && reducer->streaming);
    if (final && reducer->streaming) {
        xhd_end_streaming();
    }
}

static inline void xhd_reducer_reduce(const xhd_reducer_t *reducer, const xhd_reduction_t *job,
                                      bool final)
{
    if (reducer->queue != NULL) {
        xhd_reduce_on_device(reducer->device_kernel, job, reducer->queue);
    } else {
        xhd_reduce_on_host(reducer, job, final && reducer->streaming);
    }
}

/* Marks and waits that take NULL for the host. */
static inline xhd_mark_t xhd_mark(xhd_queue_t *queue)
{
    return queue != NULL ? xhd_queue_mark(queue) : 0;
}

static inline bool xhd_reached(xhd_queue_t *queue, xhd_mark_t mark)
{
    return queue == NULL || xhd_queue_reached(queue, mark);
}

#endif
