/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Measures the distance between two ranks that share memory, by passing a cache line to and fro.
 */
#ifndef BENCH_PROBE_H
#define BENCH_PROBE_H

#include <stdbool.h>

/* The probe of distance.h. Its context is a world_t of two ranks. */
double probe_distance(void *context, bool sleep_first);

#endif
