/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/cuda_driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include "mca/common/xhd/gpu.h"

xhd_cuda_driver_t xhd_cu;

static PFN_cuGetProcAddress_v11030 get_address;

void *xhd_cuda_find(const char *name, int version)
{
    void *function = NULL;

    if (get_address == NULL ||
        get_address(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM) != CUDA_SUCCESS) {
        return NULL;
    }
    return function;
}

/* The library stays loaded: the program may start CUDA at any time, and may outlive us. */
static void load(void)
{
#define ROW(name, version) {"cu" #name, version, (void **)&xhd_cu.name},
    const struct {
        const char *name;
        int version;
        void **function;
    } wanted[] = {XHD_CUDA_FUNCTIONS(ROW)};

    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (library == NULL) {
        return;
    }
    /* A bare name gives a function's oldest signature, which is the one wanted of this alone. */
    get_address = (PFN_cuGetProcAddress_v11030)dlsym(library, "cuGetProcAddress");

    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        *wanted[i].function = xhd_cuda_find(wanted[i].name, wanted[i].version);
        if (*wanted[i].function == NULL) {
            xhd_reason_t why_not;

            xhd_cu.lacking = wanted[i].name;
            xhd_cuda_succeeded(CUDA_ERROR_NOT_SUPPORTED, wanted[i].name, &why_not);
            xhd_note("device buffers are not supported: %s", why_not.text);
            return;
        }
    }
    xhd_cu.loaded = true;
}

void xhd_gpu_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
}

bool xhd_gpu_has_driver(xhd_reason_t *why_not)
{
    xhd_explain(why_not, "there is no libcuda.so.1");
    xhd_cuda_succeeded(CUDA_SUCCESS, NULL, why_not); /* names a function that the driver lacks */
    return xhd_cu.loaded;
}

bool xhd_cuda_succeeded(CUresult result, const char *function, xhd_reason_t *why_not)
{
    if (xhd_cu.lacking != NULL) {
        xhd_explain(why_not,
                    "libcuda.so.1 does not offer %s; xhd needs a driver for CUDA 11.4 or newer",
                    xhd_cu.lacking);
    } else if (result != CUDA_SUCCESS) {
        const char *name = NULL;

        xhd_cu.GetErrorName(result, &name);
        xhd_explain(why_not, "%s gave %s", function, name != NULL ? name : "an unknown error");
    }
    return result == CUDA_SUCCESS;
}

static _Thread_local struct {
    int depth;
    CUstreamCaptureMode programs_mode;
} pushed;

CUresult xhd_cuda_push(CUcontext context)
{
    const CUresult result = xhd_cu.CtxPushCurrent(context);

    if (result == CUDA_SUCCESS && pushed.depth++ == 0) {
        pushed.programs_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        xhd_cu.ThreadExchangeStreamCaptureMode(&pushed.programs_mode);
    }
    return result;
}

void xhd_cuda_leave(void)
{
    CUcontext ours;

    if (--pushed.depth == 0) {
        xhd_cu.ThreadExchangeStreamCaptureMode(&pushed.programs_mode);
    }
    xhd_cu.CtxPopCurrent(&ours);
}

void *xhd_gpu_current_context(void)
{
    CUcontext context;

    return xhd_cu.loaded && xhd_cu.CtxGetCurrent(&context) == CUDA_SUCCESS ? context : NULL;
}

bool xhd_gpu_enter_context(void *context)
{
    return context != NULL && xhd_cuda_push(context) == CUDA_SUCCESS;
}

void xhd_gpu_leave_context(void)
{
    xhd_cuda_leave();
}

xhd_cuda_pointer_t xhd_cuda_describe(const void *address)
{
    CUpointer_attribute keys[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    xhd_cuda_pointer_t found = {0};
    void *values[] = {&found.type,      &found.managed, &found.ordinal, &found.context,
                      &found.buffer_id, &found.start,   &found.bytes};

    const CUresult absence =
        xhd_cu.lacking != NULL ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_NOT_INITIALIZED;
    const CUresult result = xhd_cu.loaded
                                ? xhd_cu.PointerGetAttributes(sizeof keys / sizeof *keys, keys,
                                                              values, (CUdeviceptr)address)
                                : absence;

    if (result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED) {
        return (xhd_cuda_pointer_t){.no_cuda = true};
    }
    return result == CUDA_SUCCESS ? found : (xhd_cuda_pointer_t){.error = result};
}
