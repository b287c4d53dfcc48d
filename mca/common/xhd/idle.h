/* SPDX-License-Identifier: BSD-3-Clause */
/* What a rank does between two looks at something that it waits for. */
#ifndef XHD_COMMON_IDLE_H
#define XHD_COMMON_IDLE_H

#include "ompi_config.h"

#include <sched.h>
#include <stdbool.h>

#include "opal/runtime/opal_progress.h"

/* Open MPI's progress takes longer than a cache line's trip, so short waits only spin. */
#define XHD_SPINS_PER_PROGRESS 64

/* After this many, the peer may be waiting for our core although Open MPI does not know it. */
#define XHD_SPINS_BEFORE_YIELD 2048

/* Set while a blocking call lends its thread to Open MPI's progress, and must soon have it back. */
extern _Thread_local bool xhd_is_in_blocking_call;

void xhd_progress_briefly(void);

/* `spins` starts at 0 for each wait. A wait for messages `needs_progress` at every turn. On an
 * oversubscribed node, opal_progress() yields. */
static inline void xhd_idle(unsigned *spins, bool needs_progress)
{
    if (opal_progress_yield_when_idle) {
        xhd_progress_briefly();
    } else if (++*spins % XHD_SPINS_PER_PROGRESS == 0 || needs_progress) {
        xhd_progress_briefly();
        if (*spins >= XHD_SPINS_BEFORE_YIELD && *spins % XHD_SPINS_PER_PROGRESS == 0) {
            sched_yield();
        }
    } else {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
}

#endif
