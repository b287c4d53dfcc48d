/* SPDX-License-Identifier: BSD-3-Clause */
/* The CUDA driver's functions, found at run time so that one binary serves nodes without a GPU. */
#ifndef XHD_COMMON_CUDA_DRIVER_H
#define XHD_COMMON_CUDA_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>
#include <stdbool.h>

#include "mca/common/xhd/message.h"

/* Each function with the version of the signature that we call it by. */
#define XHD_CUDA_FUNCTIONS(X)         \
    X(CtxGetApiVersion, 3020)         \
    X(CtxGetCurrent, 4000)            \
    X(CtxPopCurrent, 4000)            \
    X(CtxPushCurrent, 4000)           \
    X(DeviceGet, 2000)                \
    X(DeviceGetAttribute, 2000)       \
    X(DeviceGetUuid, 11040)           \
    X(DevicePrimaryCtxRelease, 11000) \
    X(DevicePrimaryCtxRetain, 7000)   \
    X(EventCreate, 2000)              \
    X(EventDestroy, 4000)             \
    X(EventQuery, 2000)               \
    X(EventRecord, 2000)              \
    X(GetErrorName, 6000)             \
    X(IpcCloseMemHandle, 4010)        \
    X(IpcGetMemHandle, 4010)          \
    X(IpcOpenMemHandle, 11000)        \
    X(LaunchKernel, 4000)             \
    X(MemAlloc, 3020)                 \
    X(MemFree, 3020)                  \
    X(MemHostRegister, 6050)          \
    X(MemHostUnregister, 4000)        \
    X(Memcpy2DAsync, 3020)            \
    X(MemcpyAsync, 4000)              \
    X(ModuleGetFunction, 2000)        \
    X(ModuleLoadData, 2000)           \
    X(ModuleUnload, 2000)             \
    X(PointerGetAttributes, 7000)     \
    X(StreamCreate, 2000)             \
    X(StreamDestroy, 4000)            \
    X(StreamGetCtx, 9020)             \
    X(StreamIsCapturing, 10000)       \
    X(StreamQuery, 2000)              \
    X(StreamSynchronize, 2000)        \
    X(ThreadExchangeStreamCaptureMode, 10010)

#define XHD_CUDA_MEMBER(name, version) PFN_cu##name##_v##version name;

typedef struct {
    bool loaded;
    const char *lacking; /* the function that a driver which is there does not offer */
    XHD_CUDA_FUNCTIONS(XHD_CUDA_MEMBER)
} xhd_cuda_driver_t;

extern xhd_cuda_driver_t xhd_cu;

/* A function that not every driver has, or NULL. */
void *xhd_cuda_find(const char *name, int version);

/* Calls cu<name>. On failure it explains and yields false. */
#define XHD_CU(why_not, name, ...) xhd_cuda_succeeded(xhd_cu.name(__VA_ARGS__), "cu" #name, why_not)

bool xhd_cuda_succeeded(CUresult result, const char *function, xhd_reason_t *why_not);

/* Makes the context current for this thread, until xhd_cuda_leave(). Meanwhile xhd's calls do not
 * spoil a graph that the program is capturing on some other stream. */
CUresult xhd_cuda_push(CUcontext context);
void xhd_cuda_leave(void);

static inline bool xhd_cuda_enter_context(CUcontext context, xhd_reason_t *why_not)
{
    return xhd_cuda_succeeded(xhd_cuda_push(context), "cuCtxPushCurrent", why_not);
}

/* What the driver knows of an address: all zeroes for pageable memory. */
typedef struct {
    bool no_cuda; /* CUDA is not running, so all memory is pageable */
    unsigned type, managed;
    int ordinal;
    CUcontext context; /* none for pool and VMM memory */
    unsigned long long buffer_id;
    CUdeviceptr start; /* of the allocation */
    size_t bytes;      /* of the allocation */
    CUresult error;    /* of a driver that is running */
} xhd_cuda_pointer_t;

xhd_cuda_pointer_t xhd_cuda_describe(const void *address);

#endif
