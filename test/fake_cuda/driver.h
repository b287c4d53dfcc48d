/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What the files of the stand-in CUDA driver share. Everything here runs under one lock, which
 * entry.c takes. The driver has no thread of its own: queued work runs inside later calls.
 *
 * An error that a real driver reports is returned. Misuse that it leaves undefined aborts.
 */
#ifndef FAKE_CUDA_DRIVER_H
#define FAKE_CUDA_DRIVER_H

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "counters.h"

#define ENTRY(name, version, suffix, needs, error, body, parameters, arguments) \
    CUresult fake_##body parameters;
#define OTHER_ABI(name, version, suffix)
#include "entry_points.def"

enum {
    FAKE_DRIVER_VERSION = 13000,
    FAKE_MAX_DEVICES = 16,
    FAKE_MAX_CREATED = 64, /* contexts */
    FAKE_MAX_PITCH = INT32_MAX,
    /* Huge as a float and as an integer, so that it spoils any sum. */
    FAKE_POISON = 0x7b,
};

/* entry.c */

/* For callers that do not come through the driver API. */
void fake_lock(const char *name);
void fake_unlock(void);
/* The driver call in progress. */
const char *fake_call_name(void);
/* The table's own spelling of a modelled function or verb, matched in any case, or NULL. */
const char *fake_known_function(const char *name);

/* control.c */

/* What makes a NIC's writes visible to the GPU. */
typedef enum {
    FAKE_FLUSH_NEEDLESS,
    FAKE_FLUSH_BY_DRIVER,
    FAKE_FLUSH_BY_READ
} fake_flush_t;

/* How soon this process's non-blocking streams run their work, compared with other ranks'. */
typedef enum {
    FAKE_PACE_USUAL,
    FAKE_PACE_FIRST,
    FAKE_PACE_LATE,
    FAKE_PACE_SHUFFLED
} fake_pace_t;

typedef struct {
    unsigned devices;
    unsigned refused_peers[FAKE_MAX_DEVICES]; /* for each slot, a bit mask of slots */
    bool adjacent, corrupt_launch, corrupt_ipc, corrupt_rdma, corrupt_peer_loads;
    bool eager_events, bursts, mps, stats, strict_pitch;
    bool dma_buf, peermem;
    fake_flush_t flush;
    fake_pace_t pace;
} fake_settings_t;

extern fake_settings_t fake_settings;
extern fake_stats_t fake_stats;

