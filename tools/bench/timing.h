/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Times one call by the method of the OSU micro-benchmarks, and checks it. All of this is
 * collective.
 */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "call.h"
#include "floor.h"
#include "options.h"
#include "world.h"

typedef struct {
    const options_t *options;
    world_t *world;
    call_t *call;
    floor_t *floor; /* runs in the place of MPI, unless it is NULL */
    gap_t gap;      /* timing_measure sets a length of 0 to twice the call's time */

    /* Set by timing_measure. */
    long calls;
    summary_t microseconds; /* of the ranks' means */

    /* Also set if there is a gap. */
    summary_t total_microseconds; /* from the start to the end of the wait */
    summary_t gap_microseconds;   /* without what the pending call took from the gap */
    bool wrong_alone;             /* this rank's result of the calls without a gap */
} timing_t;

/* The context is a timing_t. */
void timing_measure(void *context);

/* Checks what the timed calls left, unless they fed on their own output, and then one more call
 * on fresh input, which exposes stale data. All ranks return the same. */
bool timing_results_are_right(const timing_t *timing);

#endif
