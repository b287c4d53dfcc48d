/* SPDX-License-Identifier: BSD-3-Clause */
/* Registering by dma-buf or nvidia-peermem, and flushing. */
#include "mca/btl/xgdr/device/path.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "opal/align.h"

#include "mca/common/xhd/gpu.h"

/* A driver may lack any of these. */
#define OPTIONAL_FUNCTIONS(X)             \
    X(CtxGetDevice, 2000)                 \
    X(DeviceGetPCIBusId, 4010)            \
    X(FlushGPUDirectRDMAWrites, 11030)    \
    X(MemGetHandleForAddressRange, 11070) \
    X(PointerSetAttribute, 6000)

static struct {
    bool searched;
    OPTIONAL_FUNCTIONS(XHD_CUDA_MEMBER)
} cu;

static xgdr_fifo_t paths;

static void find_functions(void)
{
#define FIND(name, version) cu.name = (PFN_cu##name##_v##version)xhd_cuda_find("cu" #name, version);
    if (!cu.searched && xhd_cu.loaded) {
        cu.searched = true;
        OPTIONAL_FUNCTIONS(FIND)
    }
}

bool xgdr_current_gpu(xgdr_bus_id_t *bus_id)
{
    CUdevice device;

    find_functions();
    return cu.CtxGetDevice != NULL && cu.DeviceGetPCIBusId != NULL &&
           cu.CtxGetDevice(&device) == CUDA_SUCCESS &&
           cu.DeviceGetPCIBusId(bus_id->text, sizeof bus_id->text, device) == CUDA_SUCCESS;
}

bool xgdr_gpu_of(void *context, xgdr_bus_id_t *bus_id)
{
    if (xhd_cuda_push(context) != CUDA_SUCCESS) {
        return false;
    }
    const bool is_known = xgdr_current_gpu(bus_id);

    xhd_cuda_leave();
    return is_known;
}

void *xgdr_context_for(const void *buffer, xhd_reason_t *why_not)
{
    xhd_gpu_t *gpu = NULL;

    xhd_gpu_start();
    xhd_explain(why_not, "the CUDA driver does not know the buffer");
    return xhd_gpu_locate(buffer, &gpu, why_not) && gpu != NULL ? xhd_gpu_context(gpu) : NULL;
}

bool xgdr_event_query(void *context, void *event, bool *passed, xhd_reason_t *why_not)
{
    if (context != NULL && !xhd_cuda_enter_context(context, why_not)) {
        return false;
    }
    const CUresult result = xhd_cu.EventQuery(event);

    if (context != NULL) {
        xhd_cuda_leave();
    }
    *passed = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY || xhd_cuda_succeeded(result, "cuEventQuery", why_not);
}

static struct ibv_mr *register_dma_buf(struct ibv_pd *pd, uintptr_t base, size_t bytes,
                                       unsigned access, xhd_reason_t *why_not)
{
    struct ibv_mr *mr;
    int file;
    const CUresult result =
        cu.MemGetHandleForAddressRange(&file, base, bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);

    if (!xhd_cuda_succeeded(result, "cuMemGetHandleForAddressRange", why_not)) {
        errno = result == CUDA_ERROR_OUT_OF_MEMORY ? ENOMEM : EINVAL;
        return NULL;
    }
    XGDR_IBV_NEW(why_not, mr, reg_dmabuf_mr, pd, 0, bytes, base, file, (int)access);
    close(file);
    return mr;
}

struct ibv_mr *xgdr_path_register(const xgdr_path_t *path, uintptr_t base, size_t bytes,
                                  unsigned access, xhd_reason_t *why_not)
{
    const uintptr_t page = sysconf(_SC_PAGESIZE), start = OPAL_DOWN_ALIGN(base, page, uintptr_t);
    const size_t length = OPAL_ALIGN(base + bytes, page, uintptr_t) - start;
    struct ibv_pd *pd = path->rail->domain.pd;
    struct ibv_mr *mr;

    /* Else the program's "synchronous" copy could still be running when the NIC reads. VMM memory
     * has no such attribute, so a refusal is no error. */
    if (cu.PointerSetAttribute != NULL) {
        cu.PointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, base);
    }

    /* Device memory is read only after a completion and its flush, so no order of writes matters.
     */
    access |= IBV_ACCESS_RELAXED_ORDERING;
    if (path->method == XGDR_DMA_BUF) {
        return register_dma_buf(pd, start, length, access, why_not);
    }
    mr = xgdr_ibv.reg_mr_iova2(pd, (void *)start, length, start, access);
    xgdr_verb_created(mr, "ibv_reg_mr", why_not);
    return mr;
}

bool xgdr_path_flush(const xgdr_path_t *path, CUcontext context, xhd_reason_t *why_not)
{
    if (path->flush != XGDR_FLUSH_BY_DRIVER) {
        return true;
    }
    if (!xhd_cuda_enter_context(context, why_not)) {
        return false;
    }
    const CUresult result =
        cu.FlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                    CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER);

    xhd_cuda_leave();
    return xhd_cuda_succeeded(result, "cuFlushGPUDirectRDMAWrites", why_not);
}

/* Zero, the cautious answer for each that we ask, if the driver does not know it. */
static int attribute(const xgdr_path_t *path, CUdevice_attribute which)
{
    CUdevice device;
    int value;

    return xhd_cu.DeviceGet(&device, path->ordinal) == CUDA_SUCCESS &&
                   xhd_cu.DeviceGetAttribute(&value, which, device) == CUDA_SUCCESS
               ? value
               : 0;
}

/* A completion in host memory can overtake the data on its way to the GPU. A read cannot. */
static xgdr_flush_t choose_flush(const xgdr_path_t *path)
{
    if (attribute(path, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
        CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER) {
        return XGDR_FLUSH_NONE;
    }
    return cu.FlushGPUDirectRDMAWrites != NULL &&
                   (attribute(path, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
                    CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST)
               ? XGDR_FLUSH_BY_DRIVER
               : XGDR_FLUSH_BY_READ;
}

xgdr_path_t *xgdr_path_create(xgdr_rail_t *rail, int ordinal)
{
    xgdr_path_t *path = malloc(sizeof *path);

    if (path != NULL) {
        find_functions();
        *path = (xgdr_path_t){.rail = rail, .ordinal = ordinal};
        path->flush = choose_flush(path);
    }
    return path;
}

bool xgdr_path_supports(const xgdr_path_t *path, xgdr_method_t method)
{
    return method == XGDR_DMA_BUF ? cu.MemGetHandleForAddressRange != NULL &&
                                        attribute(path, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)
                                  : attribute(path, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED);
}

void xgdr_path_publish(xgdr_path_t *path)
{
    xgdr_fifo_push(&paths, path);
}

const xgdr_path_t *xgdr_path_find(const xgdr_rail_t *rail, int ordinal)
{
    XGDR_FOREACH (const xgdr_path_t, path, &paths) {
        if (path->rail == rail && path->ordinal == ordinal) {
            return path;
        }
    }
    return NULL;
}

void xgdr_paths_free(void)
{
    for (xgdr_path_t *path; (path = xgdr_fifo_pop(&paths)) != NULL;) {
        free(path);
    }
}
