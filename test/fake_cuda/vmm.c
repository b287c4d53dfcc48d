/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Virtual memory management: reserved addresses, physical pieces and the mappings between them.
 * Each mapping is a region with its own buffer id, no context, and no access until it is granted.
 */
#include "driver.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    GRANULARITY = 2 << 20
};

typedef struct fake_physical {
    int fd;
    size_t bytes;
    CUdevice device;
    unsigned users; /* the handle and each mapping */
    bool poisoned, for_rdma;
} physical_t;

typedef struct reservation {
    LIST_ENTRY(reservation) link;
    CUdeviceptr base;
    size_t bytes;
} reservation_t;

static LIST_HEAD(, reservation) reservations;

static bool is_granular(size_t bytes)
{
    return bytes > 0 && bytes % GRANULARITY == 0;
}

static bool is_device(const CUmemLocation *location)
{
    return location->type == CU_MEM_LOCATION_TYPE_DEVICE && fake_device_valid(location->id);
}

static bool is_valid(const CUmemAllocationProp *properties)
{
    return properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
           is_device(&properties->location);
}

static reservation_t *reservation_around(CUdeviceptr address, size_t bytes)
{
    reservation_t *r = LIST_FIRST(&reservations);
    while (r && (bytes > r->bytes || address - r->base > r->bytes - bytes)) {
        r = LIST_NEXT(r, link);
    }
    return r;
}

void fake_vmm_reservation(const fake_region_t *region, CUdeviceptr *base, size_t *bytes)
{
    const reservation_t *reservation = reservation_around(region->base, region->bytes);
    *base = reservation->base;
    *bytes = reservation->bytes;
}

static bool is_whole_mappings(CUdeviceptr address, size_t bytes)
{
    size_t seen = 0;
    const fake_region_t *region;
    while (seen < bytes && (region = fake_region_at(address + seen, FAKE_VMM))) {
        seen += region->bytes;
    }
    return bytes > 0 && seen == bytes;
}

static void drop_physical(void *object)
{
    physical_t *physical = object;
    if (--physical->users == 0) {
        fake_device_refund(physical->device, physical->bytes);
        close(physical->fd);
        free(physical);
    }
}

static void release_mapping(fake_region_t *region)
{
    fake_arena_unmap(region->data, region->bytes);
    drop_physical(region->physical);
}

CUresult fake_vmm_granularity(size_t *bytes, const CUmemAllocationProp *properties,
                              CUmemAllocationGranularity_flags option)
{
    if (!is_valid(properties) || option > CU_MEM_ALLOC_GRANULARITY_RECOMMENDED) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *bytes = GRANULARITY;
    return CUDA_SUCCESS;
}

CUresult fake_vmm_reserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
                          unsigned long long flags)
{
    if (!is_granular(bytes) || (alignment & (alignment - 1)) || hint % GRANULARITY || flags) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    CUdeviceptr base = fake_arena_take(bytes, alignment > GRANULARITY ? alignment : GRANULARITY);
    if (!base) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    reservation_t *reservation = fake_new(sizeof *reservation);
    reservation->base = base;
    reservation->bytes = bytes;
    LIST_INSERT_HEAD(&reservations, reservation, link);
    *address = base;
    return CUDA_SUCCESS;
}

CUresult fake_vmm_unreserve(CUdeviceptr address, size_t bytes)
{
    reservation_t *reservation = reservation_around(address, bytes);
    if (!reservation || reservation->bytes != bytes || fake_region_find(address, bytes)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    LIST_REMOVE(reservation, link);
    free(reservation);
    fake_arena_give(address);
    return CUDA_SUCCESS;
}

CUresult fake_vmm_create(CUmemGenericAllocationHandle *handle, size_t bytes,
                         const CUmemAllocationProp *properties, unsigned long long flags)
{
    if (!is_granular(bytes) || !is_valid(properties) || flags) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (!fake_device_charge(properties->location.id, bytes)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    physical_t *physical = fake_new(sizeof *physical);
    *physical = (physical_t){
        .fd = fake_memory_file(bytes),
        .bytes = bytes,
        .device = properties->location.id,
        .users = 1,
        .for_rdma = properties->allocFlags.gpuDirectRDMACapable,
    };
    *handle = (uintptr_t)fake_handle_open(FAKE_PHYSICAL, physical, NULL, drop_physical);
    return CUDA_SUCCESS;
}

CUresult fake_vmm_release(CUmemGenericAllocationHandle handle)
{
    fake_handle_close(FAKE_PHYSICAL, fake_pointer(handle));
    return CUDA_SUCCESS;
}

CUresult fake_vmm_retain(CUmemGenericAllocationHandle *handle, void *address)
{
    const fake_region_t *region = fake_region_find((CUdeviceptr)address, 1);
    if (!region || region->kind != FAKE_VMM) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    region->physical->users++;
    *handle = (uintptr_t)fake_handle_open(FAKE_PHYSICAL, region->physical, NULL, drop_physical);
    return CUDA_SUCCESS;
}

CUresult fake_vmm_properties(CUmemAllocationProp *properties, CUmemGenericAllocationHandle handle)
{
    const physical_t *physical = fake_handle_object(FAKE_PHYSICAL, fake_pointer(handle));
    *properties = (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = physical->device},
        .allocFlags.gpuDirectRDMACapable = physical->for_rdma,
    };
    return CUDA_SUCCESS;
}

CUresult fake_vmm_map(CUdeviceptr address, size_t bytes, size_t offset,
                      CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    physical_t *physical = fake_handle_object(FAKE_PHYSICAL, fake_pointer(handle));
    if (!is_granular(address) || bytes != physical->bytes || offset || flags ||
        !reservation_around(address, bytes) || fake_region_find(address, bytes)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    fake_region_t *region =
        fake_region_add(FAKE_VMM, address, bytes, physical->device, release_mapping);
    region->physical = physical;
    region->created_for_rdma = physical->for_rdma;
    physical->users++;
    fake_arena_map(region->data, bytes, physical->fd);
    if (!physical->poisoned) {
        memset(region->data, FAKE_POISON, bytes);
        physical->poisoned = true;
    }
    return CUDA_SUCCESS;
}

CUresult fake_vmm_unmap(CUdeviceptr address, size_t bytes)
{
    if (!is_whole_mappings(address, bytes)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    fake_queues_finish(NULL);
    fake_region_t *region;
    while ((region = fake_region_find(address, bytes))) {
        fake_region_remove(region);
    }
    return CUDA_SUCCESS;
}

static void grant(fake_region_t *region, const CUmemAccessDesc *right)
{
    unsigned device = 1U << right->location.id;
    region->readers &= ~device;
    region->writers &= ~device;
    if (right->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) {
        region->readers |= device;
    }
    if (right->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
        region->writers |= device;
    }
}

CUresult fake_vmm_set_access(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *rights,
                             size_t count)
{
    bool valid = count > 0 && is_whole_mappings(address, bytes);
    for (size_t i = 0; i < count; i++) {
        valid = valid && is_device(&rights[i].location);
    }
    if (!valid) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    for (size_t done = 0; done < bytes;) {
        fake_region_t *region = fake_region_at(address + done, FAKE_VMM);
        for (size_t i = 0; i < count; i++) {
            grant(region, &rights[i]);
        }
        done += region->bytes;
    }
    return CUDA_SUCCESS;
}
