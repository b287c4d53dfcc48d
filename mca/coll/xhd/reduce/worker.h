/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Copies and reduces in the place that a call has chosen, so that the node stage and the links are
 * written once for host and device. On the host, work is done on return and every mark is reached.
 */
#ifndef XHD_REDUCE_WORKER_H
#define XHD_REDUCE_WORKER_H

#include "mca/coll/xhd/reduce/device.h"
#include "mca/coll/xhd/reduce/reducer.h"

typedef struct {
    const xhd_reducer_t *reducer;
    xhd_queue_t *queue; /* NULL on the host */
    bool streaming;     /* the result is too long to stay in the cache */
} xhd_worker_t;

/* `final` says that xhd will not read the target again. */
static inline void xhd_worker_copy(const xhd_worker_t *worker, char *to, const char *from,
                                   size_t bytes, bool final)
{
    if (worker->queue != NULL) {
        xhd_queue_copy(worker->queue, to, from, bytes);
        return;
    }
    worker->reducer->host->copy(to, from, bytes, final && worker->streaming);
    if (final && worker->streaming) {
        xhd_end_streaming();
    }
}

/* The same on the host, as xhd_host_kernels_t's take. */
static inline void xhd_worker_take(const xhd_worker_t *worker, char *to, const char *from,
                                   size_t bytes, bool final)
{
    worker->reducer->host->take(to, from, bytes, final && worker->streaming);
    if (final && worker->streaming) {
        xhd_end_streaming();
    }
}

static inline void xhd_worker_reduce(const xhd_worker_t *worker, const xhd_reduction_t *job,
                                     bool final)
{
    if (worker->queue != NULL) {
        xhd_reduce_on_device(worker->reducer->device_kernel, job, worker->queue);
    } else {
        xhd_reduce_on_host(worker->reducer, job, final && worker->streaming);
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