void fake_settings_read(void);
/* Counts one call, and says whether FAKE_CUDA_FAIL wants it to fail. */
bool fake_fault_due(const char *function);
void fake_stats_print(void);
/* The next seeded number in [0, limit). */
unsigned fake_random(unsigned limit);
_Noreturn void fake_abort(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Zeroed memory for the driver's own records; never NULL. */
void *fake_new(size_t bytes);

/* device.c */

bool fake_initialized(void);
bool fake_device_valid(CUdevice device);
/* The ordinal of a GPU, or CU_DEVICE_INVALID if it is hidden or on another host. */
CUdevice fake_device_by_uuid(const CUuuid *uuid);
/* Success if a device can map the memory of a GPU, which may be hidden. */
CUresult fake_device_reaches(CUdevice device, const CUuuid *peer);
/* Takes bytes from a device's capacity, if it has them. */
bool fake_device_charge(CUdevice device, size_t bytes);
void fake_device_refund(CUdevice device, size_t bytes);

/* context.c */

typedef struct fake_queue fake_queue_t;

struct CUctx_st {
    CUdevice device;
    bool active;
    unsigned retains;     /* primary contexts only */
    unsigned incarnation; /* tells a created context from earlier ones at its address */
    size_t activation;    /* nonzero, and new whenever any context comes to life */
    fake_queue_t *legacy;
};

/* Success if the calling thread has a live context. */
CUresult fake_context_check(void);
/* The calling thread's context, which fake_context_check has accepted. */
CUcontext fake_current(void);

/* handle.c: a handle is a number that is never given out twice, so a dead one is always caught. */

typedef enum {
    FAKE_STREAM,
    FAKE_EVENT,
    FAKE_MODULE,
    FAKE_FUNCTION,
    FAKE_PHYSICAL,
    FAKE_GRAPH,
} fake_handle_kind_t;

/* `destroy` gets the object when the handle is closed or its owner (which may be NULL) ends. */
void *fake_handle_open(fake_handle_kind_t kind, void *object, const void *owner,
                       void (*destroy)(void *));
void *fake_handle_object(fake_handle_kind_t kind, const void *handle);
void fake_handle_close(fake_handle_kind_t kind, const void *handle);
void fake_handles_close_owned(const void *owner);

/* arena.c: device addresses, which the CPU cannot touch, and the second mapping behind them. */

size_t fake_page_size(void);
/* The lowest free address, or 0. */
CUdeviceptr fake_arena_take(size_t bytes, size_t alignment);
void fake_arena_give(CUdeviceptr address);
bool fake_arena_holds(CUdeviceptr address);
char *fake_arena_shadow(CUdeviceptr address);
/* Puts the start of a file, or poisoned memory if fd is -1, at a place in either mapping. */
void fake_arena_map(char *place, size_t bytes, int fd);
void fake_arena_unmap(char *place, size_t bytes);
/* Read-only zeroes, at the same offset from a page as the address, for any length. */
char *fake_arena_zeroes(CUdeviceptr address);
/* An unnamed file of this size, which vanishes with its last user. */
int fake_memory_file(size_t bytes);

static inline void *fake_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

/* region.c: every piece of memory that the driver knows. */

typedef enum {
    FAKE_DEVICE = 1 << 0,
    FAKE_POOL = 1 << 1,
    FAKE_VMM = 1 << 2,
    FAKE_IMPORTED = 1 << 3,
    FAKE_MANAGED = 1 << 4,
    FAKE_PINNED = 1 << 5,
    FAKE_REGISTERED = 1 << 6,
} fake_memory_kind_t;

enum {
    FAKE_HOST_KINDS = FAKE_PINNED | FAKE_REGISTERED
};

typedef struct fake_region {
    LIST_ENTRY(fake_region) link;
    fake_memory_kind_t kind;
    CUdeviceptr base;
    size_t bytes;
    char *data; /* where the CPU finds the bytes */
    unsigned long long buffer_id;
    CUcontext context; /* NULL for pool and VMM memory */
    CUdevice device;
    unsigned readers, writers;      /* bit masks of devices with access from any context */
    struct fake_share *share;       /* ipc.c's, once exported or imported */
    struct fake_physical *physical; /* vmm.c's */
    bool created_for_rdma, sync_memops;
    void (*release)(struct fake_region *);
} fake_region_t;

/* Checked addresses that queued work will use. Pageable memory has buffer id 0. */
typedef struct {
    CUdeviceptr address;
    size_t bytes;
    unsigned long long buffer_id;
    bool on_device;
    bool imported;
    bool misread; /* the work gets other bytes than these */
} fake_range_t;

/* `release` undoes the caller's set-up when the region is removed; it may be NULL. */
fake_region_t *fake_region_add(fake_memory_kind_t kind, CUdeviceptr base, size_t bytes,
                               CUdevice device, void (*release)(fake_region_t *));
void fake_region_remove(fake_region_t *region);
void fake_regions_remove_owned(CUcontext context);
/* A region that overlaps the given bytes, or NULL. */
fake_region_t *fake_region_find(CUdeviceptr address, size_t bytes);
/* The region that starts here and is of one of these kinds, or NULL. */
fake_region_t *fake_region_at(CUdeviceptr base, unsigned kinds);
/* For copies: fails if the bytes run out of their allocation. */
CUresult fake_range_for_copy(fake_range_t *range, CUdeviceptr address, size_t bytes, bool write);
/* For kernels: aborts unless the current context can reach every byte, and counts the traffic. */
fake_range_t fake_range_for_kernel(CUdeviceptr address, size_t bytes, bool write);
/* The bytes, when the work runs; aborts if they were freed meanwhile. */
char *fake_range_data(const fake_range_t *range);

/* vmm.c */

/* The reserved addresses that hold a mapping of VMM memory. */
void fake_vmm_reservation(const fake_region_t *region, CUdeviceptr *base, size_t *bytes);

/* gpudirect.c */

bool fake_rdma_capable(const fake_region_t *region);
/* Leaves the NICs that have pinned this region with bytes that nobody else sees. */
void fake_pins_detach(const fake_region_t *region);

/* ipc.c */

/* Moves an allocation to the pages that an export needs, unless it is there. */
void fake_ipc_prepare(fake_region_t *region);
/* Aborts if another process has this allocation open. */
void fake_ipc_check_unused(const fake_region_t *region);
/* Ends an allocation's export, if it has one. */
void fake_ipc_revoke(fake_region_t *region);
/* Aborts if the exporter of this imported region has lost its context. */
void fake_ipc_check_alive(const fake_region_t *region);

/* queue.c: the order and the time at which work runs. */

typedef enum {
    FAKE_LEGACY,
    FAKE_BLOCKING,
    FAKE_NON_BLOCKING
} fake_queue_kind_t;

/* All that one queue held at some moment. A zeroed mark is always reached. */
typedef struct {
    uint64_t queue, ticket;
} fake_mark_t;

fake_queue_t *fake_queue_create(CUcontext context, fake_queue_kind_t kind);
/* The queue lives on until its work has run. */
void fake_queue_destroy(void *queue);
CUcontext fake_queue_context(const fake_queue_t *queue);
fake_queue_kind_t fake_queue_kind(const fake_queue_t *queue);
/* Queues a call of `run`, and returns its zeroed argument for the caller to fill. */
void *fake_queue_add(fake_queue_t *queue, void (*run)(void *), size_t argument_bytes);
/* Queues a step that does nothing but keep its place in the order, after `awaited`. */
void fake_queue_add_wait(fake_queue_t *queue, fake_mark_t awaited);
fake_mark_t fake_queue_mark(const fake_queue_t *queue);
/* Lets a little time pass, and says whether the mark has been reached. */
bool fake_mark_poll(fake_mark_t mark);
/* Runs what the mark depends on, and nothing else. */
void fake_mark_finish(fake_mark_t mark);
/* Runs all the work of a context, or of every context if it is NULL. */
void fake_queues_finish(CUcontext context);
/* Runs the work that FAKE_CUDA_ORDER wants done before the call that submitted it returns. */
void fake_queues_hurry(void);

/* stream.c */

CUresult fake_stream_find(CUstream stream, fake_queue_t **queue);
/* The queue on which to submit work; the stream must belong to the current context. */
CUresult fake_stream_queue(CUstream stream, fake_queue_t **queue);

/* capture.c: a check that fails has invalidated the capture that is in the way. */

/* Nonzero while a queue is being captured, and different for each capture. */
uint64_t fake_capture_id(const fake_queue_t *queue);
void fake_capture_forget(const fake_queue_t *queue);
/* Whether this thread may call a function now, whatever its arguments. */
CUresult fake_capture_check_call(const char *function);
/* Whether work may be submitted to a queue. */
CUresult fake_capture_check_work(const fake_queue_t *queue);
/* Whether the host may query a queue or wait for it. */
CUresult fake_capture_check_wait(const fake_queue_t *queue);
/* Whether the host may query or wait for an event whose queue had this id at the last record. */
CUresult fake_capture_check_event(uint64_t id);

#endif
