/* SPDX-License-Identifier: BSD-3-Clause */
/* Locks that cost nothing while only one thread can be in xhd. */
#ifndef XHD_COMMON_LOCK_H
#define XHD_COMMON_LOCK_H

#include "ompi_config.h"

#include <pthread.h>
#include <stdatomic.h>

#include "opal/class/opal_object.h"

/* The pending calls that were handed over to the progress thread. It changes only while its thread
 * holds none of these locks, and falls to 0 only between two steps of the progress thread. */
extern __attribute__((visibility("hidden"))) atomic_int xhd_background_calls;

static inline bool xhd_has_background_calls(void)
{
    return atomic_load_explicit(&xhd_background_calls, memory_order_relaxed) > 0;
}

static inline bool xhd_has_threads(void)
{
    return OPAL_UNLIKELY(opal_using_threads() || xhd_has_background_calls());
}

static inline void xhd_lock(pthread_mutex_t *lock)
{
    if (xhd_has_threads()) {
        pthread_mutex_lock(lock);
    }
}

static inline void xhd_unlock(pthread_mutex_t *lock)
{
    if (xhd_has_threads()) {
        pthread_mutex_unlock(lock);
    }
}

#endif
