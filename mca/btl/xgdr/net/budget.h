/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How many bytes a registration cache may hold.
 *
 * A cache that drops its oldest entry never has a hit once the buffers that a program uses in turn
 * exceed its size. So the budget notices when a dropped buffer comes back, and then rises by as
 * much as would have kept it. Buffers that never come back stay within btl_xgdr_cache_size.
 */
#ifndef XGDR_NET_BUDGET_H
#define XGDR_NET_BUDGET_H

#include <stdint.h>

/* A buffer that is used more rarely than this can afford to be registered again. */
#define XGDR_LONGEST_IDLE_MS 10000

#define XGDR_BUDGET_SAMPLES 24

/* All zeroes is a new one. */
typedef struct {
    uint64_t surplus; /* above btl_xgdr_cache_size */
    uint64_t drops, dropped_bytes;

    /* Sample k is replaced at every 2^(k+1)-th drop, so some sample outlasts a cycle of any length.
     */
    struct xgdr_dropped {
        uint64_t name, dropped_before; /* a name of 0 is none */
        int64_t last_use;
    } samples[XGDR_BUDGET_SAMPLES];
} xgdr_budget_t;

/* A size of 0 never rises, since it promises that rights end with the transfer. */
static inline uint64_t xgdr_budget_limit(const xgdr_budget_t *budget, uint64_t cache_size)
{
    return cache_size > 0 ? cache_size + budget->surplus : 0;
}

/* The cache has dropped an entry, to stay within the limit or because the entry was idle for too
 * long. `name` is the same whenever that buffer is registered. Times are in milliseconds. */
void xgdr_budget_note_drop(xgdr_budget_t *budget, uint64_t name, uint64_t bytes, int64_t last_use,
                           int64_t now);

/* The cache has had to register a buffer. */
void xgdr_budget_note_miss(xgdr_budget_t *budget, uint64_t name, int64_t now);

#endif
