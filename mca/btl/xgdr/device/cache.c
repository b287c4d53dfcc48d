/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Registrations of device memory. No hook says when that is freed, and its addresses come back, so
 * an entry is found by CUDA's buffer id, which never does. Refusals are cached like registrations,
 * but not a lack of room, which passes.
 */
#include "mca/btl/xgdr/device/path.h"

#include <errno.h>
#include <stdlib.h>

#include "mca/btl/xgdr/base/clock.h"

/* Every entry counts as at least this share of btl_xgdr_cache_size, which bounds their number. */
#define ENTRIES_IN_CACHE_SIZE 64

struct xgdr_region {
    TAILQ_ENTRY(xgdr_region) link;
    const xgdr_path_t *path;
    unsigned long long buffer_id;
    const char *witness; /* an address that had this id */
    uintptr_t base;
    size_t bytes;
    struct ibv_mr *mr; /* NULL for a refusal */
    xhd_reason_t refusal;
    xgdr_keys_t keys;
    unsigned access;
    int users;
    int64_t last_use;
};

/* The one that was acquired longest ago comes first. */
static TAILQ_HEAD(region_list, xgdr_region) regions = TAILQ_HEAD_INITIALIZER(regions);
static uint64_t cached_bytes;
static xgdr_budget_t budget;

static uint64_t weight_of(const xgdr_region_t *region)
{
    const uint64_t least = XGDR_MAX(xgdr_settings.cache_size / ENTRIES_IN_CACHE_SIZE, 1);

    return region->mr != NULL ? XGDR_MAX(region->bytes, least) : least;
}

static void drop(xgdr_region_t *region)
{
    cached_bytes -= weight_of(region);
    if (region->mr != NULL) {
        xgdr_ibv.dereg_mr(region->mr);
    }
    TAILQ_REMOVE(&regions, region, link);
    free(region);
}

/* Among all entries, or among those that take up BAR1. */
static xgdr_region_t *oldest_idle(bool registered_only)
{
    xgdr_region_t *region = TAILQ_FIRST(&regions);

    while (region != NULL && (region->users > 0 || (registered_only && region->mr == NULL))) {
        region = TAILQ_NEXT(region, link);
    }
    return region;
}

static void evict(xgdr_region_t *region)
{
    xgdr_count.evictions++;
    drop(region);
}

/* A registration keeps memory alive that the program has freed. */
static void drop_freed(void)
{
    for (xgdr_region_t *region = TAILQ_FIRST(&regions), *next; region != NULL; region = next) {
        next = TAILQ_NEXT(region, link);
        if (region->users == 0 &&
            xhd_cuda_describe(region->witness).buffer_id != region->buffer_id) {
            drop(region);
        }
    }
}

static void trim(void)
{
    const int64_t now = xgdr_now();

    while (cached_bytes > (uint64_t)xgdr_settings.cache_size) {
        xgdr_region_t *oldest = oldest_idle(false);

        if (oldest == NULL ||
            (cached_bytes <= xgdr_budget_limit(&budget, xgdr_settings.cache_size) &&
             now - oldest->last_use <= XGDR_LONGEST_IDLE_MS)) {
            return;
        }
        xgdr_budget_note_drop(&budget, oldest->buffer_id, weight_of(oldest), oldest->last_use, now);
        evict(oldest);
    }
}

static bool try_range(xgdr_region_t *region, uintptr_t base, size_t bytes)
{
    const bool is_read_back =
        region->path->flush == XGDR_FLUSH_BY_READ && (region->access & IBV_ACCESS_LOCAL_WRITE);
    const unsigned access = region->access | (is_read_back ? IBV_ACCESS_REMOTE_READ : 0);

    region->base = base;
    region->bytes = bytes;
    region->mr = xgdr_path_register(region->path, base, bytes, access, &region->refusal);
    if (region->mr != NULL) {
        region->keys = (xgdr_keys_t){region->mr->rkey, true, region->mr->lkey, region};
        xgdr_count.device_registrations++;
    }
    return region->mr != NULL;
}

/* The whole allocation serves its later chunks too. If BAR1 has no room for that, the buffer alone
 * may fit, if need be in place of others. Returns false if there is no room for that either. */
