/* SPDX-License-Identifier: BSD-3-Clause */
/* Arenas: a bounded set of device buffers, and this process's CUDA IPC mappings of its peers'. */
#include "mca/common/xhd/cuda_arena.h"

#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "mca/common/xhd/cuda_ipc.h"
#include "mca/common/xhd/cuda_queue.h"
#include "mca/common/xhd/shim.h"

/* While a GPU has an arena that is long enough, another is made only within both these limits. */
#define SIDE_BY_SIDE 4
#define SIDE_BY_SIDE_BYTES ((size_t)256 << 20)

/* Arenas that are too short or abandoned cannot be freed. A GPU gets no more once it has this many
 * bytes of them. */
#define USELESS_BYTES ((size_t)1 << 30)

/* For all GPUs together. */
#define MAX_ARENAS 64

struct xhd_arena {
    xhd_gpu_t *gpu; /* NULL in a free slot */
    CUdeviceptr base;
    size_t bytes;
    bool borrowed, abandoned;
    xhd_verdict_t export;
    xhd_arena_pass_t pass;
};

typedef struct xhd_mapping {
    uint64_t place, stamp;
    CUdeviceptr base;
    pthread_mutex_t lock; /* a call that has fallen back may lend the arena on while we prove it */
    xhd_verdict_t by_copy, by_test;
    struct xhd_mapping *next;
} mapping_t;

static xhd_arena_t arenas[MAX_ARENAS];

static bool allocate(xhd_arena_t *arena, xhd_gpu_t *gpu, size_t bytes, xhd_reason_t *why_not)
{
    CUdeviceptr base;

    if (gpu->witness == 0) {
        *why_not = gpu->no_memory;
        return false;
    }
    if (!xhd_cuda_enter(gpu, why_not)) {
        return false;
    }
    const bool allocated = XHD_CU(why_not, MemAlloc, &base, bytes);
    xhd_cuda_leave();
    if (allocated) {
        *arena = (xhd_arena_t){.gpu = gpu, .base = base, .bytes = bytes};
    }
    return allocated;
}

static xhd_arena_t *find_or_allocate(xhd_gpu_t *gpu, size_t bytes, xhd_reason_t *why_not)
{
    xhd_arena_t *vacant = NULL, *shortest = NULL;
    size_t busy = 0, busy_bytes = 0, useless_bytes = 0;

    for (xhd_arena_t *arena = arenas; arena < arenas + MAX_ARENAS; arena++) {
        if (arena->gpu != gpu) {
            vacant = vacant == NULL && arena->gpu == NULL ? arena : vacant;
        } else if (arena->abandoned || arena->bytes < bytes) {
            useless_bytes += arena->bytes;
        } else if (arena->borrowed) {
            busy++;
            busy_bytes += arena->bytes;
        } else if (shortest == NULL || arena->bytes < shortest->bytes) {
            shortest = arena;
        }
    }
    if (shortest != NULL) {
        return shortest;
    }
    if (busy >= SIDE_BY_SIDE || (busy > 0 && busy_bytes + bytes >= SIDE_BY_SIDE_BYTES)) {
        xhd_explain(why_not, "all device buffers are taken by other calls in progress");
        return NULL;
    }
    if (vacant == NULL || useless_bytes >= USELESS_BYTES) {
        xhd_explain(why_not,
                    "failed calls and other segment sizes have used up the device buffers");
        return NULL;
    }
    return allocate(vacant, gpu, bytes, why_not) ? vacant : NULL;
}

xhd_arena_t *xhd_arena_borrow(xhd_gpu_t *gpu, size_t bytes, xhd_reason_t *why_not)
{
    pthread_mutex_lock(&xhd_cuda_lock);
    xhd_arena_t *arena = find_or_allocate(gpu, bytes, why_not);
    if (arena != NULL) {
        arena->borrowed = true;
    }
    pthread_mutex_unlock(&xhd_cuda_lock);
    return arena;
}

void xhd_arena_return(xhd_arena_t *arena)
{
    pthread_mutex_lock(&xhd_cuda_lock);
    arena->borrowed = false;
    pthread_mutex_unlock(&xhd_cuda_lock);
}

void xhd_arena_abandon(xhd_arena_t *arena)
{
    pthread_mutex_lock(&xhd_cuda_lock);
    arena->abandoned = true;
    pthread_mutex_unlock(&xhd_cuda_lock);
}

char *xhd_arena_memory(const xhd_arena_t *arena)
{
    return (char *)arena->base + XHD_ARENA_HEADER;
}

typedef struct {
    uint64_t words[XHD_ARENA_HEADER / sizeof(uint64_t)];
} header_t;

static header_t header_of(uint64_t stamp)
{
    header_t header;

    for (size_t i = 0; i < sizeof header / sizeof stamp; i++) {
        header.words[i] = stamp + i;
    }
    return header;
}

