/* SPDX-License-Identifier: BSD-3-Clause */
/* What the other cuda_*.c files need of a queue. */
#ifndef XHD_COMMON_CUDA_QUEUE_H
#define XHD_COMMON_CUDA_QUEUE_H

#include "mca/common/xhd/cuda_context.h"

#define XHD_QUEUE_EVENTS 64

struct xhd_queue {
    xhd_gpu_t *gpu;
    CUstream stream;
    CUdeviceptr room;
    CUevent events[XHD_QUEUE_EVENTS];
    xhd_mark_t marked, reached;
    bool unmarked_work, failed;
    xhd_reason_t failure;
    xhd_queue_t *next;
};

/* In the GPU's context: destroys its idle queues and rooms, or only forgets them if it is gone. */
void xhd_cuda_drop_queues(xhd_gpu_t *gpu);

#endif
