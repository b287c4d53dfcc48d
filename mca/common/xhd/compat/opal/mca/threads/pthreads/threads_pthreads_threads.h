/* SPDX-License-Identifier: BSD-3-Clause */
/* Open MPI 5's installed opal/mca/threads/threads.h includes a header of this name, which is not
 * installed. */
#ifndef XHD_COMPAT_THREADS_THREADS_H
#define XHD_COMPAT_THREADS_THREADS_H

#include <pthread.h>
#include <sched.h>

static inline void opal_thread_yield(void)
{
    sched_yield();
}

#endif
