/* SPDX-License-Identifier: BSD-3-Clause */
/* CUDA IPC handles, for the other cuda_*.c files. */
#ifndef XHD_COMMON_CUDA_IPC_H
#define XHD_COMMON_CUDA_IPC_H

#include "mca/common/xhd/cuda_context.h"

bool xhd_cuda_export(const xhd_gpu_t *gpu, CUdeviceptr base, xhd_ipc_handle_t *handle,
                     xhd_reason_t *why_not);

/* Returns the base of the mapping, or 0. */
CUdeviceptr xhd_cuda_open(const xhd_gpu_t *gpu, const xhd_ipc_handle_t *handle,
                          xhd_reason_t *why_not);

#endif