static bool fill(xgdr_region_t *region, uintptr_t buffer, size_t bytes)
{
    CUpointer_attribute keys[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                  CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    CUdeviceptr base = 0;
    size_t size = 0;

    xhd_cu.PointerGetAttributes(2, keys, (void *[]){&base, &size}, buffer);
    const bool is_whole = base <= buffer && buffer + bytes <= base + size;

    if (is_whole && xgdr_settings.cache_size > 0 && try_range(region, base, size)) {
        return true;
    }
    for (errno = 0; !try_range(region, buffer, bytes) && errno == ENOMEM; errno = 0) {
        xgdr_region_t *oldest = oldest_idle(true);

        if (oldest == NULL) {
            return false;
        }
        evict(oldest);
    }
    if (region->mr == NULL && is_whole) {
        region->base = base;
        region->bytes = size;
    }
    return true;
}

static xgdr_region_t *create(const xgdr_region_t *wanted, CUcontext context, xhd_reason_t *why_not)
{
    xgdr_region_t *region = malloc(sizeof *region);

    xhd_explain(why_not, "out of memory");
    drop_freed();
    if (region == NULL || !xhd_cuda_enter_context(context, why_not)) {
        free(region);
        return NULL;
    }
    *region = *wanted;
    const bool filled = fill(region, wanted->base, wanted->bytes);

    xhd_cuda_leave();
    if (!filled) {
        *why_not = region->refusal;
        free(region);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&regions, region, link);
    cached_bytes += weight_of(region);
    xgdr_budget_note_miss(&budget, region->buffer_id, xgdr_now());
    return region;
}

static xgdr_region_t *find_or_create(const xgdr_region_t *wanted, CUcontext context,
                                     xhd_reason_t *why_not)
{
    xgdr_region_t *region;

    TAILQ_FOREACH_REVERSE (region, &regions, region_list, link) {
        if (region->path == wanted->path && region->buffer_id == wanted->buffer_id &&
            (wanted->access & ~region->access) == 0 && region->base <= wanted->base &&
            wanted->base + wanted->bytes <= region->base + region->bytes) {
            TAILQ_REMOVE(&regions, region, link);
            TAILQ_INSERT_TAIL(&regions, region, link);
            return region;
        }
    }
    return create(wanted, context, why_not);
}

xgdr_region_t *xgdr_region_acquire(xgdr_rail_t *rail, void *context, const char *buffer,
                                   size_t bytes, unsigned access, xhd_reason_t *why_not)
{
    const xhd_cuda_pointer_t pointer = xhd_cuda_describe(buffer);
    const xgdr_path_t *path = xgdr_path_find(rail, pointer.ordinal);

    if (path == NULL || path->method == XGDR_STAGING) {
        *why_not = path != NULL ? path->why_staging
                                : (xhd_reason_t){"GPUDirect has not been tested on that rail"};
        return NULL;
    }
    if (pointer.managed || pointer.buffer_id == 0 ||
        xhd_cuda_describe(buffer + bytes - 1).buffer_id != pointer.buffer_id) {
        xhd_explain(why_not, pointer.managed ? "managed memory cannot be registered"
                                             : "the buffer does not lie in one allocation");
        return NULL;
    }
    xgdr_region_t *region = find_or_create(&(xgdr_region_t){.path = path,
                                                            .buffer_id = pointer.buffer_id,
                                                            .witness = buffer,
                                                            .base = (uintptr_t)buffer,
                                                            .bytes = bytes,
                                                            .access = access},
                                           context, why_not);
    if (region == NULL) {
        return NULL;
    }
    region->last_use = xgdr_now();
    if (region->mr == NULL) {
        *why_not = region->refusal;
        trim();
        return NULL;
    }
    region->users++;
    return region;
}

void xgdr_region_release(xgdr_region_t *region)
{
    if (--region->users == 0) {
        trim();
    }
}

xgdr_keys_t *xgdr_region_keys(xgdr_region_t *region)
{
    return &region->keys;
}

bool xgdr_region_flush(const xgdr_region_t *region, void *context, xgdr_endpoint_t **read_through,
                       xhd_reason_t *why_not)
{
    const xgdr_path_t *path = region->path;

    xgdr_count.flushes += path->flush != XGDR_FLUSH_NONE;
    *read_through = path->flush == XGDR_FLUSH_BY_READ ? path->loopback : NULL;
    return xgdr_path_flush(path, context, why_not);
}

void xgdr_gpudirect_free(void)
{
    for (xgdr_region_t *region = TAILQ_FIRST(&regions), *next; region != NULL; region = next) {
        next = TAILQ_NEXT(region, link);
        drop(region);
    }
    budget = (xgdr_budget_t){0};
    xgdr_paths_free();
}
