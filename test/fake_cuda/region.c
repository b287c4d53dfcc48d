/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The list of allocations, mappings and registrations: what a pointer is, and who may use it.
 */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

static LIST_HEAD(, fake_region) regions;
static unsigned long long last_buffer_id;

fake_region_t *fake_region_add(fake_memory_kind_t kind, CUdeviceptr base, size_t bytes,
                               CUdevice device, void (*release)(fake_region_t *))
{
    bool host_readable = kind & (FAKE_HOST_KINDS | FAKE_MANAGED);
    fake_region_t *region = fake_new(sizeof *region);
    *region = (fake_region_t){
        .kind = kind,
        .base = base,
        .bytes = bytes,
        .data = host_readable ? fake_pointer(base) : fake_arena_shadow(base),
        .buffer_id = ++last_buffer_id,
        .context = kind & (FAKE_POOL | FAKE_VMM) ? NULL : fake_current(),
        .device = device,
        .release = release,
    };
    LIST_INSERT_HEAD(&regions, region, link);
    return region;
}

void fake_region_remove(fake_region_t *region)
{
    LIST_REMOVE(region, link);
    fake_pins_detach(region);
    if (region->release) {
        region->release(region);
    }
    free(region);
}

void fake_regions_remove_owned(CUcontext context)
{
    fake_region_t *next;
    for (fake_region_t *region = LIST_FIRST(&regions); region; region = next) {
        next = LIST_NEXT(region, link);
        if (region->context == context) {
            fake_region_remove(region);
        }
    }
}

fake_region_t *fake_region_find(CUdeviceptr address, size_t bytes)
{
    fake_region_t *region = LIST_FIRST(&regions);
    while (region && address - region->base >= region->bytes && region->base - address >= bytes) {
        region = LIST_NEXT(region, link);
    }
    return region;
}

fake_region_t *fake_region_at(CUdeviceptr base, unsigned kinds)
{
    fake_region_t *region = fake_region_find(base, 1);
    return region && region->base == base && (region->kind & kinds) ? region : NULL;
}

static bool kernel_may_use(const fake_region_t *region, bool write)
{
    unsigned devices = write ? region->writers : region->readers;
    return region->context == fake_current() || (devices >> fake_current()->device & 1);
}

/* Copy engines reach across contexts and devices, but not into VMM memory that nobody may use. */
static bool copy_may_use(const fake_region_t *region, bool write)
{
    return region->kind != FAKE_VMM || (write ? region->writers : region->readers);
}

/* Only VMM memory may continue in a further region. */
static bool covered(CUdeviceptr address, size_t bytes, bool write,
                    bool (*may_use)(const fake_region_t *, bool))
{
    const fake_region_t *region = fake_region_find(address, 1);
    while (region && may_use(region, write)) {
        CUdeviceptr end = region->base + region->bytes;
        if (bytes <= end - address) {
            return true;
        }
        region = region->kind == FAKE_VMM ? fake_region_at(end, FAKE_VMM) : NULL;
    }
    return false;
}

CUresult fake_range_for_copy(fake_range_t *range, CUdeviceptr address, size_t bytes, bool write)
{
    const fake_region_t *region = fake_region_find(address, 1);
    if (!region && fake_arena_holds(address)) {
        fake_abort("%#llx was freed, or lies outside its allocation", address);
    }
    if (!address || (region && !covered(address, bytes, write, copy_may_use))) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *range = (fake_range_t){
        .address = address,
        .bytes = bytes,
        .buffer_id = region ? region->buffer_id : 0,
        .on_device = region && !(region->kind & FAKE_HOST_KINDS),
        .imported = region && region->kind == FAKE_IMPORTED,
    };
    return CUDA_SUCCESS;
}

