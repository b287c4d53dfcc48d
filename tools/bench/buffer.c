/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Host buffers, and GPU buffers through the CUDA driver. The driver is loaded at run time and its
 * few functions are declared here, so that any mpicc builds the benchmark without a toolkit.
 */
#include "buffer.h"

#include <dlfcn.h>
#include <errno.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    HOST_ALIGNMENT = 4096,
    CACHE_LINE = 64,
    MANAGED_ATTACH_GLOBAL = 1
};

const char *const memory_names[] = {"host", "device", "managed", NULL};

/* Device addresses are 64-bit integers in cuda.h, which the ABI passes just like pointers. */
_Static_assert(sizeof(void *) == sizeof(uint64_t), "CUDA needs a 64-bit platform");

static struct {
    int (*cuGetErrorName)(int status, const char **name);
    int (*cuInit)(unsigned flags);
    int (*cuDeviceGetCount)(int *count);
    int (*cuDeviceGet)(int *device, int ordinal);
    int (*cuDeviceGetName)(char *name, int length, int device);
    int (*cuDevicePrimaryCtxRetain)(void **context, int device);
    int (*cuCtxSetCurrent)(void *context);
    int (*cuCtxSynchronize)(void);
    int (*cuMemAlloc_v2)(void **address, size_t bytes);
    int (*cuMemAllocManaged)(void **address, size_t bytes, unsigned flags);
    int (*cuMemFree_v2)(void *address);
    int (*cuMemcpyHtoD_v2)(void *target, const void *source, size_t bytes);
    int (*cuMemcpyDtoH_v2)(void *target, const void *source, size_t bytes);
    int (*cuMemcpy)(void *target, const void *source, size_t bytes);
} driver;

#define LOAD(library, function) load_function(library, #function, &driver.function)
#define CALL(function, ...) require_success(driver.function(__VA_ARGS__), #function)

_Noreturn void fail(const char *format, ...)
{
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "%s: %s\n", program_invocation_short_name, cause);

    int initialized = 0;
    MPI_Initialized(&initialized);
    if (initialized) {
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    exit(EXIT_FAILURE);
}

static void require_success(int status, const char *function)
{
    if (status != 0) {
        const char *name = NULL;
        driver.cuGetErrorName(status, &name);
        fail("%s failed with %s (%d)", function, name ? name : "an unknown error", status);
    }
}

static void load_function(void *library, const char *name, void *slot)
{
    void *address = dlsym(library, name);
    if (!address) {
        fail("the CUDA driver has no %s; install a newer one", name);
    }
    memcpy(slot, &address, sizeof address);
}

static void load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) {
        fail("GPU memory needs the NVIDIA driver: %s", dlerror());
    }
    LOAD(library, cuGetErrorName);
    LOAD(library, cuInit);
    LOAD(library, cuDeviceGetCount);
    LOAD(library, cuDeviceGet);
    LOAD(library, cuDeviceGetName);
    LOAD(library, cuDevicePrimaryCtxRetain);
    LOAD(library, cuCtxSetCurrent);
    LOAD(library, cuCtxSynchronize);
    LOAD(library, cuMemAlloc_v2);
    LOAD(library, cuMemAllocManaged);
    LOAD(library, cuMemFree_v2);
    LOAD(library, cuMemcpy);
    LOAD(library, cuMemcpyHtoD_v2);
    LOAD(library, cuMemcpyDtoH_v2);
}

/* Before MPI_Init only the launcher knows a process's place on its node. */
static unsigned long local_rank(void)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                            "MV2_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = getenv(variables[i]);
        if (value) {
            return strtoul(value, NULL, 10);
        }
    }
    return 0;
}

bool memory_has_gpu(void)
{
    int count = 0;
    if (!dlopen("libcuda.so.1", RTLD_NOW)) {
        return false;
    }
    load_driver();
    return driver.cuInit(0) == 0 && driver.cuDeviceGetCount(&count) == 0 && count > 0;
}

const char *memory_start_gpu(void)
{
    static char name[128];
    int count = 0;
    int device = 0;
    void *context = NULL;
    load_driver();
    CALL(cuInit, 0);
    CALL(cuDeviceGetCount, &count);
    if (count < 1) {
        fail("no GPU is visible; check CUDA_VISIBLE_DEVICES");
    }
    CALL(cuDeviceGet, &device, (int)(local_rank() % (unsigned long)count));
    CALL(cuDeviceGetName, name, sizeof name, device);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxSetCurrent, context);
    return name;
}

void *memory_zeroed(size_t bytes)
{
    void *memory = calloc(bytes, 1);
    if (!memory) {
        fail("cannot allocate %zu bytes of host memory", bytes);
    }
    return memory;
}

buffer_t buffer_allocate(memory_kind_t kind, size_t bytes)
{
    size_t pages = (bytes + HOST_ALIGNMENT - 1) / HOST_ALIGNMENT;
    buffer_t buffer = {.kind = kind, .view = aligned_alloc(HOST_ALIGNMENT, pages * HOST_ALIGNMENT)};
    if (!buffer.view) {
        fail("cannot allocate %zu bytes of host memory; lower --sizes", bytes);
    }
    if (kind == MEMORY_DEVICE) {
        CALL(cuMemAlloc_v2, &buffer.data, bytes);
    } else if (kind == MEMORY_MANAGED) {
        CALL(cuMemAllocManaged, &buffer.data, bytes, MANAGED_ATTACH_GLOBAL);
    } else {
        buffer.data = buffer.view;
    }
    return buffer;
}

void buffer_free(buffer_t *buffer)
{
    if (buffer->kind != MEMORY_HOST) {
        CALL(cuMemFree_v2, buffer->data);
    }
    free(buffer->view);
}

void buffer_copy(const buffer_t *to, const buffer_t *from, size_t bytes)
{
    if (to->kind == MEMORY_HOST) {
        memcpy(to->data, from->data, bytes);
    } else {
        CALL(cuMemcpy, to->data, from->data, bytes);
        require_success(driver.cuCtxSynchronize(), "cuCtxSynchronize");
    }
}

void buffer_upload(const buffer_t *buffer, size_t bytes)
{
    if (buffer->kind != MEMORY_HOST) {
        CALL(cuMemcpyHtoD_v2, buffer->data, buffer->view, bytes);
        /* A copy from pageable memory may return before its bytes have reached the GPU. */
        require_success(driver.cuCtxSynchronize(), "cuCtxSynchronize");
    }
}

void buffer_download(const buffer_t *buffer, size_t bytes)
{
    if (buffer->kind != MEMORY_HOST) {
        CALL(cuMemcpyDtoH_v2, buffer->view, buffer->data, bytes);
    }
}

void buffer_rewrite(const buffer_t *buffer, size_t offset, size_t bytes)
{
    char *view = (char *)buffer->view + offset;
    if (buffer->kind != MEMORY_HOST && bytes > 0) {
        buffer_upload(&(buffer_t){buffer->kind, (char *)buffer->data + offset, view}, bytes);
        return;
    }
    volatile char *lines = view;
    for (size_t at = 0; at < bytes; at += CACHE_LINE - (offset + at) % CACHE_LINE) {
        char value = lines[at];
        lines[at] = value;
    }
}

void buffer_read(const buffer_t *buffer, size_t bytes)
{
    if (buffer->kind != MEMORY_HOST && bytes > 0) {
        buffer_download(buffer, bytes);
        return;
    }
    const volatile char *lines = buffer->view;
    for (size_t at = 0; at < bytes; at += CACHE_LINE) {
        (void)lines[at];
    }
}
