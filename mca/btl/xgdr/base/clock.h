/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef XGDR_CLOCK_H
#define XGDR_CLOCK_H

#include <stdint.h>
#include <time.h>

/* Milliseconds on a clock that is never set, and is cheap to read. */
static inline int64_t xgdr_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#endif
