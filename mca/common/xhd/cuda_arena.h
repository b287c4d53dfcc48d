/* SPDX-License-Identifier: BSD-3-Clause */
/* What the other cuda_*.c files need of the arenas. */
#ifndef XHD_COMMON_CUDA_ARENA_H
#define XHD_COMMON_CUDA_ARENA_H

#include "mca/common/xhd/cuda_context.h"

/* Frees the GPU's arenas and mappings within its context, or only forgets them if that is gone. */
void xhd_cuda_drop_arenas(xhd_gpu_t *gpu);

#endif
