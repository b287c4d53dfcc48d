/* SPDX-License-Identifier: BSD-3-Clause */
/* Locks for what only the program's threads touch, which need none below MPI_THREAD_MULTIPLE. */
#ifndef XHD_COMMON_LOCK_H
#define XHD_COMMON_LOCK_H

#include "ompi_config.h"

#include <pthread.h>

#include "opal/class/opal_object.h"

static inline void xhd_lock(pthread_mutex_t *lock)
{
    if (opal_using_threads()) {
        pthread_mutex_lock(lock);
    }
}

static inline void xhd_unlock(pthread_mutex_t *lock)
{
    if (opal_using_threads()) {
        pthread_mutex_unlock(lock);
    }
}

#endif
