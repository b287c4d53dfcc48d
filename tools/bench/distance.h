/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Holds two ranks at one distance from each other. A hypervisor moves virtual cores between real
 * ones that share a cache (near) and ones that do not (far), and a collective's time changes with
 * that severalfold. The cores move mostly while they sleep, so the ranks sleep until they find
 * themselves at the wanted distance. Nothing here uses MPI or a clock: the caller's probe does.
 */
#ifndef BENCH_DISTANCE_H
#define BENCH_DISTANCE_H

#include <stdbool.h>

typedef enum {
    DISTANCE_ANY,
    DISTANCE_NEAR,
    DISTANCE_FAR,
    DISTANCE_MEASURED /* whichever it is */
} distance_t;

/* Indexed by distance, and ended by NULL. */
extern const char *const distance_names[];

typedef enum {
    DISTANCE_HELD,
    DISTANCE_ONLY_ONE, /* the cores never moved */
    DISTANCE_BUSY,     /* other work kept taking the cores */
    DISTANCE_UNSTEADY, /* the cores did not come to the wanted distance, or did not stay there */
} distance_status_t;

typedef struct {
    /* The nanoseconds that a cache line takes from one rank to the other, after a short sleep if
     * `sleep_first`; or 0 if other work got in the way, during this probe or, without a sleep,
     * since the last one. Both ranks get the same answer. */
    double (*probe)(void *context, bool sleep_first);
    void *context;
    double near, far; /* set by distance_find, in nanoseconds; equal if there is only one */
} distances_t;

distance_status_t distance_find(distances_t *distances);

/* Runs `work` at the wanted distance, and again if the distance was another one afterwards, or
 * other work got in the way. */
distance_status_t distance_hold(const distances_t *distances, distance_t wanted,
                                void (*work)(void *context), void *context);

/* Runs `work` where the cores are, and again if they moved meanwhile or other work got in the way.
 * It sets `nanoseconds` to their distance, and needs no distance_find. */
distance_status_t distance_measure(const distances_t *distances, void (*work)(void *context),
                                   void *context, double *nanoseconds);

#endif
