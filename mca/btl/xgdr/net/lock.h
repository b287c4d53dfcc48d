/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One lock guards all of xgdr, at any thread level since the watchers take it too. Whatever is
 * declared in net/ is called with it held, unless it says otherwise. Callbacks into other
 * components may come back in, so they are put off until it is free.
 */
#ifndef XGDR_NET_LOCK_H
#define XGDR_NET_LOCK_H

#include "mca/btl/xgdr/net/memory.h"

#include <pthread.h>

/* Something to do once the lock is free. */
typedef struct xgdr_task {
    xgdr_item_t item;
    void (*run)(struct xgdr_task *task);
} xgdr_task_t;

extern pthread_mutex_t xgdr_mutex;

/* For xgdr_progress() to run. */
extern xgdr_fifo_t xgdr_tasks;

static inline void xgdr_lock(void)
{
    pthread_mutex_lock(&xgdr_mutex);
}

static inline bool xgdr_try_lock(void)
{
    return pthread_mutex_trylock(&xgdr_mutex) == 0;
}

static inline void xgdr_unlock(void)
{
    pthread_mutex_unlock(&xgdr_mutex);
}

static inline void xgdr_defer(xgdr_task_t *task, void (*run)(xgdr_task_t *task))
{
    task->run = run;
    xgdr_fifo_push(&xgdr_tasks, task);
}

#endif