fake_range_t fake_range_for_kernel(CUdeviceptr address, size_t bytes, bool write)
{
    fake_range_t range;
    if (!covered(address, bytes, write, kernel_may_use) ||
        fake_range_for_copy(&range, address, bytes, write) != CUDA_SUCCESS) {
        fake_abort("illegal address: a kernel of this context cannot %s %zu bytes at %#llx",
                   write ? "write" : "read", bytes, address);
    }
    if (range.imported) {
        *(write ? &fake_stats.bytes_to_peers : &fake_stats.bytes_from_peers) += bytes;
    } else if (!range.on_device) {
        *(write ? &fake_stats.bytes_d2h : &fake_stats.bytes_h2d) += bytes;
    }
    range.misread = range.imported && !write && fake_settings.corrupt_peer_loads;
    return range;
}

char *fake_range_data(const fake_range_t *range)
{
    if (range->buffer_id == 0) {
        return fake_pointer(range->address);
    }
    const fake_region_t *region = fake_region_find(range->address, 1);
    if (!region || region->buffer_id != range->buffer_id) {
        fake_abort("%#llx was released while queued work still needed it", range->address);
    }
    if (region->kind == FAKE_IMPORTED) {
        fake_ipc_check_alive(region);
    }
    if (range->misread) {
        return fake_arena_zeroes(range->address);
    }
    return region->data + (range->address - region->base);
}

/* Each GPU has its default pool alone. */
static CUmemoryPool pool_of(CUdevice device)
{
    return fake_pointer((uintptr_t)device + 1);
}

CUresult fake_pool_access(CUmemAccess_flags *flags, CUmemoryPool pool, CUmemLocation *location)
{
    *flags = pool == pool_of(location->id) ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                           : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

static void get_attribute(const fake_region_t *region, CUpointer_attribute attribute, void *value)
{
    unsigned type = region->kind & FAKE_HOST_KINDS ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    CUdeviceptr range_base = region->base;
    size_t range_bytes = region->bytes;
    if (region->kind == FAKE_VMM) {
        fake_vmm_reservation(region, &range_base, &range_bytes);
    }
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = region->kind ? type : 0;
        break;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = region->context;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = region->device;
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)value = region->kind == FAKE_POOL ? pool_of(region->device) : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        memcpy(value, &region->buffer_id, sizeof region->buffer_id);
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        memcpy(value, &range_base, sizeof range_base);
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = range_bytes;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        memcpy(value, &region->base, sizeof region->base);
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        *(size_t *)value = region->bytes;
        break;
    /* A boolean's width is not documented. One byte exposes a caller that did not zero it. */
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(bool *)value = region->kind == FAKE_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(bool *)value = region->kind == FAKE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        *(bool *)value = fake_rdma_capable(region);
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(bool *)value = region->sync_memops;
        break;
    default:
        fake_abort("pointer attribute %d is not modelled", (int)attribute);
    }
}

CUresult fake_pointer_attributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                 CUdeviceptr address)
{
    static const fake_region_t pageable = {.device = CU_DEVICE_INVALID};
    if (count == 0 || !attributes || !values) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    const fake_region_t *region = fake_region_find(address, 1);
    for (unsigned i = 0; i < count; i++) {
        get_attribute(region ? region : &pageable, attributes[i], values[i]);
    }
    return CUDA_SUCCESS;
}

/* Unlike the plural, this refuses pageable memory. */
CUresult fake_pointer_attribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    return fake_region_find(address, 1) ? fake_pointer_attributes(1, &attribute, &value, address)
                                        : CUDA_ERROR_INVALID_VALUE;
}

CUresult fake_pointer_set(const void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    fake_region_t *region = fake_region_find(address, 1);
    if (!region || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (region->kind == FAKE_VMM) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    region->sync_memops = *(const unsigned *)value;
    return CUDA_SUCCESS;
}

CUresult fake_address_range(CUdeviceptr *base, size_t *bytes, CUdeviceptr address)
{
    const fake_region_t *region = fake_region_find(address, 1);
    if (!region) {
        return CUDA_ERROR_NOT_FOUND;
    }
    if (base) {
        *base = region->base;
    }
    if (bytes) {
        *bytes = region->bytes;
    }
    return CUDA_SUCCESS;
}
