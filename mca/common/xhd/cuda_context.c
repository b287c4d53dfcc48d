/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/cuda_context.h"

pthread_mutex_t xhd_cuda_lock = PTHREAD_MUTEX_INITIALIZER;

void *xhd_gpu_context(const xhd_gpu_t *gpu)
{
    return gpu->context;
}

const xhd_gpu_identity_t *xhd_gpu_identity(const xhd_gpu_t *gpu)
{
    return &gpu->identity;
}

/* The driver is asked each time, since a pin dies with the context that made it. */
bool xhd_gpu_pin(xhd_gpu_t *gpu, void *base, size_t bytes)
{
    xhd_reason_t why_not;
    bool pinned = xhd_cuda_describe(base).type == CU_MEMORYTYPE_HOST;

    if (!pinned && xhd_cuda_enter(gpu, &why_not)) {
        pinned = XHD_CU(&why_not, MemHostRegister, base, bytes, CU_MEMHOSTREGISTER_PORTABLE);
        xhd_cuda_leave();
    }
    if (!pinned) {
        xhd_note("device buffers are staged through pageable memory: %s", why_not.text);
    }
    return pinned;
}

bool xhd_gpu_unpin(void *base)
{
    const xhd_cuda_pointer_t pointer = xhd_cuda_describe(base);

    if (pointer.type != CU_MEMORYTYPE_HOST) {
        return true;
    }
    if (xhd_cuda_push(pointer.context) != CUDA_SUCCESS) {
        return false;
    }
    const bool unpinned = xhd_cu.MemHostUnregister(base) == CUDA_SUCCESS;
    xhd_cuda_leave();
    return unpinned;
}

xhd_verdict_t xhd_gpu_verdict(xhd_gpu_t *gpu, xhd_kernel_kind_t kind)
{
    pthread_mutex_lock(&xhd_cuda_lock);
    const xhd_verdict_t verdict = gpu->verdicts[kind];
    pthread_mutex_unlock(&xhd_cuda_lock);
    return verdict;
}

void xhd_gpu_set_verdict(xhd_gpu_t *gpu, xhd_kernel_kind_t kind, const xhd_verdict_t *verdict)
{
    pthread_mutex_lock(&xhd_cuda_lock);
    gpu->verdicts[kind] = *verdict;
    pthread_mutex_unlock(&xhd_cuda_lock);
}
