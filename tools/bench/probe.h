/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Measures the distance between two ranks that share memory, by passing a cache line to and fro.
 */
#ifndef BENCH_PROBE_H
#define BENCH_PROBE_H

#include <stdbool.h>

#include "world.h"

typedef struct {
    world_t *world;     /* of two ranks */
    double wall, spent; /* the time, and this thread's processor time, as the last probe ended */
    int sleeps;         /* in a row */
} probe_t;

/* The probe of distance.h. Its context is a probe_t. */
double probe_distance(void *context, bool sleep_first);

#endif
