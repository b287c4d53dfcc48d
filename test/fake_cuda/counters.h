/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What the stand-in driver counts in each process. Work counts when it is submitted.
 */
#ifndef FAKE_CUDA_COUNTERS_H
#define FAKE_CUDA_COUNTERS_H

#include <stddef.h>

typedef struct {
    size_t calls; /* of any function but the queries of streams and events, which a caller polls */
    size_t inits, contexts, launches, copies, fills, syncs;
    /* Copies count here, and so do a kernel's loads from host memory and its stores there. */
    size_t bytes_h2d, bytes_d2h;
    size_t bytes_d2d; /* by copies alone */
    /* By copies and kernels, out of and into memory that another process exported. */
    size_t bytes_from_peers, bytes_to_peers;
    /* Of modules and of kernels. Under lazy loading, each may wait for all work in the context. */
    size_t loads;
    size_t peak_device_bytes, ipc_opens, flushes, unsynced_pins;
} fake_stats_t;

/* For test programs: the counts so far. It works before cuInit. */
__attribute__((visibility("default"))) fake_stats_t fake_counters(void);

#endif
