/* SPDX-License-Identifier: BSD-3-Clause
 *
 * How the ranks of xhd-bench wait for each other and pool their figures. No collective of MPI is
 * used, so a broken one cannot hide a failure, and a library's statistics show the measured calls
 * alone. Every rank must make each of these calls.
 */
#ifndef BENCH_WORLD_H
#define BENCH_WORLD_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    LINE_PAIR_BYTES = 128, /* processors fetch cache lines in pairs */
    SHARED_ALIGNMENT = 4096
};

typedef struct {
    alignas(LINE_PAIR_BYTES) atomic_long value;
} counter_t;

typedef struct {
    counter_t arrivals; /* at all barriers so far */
    counter_t passes;   /* of the cache line that distance.c times */
} shared_t;

typedef struct {
    int rank, ranks;
    shared_t *shared; /* NULL unless all ranks could map it */
    bool crowded;     /* there are more ranks than cores that they may use */
    long barriers;
} world_t;

typedef struct {
    double sum, least, most;
} summary_t;

world_t world_join(void);
void world_leave(world_t *world);

/* Zeroed memory that all ranks have mapped, or NULL on all of them. */
void *world_share(const world_t *world, size_t bytes);
void world_unshare(void *memory);

/* In seconds. MPI_Wtime would not do, as its cost differs from one library to another. */
double world_time(void);

/* In one node this is a counter in shared memory, so its cost and the order in which the ranks
 * leave it are the same under every MPI library. Between nodes it sends empty messages. */
void world_barrier(world_t *world);

/* Gives every rank the sum, least and most of the values that the ranks pass. */
summary_t world_summarize(const world_t *world, double own);

/* Gives every rank the value that rank 0 passes. */
double world_decide(const world_t *world, double value);

#endif
