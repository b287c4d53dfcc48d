/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the BTL and the chunk queues share: the rails, and the loop that polls them.
 *
 * One lock guards all of xgdr, at any thread level since the watchers take it too. Whatever is
 * declared in net/ is called with it held, unless it says otherwise. Callbacks into other
 * components may come back in, so they are put off until it is free.
 */
#ifndef XGDR_NET_TRANSPORT_H
#define XGDR_NET_TRANSPORT_H

#include "mca/btl/xgdr/net/endpoint.h"

typedef struct {
    pthread_mutex_t lock;
    int rank;
    xgdr_fifo_t rails; /* those that run */
    xgdr_fifo_t tasks; /* for xgdr_progress() to run without the lock */

    /* Set by the two faces, and called under the lock. */
    void (*handlers[XGDR_KINDS])(xgdr_arrival_t *arrival);
    void (*on_pml_failure)(xgdr_endpoint_t *endpoint);
} xgdr_transport_t;

extern xgdr_transport_t xgdr_transport;

static inline void xgdr_lock(void)
{
    pthread_mutex_lock(&xgdr_transport.lock);
}

static inline void xgdr_unlock(void)
{
    pthread_mutex_unlock(&xgdr_transport.lock);
}

static inline void xgdr_defer(xgdr_task_t *task, void (*run)(xgdr_task_t *task))
{
    task->run = run;
    xgdr_fifo_push(&xgdr_transport.tasks, task);
}

typedef struct {
    xgdr_port_list_t list;
    xgdr_rail_t *rails[XGDR_MAX_RAILS];
} xgdr_rail_set_t;

/* The `most` rails nearest to the GPU with this PCI bus id, or to this process's cores if it is
 * NULL. Starts them at first use, and has opal_progress() poll them from then on. */
bool xgdr_choose_rails(const char *gpu, int most, xgdr_rail_set_t *chosen, xhd_reason_t *why_not);

/* ---- Without the lock ---- */

int xgdr_progress(void);

/* Whether anybody has asked for rails. */
bool xgdr_transport_was_used(void);

/* The two steps of stopping. The first waits until other jobs have what was sent to them.
 * Between them, the faces free their memory. */
void xgdr_transport_halt(void);
void xgdr_transport_free(void);

#endif
