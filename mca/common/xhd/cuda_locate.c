/* SPDX-License-Identifier: BSD-3-Clause */
/* From a pointer to its context's record, whichever allocator made it and whatever became of the
 * contexts seen before. */
#include <errno.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mca/common/xhd/cuda_arena.h"
#include "mca/common/xhd/cuda_queue.h"

/* Device memory is mapped in aligned blocks of this size, which hold no pageable memory. */
#define MAPPING_GRANULARITY ((uintptr_t)2 << 20)

/* Records of lost contexts stay, emptied, until the end: another thread may still point to one. */
static xhd_gpu_t *gpus, *lost_gpus;

static bool is_readable(const void *address)
{
    char byte;
    const struct iovec to = {&byte, 1}, from = {(void *)address, 1};

    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

/* A program whose driver has failed may still reduce host buffers, if only to spread the news. */
static bool is_on_gpu(const xhd_cuda_pointer_t *pointer, const void *address)
{
    return pointer->type == CU_MEMORYTYPE_DEVICE || pointer->managed ||
           (pointer->error != CUDA_SUCCESS && !is_readable(address));
}

static bool is_alive(const xhd_gpu_t *gpu)
{
    return gpu->witness == 0 ||
           xhd_cuda_describe((void *)gpu->witness).buffer_id == gpu->witness_id;
}

static void find_witness(xhd_gpu_t *gpu)
{
    CUdeviceptr witness;

    if (gpu->witness == 0 && xhd_cuda_enter(gpu, &gpu->no_memory)) {
        if (XHD_CU(&gpu->no_memory, MemAlloc, &witness, 1)) {
            gpu->witness = witness;
            gpu->witness_id = xhd_cuda_describe((void *)witness).buffer_id;
        }
        xhd_cuda_leave();
    }
}

static void empty(xhd_gpu_t *gpu)
{
    xhd_reason_t ignored;

    gpu->gone = gpu->gone || gpu->witness == 0 || !is_alive(gpu) || !xhd_cuda_enter(gpu, &ignored);
    xhd_cuda_drop_queues(gpu);
    xhd_cuda_drop_arenas(gpu);
    if (gpu->gone) {
        return;
    }
    if (gpu->module != NULL) {
        xhd_cu.ModuleUnload(gpu->module);
    }
    xhd_cu.MemFree(gpu->witness);
    xhd_cuda_leave();
    if (gpu->retained) {
        xhd_cu.DevicePrimaryCtxRelease(gpu->device);
    }
}

static void forget_lost_contexts(void)
{
    for (xhd_gpu_t **link = &gpus; *link != NULL;) {
        xhd_gpu_t *gpu = *link;

        if (is_alive(gpu)) {
            link = &gpu->next;
        } else {
            empty(gpu);
            *link = gpu->next;
            gpu->next = lost_gpus;
            lost_gpus = gpu;
        }
    }
}

static xhd_gpu_t *find(CUcontext context, int ordinal)
{
    for (xhd_gpu_t *gpu = gpus; gpu != NULL; gpu = gpu->next) {
        if (gpu->ordinal == ordinal &&
            (context != NULL ? gpu->context == context : gpu->retained)) {
            return is_alive(gpu) ? gpu : NULL;
        }
    }
    return NULL;
}

static bool identify(xhd_gpu_t *gpu, xhd_reason_t *why_not)
{
    /* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which toolkits and drivers before 12.3 do not know. */
    const CUdevice_attribute mps_enabled = 133;
    int mps = 0;

    xhd_cu.DeviceGetAttribute(&mps, mps_enabled, gpu->device);
    gpu->identity.time_sliced = !mps;
    return XHD_CU(why_not, DeviceGetUuid, (CUuuid *)gpu->identity.uuid, gpu->device);
}

static xhd_gpu_t *create(CUcontext context, int ordinal, xhd_reason_t *why_not)
{
    xhd_gpu_t *gpu = calloc(1, sizeof *gpu);
    if (gpu == NULL) {
        xhd_explain(why_not, "out of memory");
        return NULL;
    }
    gpu->context = context;
    gpu->ordinal = ordinal;
    if (!XHD_CU(why_not, DeviceGet, &gpu->device, ordinal) ||
        !XHD_CU(why_not, DeviceGetAttribute, &gpu->multiprocessors,
                CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu->device) ||
        !XHD_CU(why_not, DeviceGetAttribute, &gpu->max_pitch, CU_DEVICE_ATTRIBUTE_MAX_PITCH,
                gpu->device) ||
        !identify(gpu, why_not)) {
        free(gpu);
        return NULL;
    }
    gpu->next = gpus;
    gpus = gpu;
    return gpu;
}

static xhd_gpu_t *find_or_create(const xhd_cuda_pointer_t *pointer, xhd_reason_t *why_not)
{
    CUcontext context = pointer->context;
    CUdevice device = 0;
    xhd_gpu_t *gpu = find(context, pointer->ordinal);

    if (gpu != NULL) {
        return gpu;
    }
    forget_lost_contexts();
    if (context != NULL) {
        return create(context, pointer->ordinal, why_not);
    }

    /* Pool and VMM memory belong to a device, so they are served by its primary context. */
    if (!XHD_CU(why_not, DeviceGet, &device, pointer->ordinal) ||
        !XHD_CU(why_not, DevicePrimaryCtxRetain, &context, device)) {
        return NULL;
    }
    gpu = find(context, pointer->ordinal);
    if (gpu == NULL) {
        gpu = create(context, pointer->ordinal, why_not);
    }
    if (gpu == NULL) {
        xhd_cu.DevicePrimaryCtxRelease(device);
    } else {
        gpu->retained = true;
    }
    return gpu;
}

xhd_gpu_region_t xhd_gpu_region(const void *address)
{
    const xhd_cuda_pointer_t pointer = xhd_cuda_describe(address);
    const uintptr_t block = (uintptr_t)address & -MAPPING_GRANULARITY;
    const bool on_gpu = is_on_gpu(&pointer, address);

    if (pointer.no_cuda) {
        return (xhd_gpu_region_t){.end = UINTPTR_MAX};
    }
    if ((uintptr_t)address - pointer.start < pointer.bytes) {
        return (xhd_gpu_region_t){pointer.start, pointer.start + pointer.bytes, on_gpu};
    }
    return (xhd_gpu_region_t){block, block + MAPPING_GRANULARITY, on_gpu};
}

bool xhd_gpu_holds_any(const void *address, size_t bytes)
{
    if (!xhd_cu.loaded && xhd_cu.lacking == NULL) {
        return false;
    }
    xhd_gpu_region_t region = xhd_gpu_region(address);

    while (!region.on_gpu && region.end < (uintptr_t)address + bytes) {
        region = xhd_gpu_region((const void *)region.end);
    }
    return region.on_gpu;
}

bool xhd_gpu_locate(const void *address, xhd_gpu_t **gpu, xhd_reason_t *why_not)
{
    const xhd_cuda_pointer_t pointer = xhd_cuda_describe(address);

    *gpu = NULL;
    if (!is_on_gpu(&pointer, address)) {
        return true;
    }
    if (!xhd_cuda_succeeded(pointer.error, "cuPointerGetAttributes", why_not)) {
        return false;
    }
    pthread_mutex_lock(&xhd_cuda_lock);
    *gpu = find_or_create(&pointer, why_not);
    if (*gpu != NULL) {
        find_witness(*gpu);
    }
    pthread_mutex_unlock(&xhd_cuda_lock);
    return *gpu != NULL;
}

static void free_all(xhd_gpu_t **list)
{
    while (*list != NULL) {
        xhd_gpu_t *gpu = *list;

        *list = gpu->next;
        empty(gpu);
        free(gpu);
    }
}

void xhd_gpu_stop(void)
{
    free_all(&gpus);
    free_all(&lost_gpus);
}
