/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Registrations of device memory. No hook says when that is freed, and its addresses come back, so
 * an entry is found by CUDA's buffer id, which never does. Refusals are cached like registrations,
 * but not a lack of room, which passes.
 */
#include "mca/btl/xgdr/device/path.h"

#include <errno.h>

#define ENTRIES 64

struct xgdr_region {
    const xgdr_path_t *path; /* NULL in a free entry */
    unsigned long long buffer_id;
    const char *witness; /* an address that had this id */
    uintptr_t base;
    size_t bytes;
    struct ibv_mr *mr; /* NULL for a refusal */
    xhd_reason_t refusal;
    xgdr_keys_t keys;
    unsigned access;
    int users;
    uint64_t last_use;
};

static xgdr_region_t regions[ENTRIES];
static uint64_t uses;

#define FOR_EACH_REGION(region) \
    for (xgdr_region_t *region = regions; (region) < regions + ENTRIES; (region)++)

static void drop(xgdr_region_t *region)
{
    if (region->mr != NULL) {
        xgdr_ibv.dereg_mr(region->mr);
    }
    *region = (xgdr_region_t){0};
}

static bool is_idle(const xgdr_region_t *region)
{
    return region->path != NULL && region->users == 0;
}

/* Drops the idle entry that was used longest ago, among all or among those that take up BAR1. */
static xgdr_region_t *evict(bool registered_only)
{
    xgdr_region_t *oldest = NULL;

    FOR_EACH_REGION (region) {
        if (is_idle(region) && (region->mr != NULL || !registered_only) &&
            (oldest == NULL || region->last_use < oldest->last_use)) {
            oldest = region;
        }
    }
    if (oldest != NULL) {
        xgdr_count.evictions++;
        drop(oldest);
    }
    return oldest;
}

/* Also drops what the program has freed, since a registration keeps that memory alive. */
static xgdr_region_t *vacate(void)
{
    xgdr_region_t *vacant = NULL;

    FOR_EACH_REGION (region) {
        if (is_idle(region) && xhd_cuda_describe(region->witness).buffer_id != region->buffer_id) {
            drop(region);
        }
        vacant = region->path == NULL ? region : vacant;
    }
    return vacant != NULL ? vacant : evict(false);
}

static void trim(void)
{
    size_t bytes;

    do {
        bytes = 0;
        FOR_EACH_REGION (region) {
            bytes += region->mr != NULL ? region->bytes : 0;
        }
    } while (bytes > (size_t)xgdr_settings.cache_size && evict(true) != NULL);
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

    if (is_whole && size <= (size_t)xgdr_settings.cache_size && try_range(region, base, size)) {
        return true;
    }
    for (errno = 0; !try_range(region, buffer, bytes) && errno == ENOMEM; errno = 0) {
        if (evict(true) == NULL) {
            return false;
        }
    }
    if (region->mr == NULL && is_whole) {
        region->base = base;
        region->bytes = size;
    }
    return true;
}

static xgdr_region_t *find_or_create(const xgdr_region_t *wanted, CUcontext context,
                                     xhd_reason_t *why_not)
{
    FOR_EACH_REGION (region) {
        if (region->path == wanted->path && region->buffer_id == wanted->buffer_id &&
            (wanted->access & ~region->access) == 0 && region->base <= wanted->base &&
            wanted->base + wanted->bytes <= region->base + region->bytes) {
            return region;
        }
    }
    xgdr_region_t *region = vacate();

    xhd_explain(why_not, "all %d registrations of device memory are in use", ENTRIES);
    if (region == NULL || !XHD_CU(why_not, CtxPushCurrent, context)) {
        return NULL;
    }
    *region = *wanted;
    if (!fill(region, wanted->base, wanted->bytes)) {
        *why_not = region->refusal;
        drop(region);
        region = NULL;
    }
    xgdr_pop_context();
    return region;
}

xgdr_region_t *xgdr_region_acquire(xgdr_rail_t *rail, void *context, const char *buffer,
                                   size_t bytes, unsigned access, xhd_reason_t *why_not)
{
    const xhd_cuda_pointer_t pointer = xhd_cuda_describe(buffer);
    const xgdr_path_t *path = xgdr_path_find(rail, pointer.ordinal);

    if (path == NULL || path->method == XGDR_STAGING) {
        *why_not = path != NULL ? path->why_staging : (xhd_reason_t){"out of memory"};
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
    region->last_use = ++uses;
    if (region->mr == NULL) {
        *why_not = region->refusal;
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
    FOR_EACH_REGION (region) {
        drop(region);
    }
    xgdr_paths_free();
}
