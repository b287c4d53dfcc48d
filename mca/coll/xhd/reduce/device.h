/* SPDX-License-Identifier: BSD-3-Clause */
/* Reducing on a GPU. */
#ifndef XHD_REDUCE_DEVICE_H
#define XHD_REDUCE_DEVICE_H

#include "mca/coll/xhd/reduce/reduction.h"
#include "mca/coll/xhd/reduce/table.h"
#include "mca/common/xhd/gpu.h"

/* Filled for the vector rows of the table. */
extern const xhd_kernel_t xhd_device_kernels[XHD_OP_COUNT][XHD_TYPE_COUNT];

/* For device_copy.c. */
extern const xhd_kernel_t xhd_copy_kernel, xhd_pack_kernel;

/* In the program's thread, before a call that may launch one. CUDA otherwise loads a kernel at its
 * first launch, which may wait for the whole context in the middle of Open MPI's progress. */
void xhd_device_load_kernels(xhd_gpu_t *gpu);

void xhd_reduce_on_device(const xhd_kernel_t *kernel, const xhd_reduction_t *job,
                          xhd_queue_t *queue);

/* Reduces up to XHD_KERNEL_SOURCES vectors into as many targets. */
void xhd_reduce_for_all(const xhd_kernel_t *kernel, char *const *sources, char *const *targets,
                        int count, size_t bytes, xhd_queue_t *queue);

/* Whether the kernels work on this GPU. The first call tries them on `room`, 13 KiB of
 * its memory. */
bool xhd_device_kernels_work(xhd_gpu_t *gpu, xhd_queue_t *queue, char *room, xhd_reason_t *why_not);

#endif