static bool stamp_and_export(xhd_arena_t *arena, xhd_queue_t *queue, xhd_reason_t *why_not)
{
    xhd_arena_pass_t *pass = &arena->pass;

    if (getentropy(&pass->stamp, sizeof pass->stamp) != 0) {
        xhd_explain(why_not, "getentropy failed");
        return false;
    }
    /* Ranks in different PID namespaces may have the same PID, but never the same name. */
    pass->place = (uint64_t)xhd_job_id() << 32 | (xhd_world_rank() * MAX_ARENAS + (arena - arenas));

    const header_t header = header_of(pass->stamp);

    xhd_queue_copy(queue, (void *)arena->base, &header, sizeof header);
    return xhd_queue_finish(queue, why_not) &&
           xhd_cuda_export(arena->gpu, arena->base, &pass->handle, why_not);
}

const xhd_arena_pass_t *xhd_arena_export(xhd_arena_t *arena, xhd_queue_t *queue,
                                         xhd_reason_t *why_not)
{
    xhd_verdict_t *verdict = &arena->export;

    if (verdict->state == XHD_UNTRIED) {
        verdict->state =
            stamp_and_export(arena, queue, &verdict->reason) ? XHD_PROVEN : XHD_REFUSED;
    }
    *why_not = verdict->reason;
    return verdict->state == XHD_PROVEN ? &arena->pass : NULL;
}

static mapping_t *find_mapping(xhd_gpu_t *gpu, uint64_t place)
{
    pthread_mutex_lock(&xhd_cuda_lock);
    mapping_t *mapping = gpu->mappings;
    while (mapping != NULL && mapping->place != place) {
        mapping = mapping->next;
    }
    if (mapping == NULL && (mapping = calloc(1, sizeof *mapping)) != NULL) {
        pthread_mutex_init(&mapping->lock, NULL);
        mapping->place = place;
        mapping->next = gpu->mappings;
        gpu->mappings = mapping;
    }
    pthread_mutex_unlock(&xhd_cuda_lock);
    return mapping;
}

static bool map_and_prove(mapping_t *mapping, const xhd_arena_pass_t *pass, xhd_queue_t *queue,
                          xhd_reason_t *why_not)
{
    uint64_t seen = ~pass->stamp;

    if (mapping->base != 0 && xhd_cuda_enter(queue->gpu, why_not)) {
        xhd_cu.IpcCloseMemHandle(mapping->base);
        xhd_cuda_leave();
    }
    mapping->base = xhd_cuda_open(queue->gpu, &pass->handle, why_not);
    if (mapping->base == 0) {
        return false;
    }
    xhd_queue_copy(queue, &seen, (void *)mapping->base, sizeof seen);
    if (!xhd_queue_finish(queue, why_not)) {
        return false;
    }
    if (seen != pass->stamp) {
        xhd_explain(why_not, "the CUDA IPC self-test read wrong bytes");
    }
    return seen == pass->stamp;
}

char *xhd_arena_import(const xhd_arena_pass_t *pass, xhd_queue_t *queue, xhd_arena_test_t *test,
                       xhd_reason_t *why_not)
{
    mapping_t *mapping = find_mapping(queue->gpu, pass->place);
    if (mapping == NULL) {
        xhd_explain(why_not, "out of memory");
        return NULL;
    }
    xhd_verdict_t *verdict = &mapping->by_copy;

    pthread_mutex_lock(&mapping->lock);
    if (verdict->state == XHD_UNTRIED || mapping->stamp != pass->stamp) {
        mapping->stamp = pass->stamp;
        verdict->state =
            map_and_prove(mapping, pass, queue, &verdict->reason) ? XHD_PROVEN : XHD_REFUSED;
        mapping->by_test.state = XHD_UNTRIED;
    }
    if (verdict->state == XHD_PROVEN && test != NULL) {
        verdict = &mapping->by_test;
    }
    if (verdict->state == XHD_UNTRIED && test != NULL) {
        const header_t header = header_of(pass->stamp);

        verdict->state = test(queue, (char *)mapping->base, &header, &verdict->reason)
                             ? XHD_PROVEN
                             : XHD_REFUSED;
    }
    *why_not = verdict->reason;
    char *memory = verdict->state == XHD_PROVEN ? (char *)mapping->base + XHD_ARENA_HEADER : NULL;
    pthread_mutex_unlock(&mapping->lock);
    return memory;
}

/* Freeing memory that a peer still has open is undefined, and peers close theirs at their own
 * pace. So an exported arena is left for its context to take along. */
void xhd_cuda_drop_arenas(xhd_gpu_t *gpu)
{
    while (gpu->mappings != NULL) {
        mapping_t *mapping = gpu->mappings;

        gpu->mappings = mapping->next;
        if (!gpu->gone && mapping->base != 0) {
            xhd_cu.IpcCloseMemHandle(mapping->base);
        }
        pthread_mutex_destroy(&mapping->lock);
        free(mapping);
    }
    for (xhd_arena_t *arena = arenas; arena < arenas + MAX_ARENAS; arena++) {
        if (arena->gpu == gpu) {
            if (!gpu->gone && arena->export.state != XHD_PROVEN) {
                xhd_cu.MemFree(arena->base);
            }
            arena->gpu = NULL;
        }
    }
}
