/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Allocating and freeing device, pool, managed and pinned memory, and registering host memory.
 * Freeing waits for the owning context's work, as on a real GPU; pool memory is freed at once.
 */
#include "driver.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>

static void release_allocation(fake_region_t *region)
{
    fake_ipc_revoke(region);
    fake_arena_unmap(region->data, region->bytes);
    fake_arena_give(region->base);
    if (region->kind != FAKE_PINNED) {
        fake_device_refund(region->device, region->bytes);
    }
}

static CUresult allocate(fake_memory_kind_t kind, CUdeviceptr *address, size_t bytes)
{
    CUdevice device = fake_current()->device;
    if (!address || bytes == 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    CUdeviceptr base = fake_arena_take(bytes, fake_page_size());
    if (!base) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (kind != FAKE_PINNED && !fake_device_charge(device, bytes)) {
        fake_arena_give(base);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    fake_region_t *region = fake_region_add(kind, base, bytes, device, release_allocation);
    fake_arena_map(region->data, bytes, -1);
    if (kind != FAKE_DEVICE) {
        region->readers = region->writers = kind == FAKE_POOL ? 1U << device : UINT_MAX;
    }
    *address = base;
    return CUDA_SUCCESS;
}

static fake_region_t *allocation_at(CUdeviceptr address, unsigned kinds)
{
    fake_region_t *region = fake_region_at(address, kinds);
    if (!region) {
        fake_abort("%#llx does not start a live allocation that this function can free", address);
    }
    return region;
}

static CUresult free_allocation(CUdeviceptr address, unsigned kinds)
{
    if (address) {
        fake_region_t *region = allocation_at(address, kinds);
        if (region->context) {
            fake_queues_finish(region->context);
        }
        fake_ipc_check_unused(region);
        fake_region_remove(region);
    }
    return CUDA_SUCCESS;
}

CUresult fake_device_alloc(CUdeviceptr *address, size_t bytes)
{
    return allocate(FAKE_DEVICE, address, bytes);
}

CUresult fake_managed_alloc(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return allocate(FAKE_MANAGED, address, bytes);
}

CUresult fake_device_free(CUdeviceptr address)
{
    return free_allocation(address, FAKE_DEVICE | FAKE_MANAGED | FAKE_POOL);
}

/* Whatever was written before the stream reached the allocation is lost. */
static void run_pool_alloc(void *argument)
{
    const fake_range_t *range = argument;
    memset(fake_range_data(range), FAKE_POISON, range->bytes);
}

static void run_pool_free(void *argument)
{
    const fake_range_t *range = argument;
    fake_range_data(range);
    fake_region_remove(fake_region_find(range->address, 1));
}

static void queue_on_pool(fake_queue_t *queue, void (*run)(void *), CUdeviceptr address)
{
    const fake_region_t *region = allocation_at(address, FAKE_POOL);
    fake_range_t range = {.address = address,
                          .bytes = region->bytes,
                          .buffer_id = region->buffer_id,
                          .on_device = true};
    *(fake_range_t *)fake_queue_add(queue, run, sizeof range) = range;
}

CUresult fake_pool_alloc(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    fake_queue_t *queue;
    CUresult status = fake_stream_queue(stream, &queue);
    if (status == CUDA_SUCCESS) {
        status = allocate(FAKE_POOL, address, bytes);
    }
    if (status == CUDA_SUCCESS) {
        queue_on_pool(queue, run_pool_alloc, *address);
    }
    return status;
}

CUresult fake_pool_free(CUdeviceptr address, CUstream stream)
{
    fake_queue_t *queue;
    CUresult status = fake_stream_queue(stream, &queue);
    if (status == CUDA_SUCCESS && address) {
        queue_on_pool(queue, run_pool_free, address);
    }
    return status;
}

CUresult fake_pinned_alloc(void **memory, size_t bytes)
{
    CUdeviceptr address;
    CUresult status = allocate(FAKE_PINNED, &address, bytes);
    if (status == CUDA_SUCCESS) {
        *memory = fake_pointer(address);
    }
    return status;
}

CUresult fake_pinned_alloc_flags(void **memory, size_t bytes, unsigned flags)
{
    unsigned known =
        CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
    return flags & ~known ? CUDA_ERROR_INVALID_VALUE : fake_pinned_alloc(memory, bytes);
}

CUresult fake_pinned_free(void *memory)
{
    return free_allocation((uintptr_t)memory, FAKE_PINNED);
}

static bool is_mapped(CUdeviceptr address, size_t bytes)
{
    size_t lead = address % fake_page_size();
    return msync(fake_pointer(address - lead), lead + bytes, MS_ASYNC) == 0;
}

CUresult fake_host_register(void *memory, size_t bytes, unsigned flags)
{
    CUdeviceptr address = (uintptr_t)memory;
    unsigned known = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
    if (bytes == 0 || (flags & ~known) || fake_arena_holds(address) || !is_mapped(address, bytes)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (fake_region_find(address, bytes)) {
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }
    fake_region_t *region =
        fake_region_add(FAKE_REGISTERED, address, bytes, fake_current()->device, NULL);
    if (flags & CU_MEMHOSTREGISTER_PORTABLE) {
        region->readers = region->writers = UINT_MAX;
    }
    return CUDA_SUCCESS;
}

CUresult fake_host_unregister(void *memory)
{
    const fake_region_t *region = fake_region_at((uintptr_t)memory, FAKE_REGISTERED);
    if (!region) {
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    }
    if (!is_mapped(region->base, region->bytes)) {
        fake_abort("%p was unmapped while it was still registered", memory);
    }
    return free_allocation(region->base, FAKE_REGISTERED);
}
