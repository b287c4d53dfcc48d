/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Loads the CUDA driver, and allocates and copies each kind of CUDA memory for the tests.
 */
#include "gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "job.h"

enum {
    MOST_GPUS = 64,
    CACHE_LINE = 64
};

static void *_Atomic library;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext contexts[MOST_GPUS];

gpu_function_t gpu_function(const char *symbol)
{
    if (!library) {
        library = dlopen("libcuda.so.1", RTLD_NOW);
        REQUIRE(library, "no CUDA driver: %s", dlerror());
    }
    void *address = dlsym(library, symbol);
    REQUIRE(address, "the CUDA driver has no %s", symbol);
    gpu_function_t function = NULL;
    memcpy((void *)&function, (void *)&address, sizeof function);
    return function;
}

void gpu_require(CUresult result, const char *function)
{
    REQUIRE(result == CUDA_SUCCESS, "the test's own %s gave CUDA error %d", function, (int)result);
}

int gpu_count(void)
{
    static atomic_int known;
    if (!known) {
        int count = 0;
        CU(cuInit, 0);
        CU(cuDeviceGetCount, &count);
        REQUIRE(count > 0 && count <= MOST_GPUS, "cannot work with %d GPUs", count);
        known = count;
    }
    return known;
}

static CUdevice device_of(int gpu)
{
    CUdevice device = 0;
    gpu %= gpu_count();
    CU(cuDeviceGet, &device, gpu);
    return device;
}

CUcontext gpu_context(int gpu)
{
    CUcontext *slot = &contexts[gpu % gpu_count()];
    pthread_mutex_lock(&lock);
    if (!*slot) {
        CU(cuDevicePrimaryCtxRetain, slot, device_of(gpu));
    }
    CUcontext context = *slot;
    pthread_mutex_unlock(&lock);
    return context;
}

void gpu_replace_context(int gpu, CUcontext context)
{
    contexts[gpu % gpu_count()] = context;
}

void gpu_reset(int gpu)
{
    CU(cuDevicePrimaryCtxReset, device_of(gpu));
    CU(cuCtxSetCurrent, NULL);
    gpu_replace_context(gpu, NULL);
}

void *gpu_current_context(void)
{
    CUcontext context = NULL;
    if (library) {
        gpu_count();
        CU(cuCtxGetCurrent, &context);
    }
    return context;
}

static void enter(struct place place)
{
    CUcontext context = gpu_context(place.gpu);
    CUcontext current = gpu_current_context();
    if (!current) {
        CU(cuCtxSetCurrent, context);
    }
    CU(cuCtxPushCurrent, context);
}

static void leave(void)
{
    CUcontext context = NULL;
    CU(cuCtxPopCurrent, &context);
}

/* A block that lies across the seam of two equal mappings. */
struct two_pieces {
    CUmemAllocationProp properties;
    size_t piece; /* bytes in each mapping */
    size_t lead;  /* bytes from the first mapping's start to the block */
};

static struct two_pieces plan_pieces(struct place place, size_t bytes)
{
    struct two_pieces plan = {
        .properties.type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .properties.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device_of(place.gpu)},
    };
    size_t grain = 0;
    CU(cuMemGetAllocationGranularity, &grain, &plan.properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    REQUIRE(grain > 0, "the driver gives no allocation granularity");
    size_t first_half = bytes / 2 / CACHE_LINE * CACHE_LINE;
    plan.piece = (bytes - first_half + grain - 1) / grain * grain;
    plan.lead = plan.piece - first_half;
    return plan;
}

static CUdeviceptr map_pieces(struct place place, size_t bytes)
{
    struct two_pieces plan = plan_pieces(place, bytes);
    CUdeviceptr base = 0;
    CU(cuMemAddressReserve, &base, 2 * plan.piece, 0, 0, 0);
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle = 0;
        CU(cuMemCreate, &handle, plan.piece, &plan.properties, 0);
        CU(cuMemMap, base + i * plan.piece, plan.piece, 0, handle, 0);
        CU(cuMemRelease, handle);
    }
    CUmemAccessDesc access = {plan.properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CU(cuMemSetAccess, base, 2 * plan.piece, &access, 1);
    return base + plan.lead;
}

static void unmap_pieces(struct place place, CUdeviceptr block, size_t bytes)
{
    struct two_pieces plan = plan_pieces(place, bytes);
    CUdeviceptr base = block - plan.lead;
    CU(cuMemUnmap, base, plan.piece);
    CU(cuMemUnmap, base + plan.piece, plan.piece);
    CU(cuMemAddressFree, base, 2 * plan.piece);
}

void *gpu_alloc(struct place place, size_t bytes)
{
    CUdeviceptr address = 0;
    void *pinned = NULL;
    enter(place);
    if (place.memory == MEMORY_PINNED) {
        CU(cuMemHostAlloc, &pinned, bytes, 0);
    } else if (place.memory == MEMORY_MANAGED) {
        CU(cuMemAllocManaged, &address, bytes, CU_MEM_ATTACH_GLOBAL);
    } else if (place.memory == MEMORY_POOL) {
        CU(cuMemAllocAsync, &address, bytes, NULL);
        CU(cuStreamSynchronize, NULL);
    } else if (place.memory == MEMORY_VMM) {
        address = map_pieces(place, bytes);
    } else {
        CU(cuMemAlloc, &address, bytes);
    }
    leave();
    return pinned ? pinned : (void *)(uintptr_t)address;
}

void gpu_free(struct place place, void *block, size_t bytes)
{
    enter(place);
    if (place.memory == MEMORY_PINNED) {
        CU(cuMemFreeHost, block);
    } else if (place.memory == MEMORY_POOL) {
        CU(cuMemFreeAsync, (uintptr_t)block, NULL);
        CU(cuStreamSynchronize, NULL);
    } else if (place.memory == MEMORY_VMM) {
        unmap_pieces(place, (uintptr_t)block, bytes);
    } else {
        CU(cuMemFree, (uintptr_t)block);
    }
    leave();
}

void gpu_write(struct place place, void *to, const void *from, size_t bytes)
{
    enter(place);
    CU(cuMemcpyHtoD, (uintptr_t)to, from, bytes);
    CU(cuStreamSynchronize, NULL); /* a copy from pageable memory may return early */
    leave();
}

void gpu_read(struct place place, void *to, const void *from, size_t bytes)
{
    enter(place);
    CU(cuMemcpyDtoH, to, (uintptr_t)from, bytes);
    leave();
}
