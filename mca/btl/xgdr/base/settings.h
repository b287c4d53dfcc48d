/* SPDX-License-Identifier: BSD-3-Clause */
/* The values of the MCA parameters, whose help texts are in btl_xgdr_params.c, and the counters. */
#ifndef XGDR_SETTINGS_H
#define XGDR_SETTINGS_H

#include <stdint.h>

#include "mca/btl/xgdr/base/windows.h"

#define XGDR_AUTO (-1)
#define XGDR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define XGDR_MAX(a, b) ((a) > (b) ? (a) : (b))

enum {
    XGDR_BY_GET,
    XGDR_BY_PUT,
    XGDR_BY_COPY
};

typedef enum {
    XGDR_STAGING,
    XGDR_DMA_BUF,
    XGDR_PEERMEM
} xgdr_method_t;

typedef struct {
    const char *devices;
    int64_t report, max_rails, gid_index, mtu, service_level, traffic_class, exclusivity;
    int64_t pkey, global_route;
    int64_t rendezvous, eager_limit, max_send_size, gpudirect, cache_size;
    int64_t timeout, retries, keepalive, connect_timeout;
} xgdr_settings_t;

extern xgdr_settings_t xgdr_settings;

/* Of a pinned chunk that stages memory which cannot be registered. */
static inline int64_t xgdr_stage_bytes(void)
{
    return XGDR_SENDS_PER_STAGE * xgdr_settings.max_send_size;
}

#define XGDR_COUNTERS(X)    \
    X(connections)          \
    X(work_requests)        \
    X(signalled)            \
    X(sends)                \
    X(inlined)              \
    X(writes)               \
    X(reads)                \
    X(atomics)              \
    X(credit_messages)      \
    X(probes)               \
    X(waits)                \
    X(round_trips)          \
    X(copies)               \
    X(copied_bytes)         \
    X(staged_bytes)         \
    X(direct_bytes)         \
    X(flushes)              \
    X(registrations)        \
    X(device_registrations) \
    X(evictions)            \
    X(allocations)          \
    X(on_the_spot)

#define XGDR_COUNTER_MEMBER(name) uint64_t name;

typedef struct {
    XGDR_COUNTERS(XGDR_COUNTER_MEMBER)
} xgdr_counters_t;

/* Under the transport's lock. */
extern xgdr_counters_t xgdr_count;

static inline void xgdr_count_copy(uint64_t bytes)
{
    xgdr_count.copies++;
    xgdr_count.copied_bytes += bytes;
}

#endif
