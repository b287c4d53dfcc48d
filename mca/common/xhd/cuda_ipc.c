/* SPDX-License-Identifier: BSD-3-Clause */
/* CUDA IPC handles, and mappings of the program's own buffers, which last for one call. */
#include "mca/common/xhd/cuda_ipc.h"

#include <string.h>

#include "mca/common/xhd/cuda_queue.h"

bool xhd_buffer_export(xhd_queue_t *queue, const void *address, xhd_buffer_pass_t *pass,
                       xhd_reason_t *why_not)
{
    const xhd_cuda_pointer_t pointer = xhd_cuda_describe(address);

    if (pointer.managed || pointer.context == NULL) {
        xhd_explain(why_not, "managed, pool and VMM memory cannot be mapped by a peer");
        return false;
    }
    pass->offset = (CUdeviceptr)address - pointer.start;
    return xhd_cuda_export(queue->gpu, pointer.start, &pass->handle, why_not);
}

char *xhd_buffer_open(xhd_queue_t *queue, const xhd_buffer_pass_t *pass, xhd_reason_t *why_not)
{
    const CUdeviceptr base = xhd_cuda_open(queue->gpu, &pass->handle, why_not);

    return base != 0 ? (char *)base + pass->offset : NULL;
}

void xhd_buffer_close(xhd_queue_t *queue, const xhd_buffer_pass_t *pass, char *address)
{
    xhd_reason_t ignored;
    const bool entered = xhd_cuda_enter(queue->gpu, &ignored);

    /* The owner may free the memory next, so this is tried in the caller's context, if need be. */
    xhd_cu.IpcCloseMemHandle((CUdeviceptr)address - pass->offset);
    if (entered) {
        xhd_cuda_leave();
    }
}

bool xhd_cuda_export(const xhd_gpu_t *gpu, CUdeviceptr base, xhd_ipc_handle_t *handle,
                     xhd_reason_t *why_not)
{
    CUipcMemHandle theirs = {0};

    _Static_assert(sizeof theirs == sizeof *handle, "the size of an IPC handle");
    if (!xhd_cuda_enter(gpu, why_not)) {
        return false;
    }
    const bool exported = XHD_CU(why_not, IpcGetMemHandle, &theirs, base);
    xhd_cuda_leave();
    memcpy(handle, &theirs, sizeof theirs);
    return exported;
}

CUdeviceptr xhd_cuda_open(const xhd_gpu_t *gpu, const xhd_ipc_handle_t *handle,
                          xhd_reason_t *why_not)
{
    CUipcMemHandle theirs;
    CUdeviceptr base;

    if (!xhd_cuda_enter(gpu, why_not)) {
        return 0;
    }
    memcpy(&theirs, handle, sizeof theirs);
    const bool opened =
        XHD_CU(why_not, IpcOpenMemHandle, &base, theirs, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    xhd_cuda_leave();
    return opened ? base : 0;
}
