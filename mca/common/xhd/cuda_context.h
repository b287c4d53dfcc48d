/* SPDX-License-Identifier: BSD-3-Clause */
/* What xhd keeps for each CUDA context. Private to the cuda_*.c files. */
#ifndef XHD_COMMON_CUDA_CONTEXT_H
#define XHD_COMMON_CUDA_CONTEXT_H

#include <pthread.h>

#include "mca/common/xhd/cuda_driver.h"
#include "mca/common/xhd/gpu.h"

#define XHD_MOST_IDLE_ROOMS 32

struct xhd_gpu {
    CUcontext context;
    CUdevice device;
    bool retained; /* we hold a reference to the primary context */
    int ordinal, multiprocessors, max_pitch;
    xhd_gpu_identity_t identity;

    /* A context can be reset or destroyed behind our back, and its handle can come back. Buffer
     * ids do not, so an allocation that still has its id shows that our handles are still good.
     * While the GPU is too full for one, the record keeps nothing between calls. */
    CUdeviceptr witness;
    unsigned long long witness_id;
    xhd_reason_t no_memory; /* why there is no witness */
    bool gone;

    CUmodule module;
    CUfunction kernels[XHD_MAX_KERNELS];
    bool has_loaded_kernels;
    xhd_verdict_t verdicts[XHD_KERNEL_KINDS];
    xhd_queue_t *idle_queues;
    CUdeviceptr idle_rooms[XHD_MOST_IDLE_ROOMS]; /* apart, since few calls need one */
    int idle_room_count;
    struct xhd_mapping *mappings;
    xhd_gpu_t *next;
};

/* Guards the list of GPUs, their mutable members and the arenas. Never held while waiting for a
 * queue. */
extern pthread_mutex_t xhd_cuda_lock;

static inline bool xhd_cuda_enter(const xhd_gpu_t *gpu, xhd_reason_t *why_not)
{
    return xhd_cuda_enter_context(gpu->context, why_not);
}

#endif
