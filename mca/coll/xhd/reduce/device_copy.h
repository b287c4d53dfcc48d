/* SPDX-License-Identifier: BSD-3-Clause */
/* Kernels that do the work of many copies in one launch. */
#ifndef XHD_REDUCE_DEVICE_COPY_H
#define XHD_REDUCE_DEVICE_COPY_H

#include "mca/coll/xhd/reduce/device_args.h"
#include "mca/common/xhd/gpu.h"

/* Copies between device memory that are gathered to run at once, so that the links to all peers are
 * busy together. None may depend on another. All zeroes at first. */
typedef struct {
    xhd_queue_t *queue;
    int count;
    xhd_copy_args_t args;
} xhd_copies_t;

void xhd_copies_add(xhd_copies_t *copies, xhd_queue_t *queue, char *to, const char *from,
                    size_t bytes);

/* Enqueues those that are left. */
void xhd_copies_launch(xhd_copies_t *copies);

/* Converts between the queue's room and the rows that are in `args`, and empties it. */
void xhd_pack_launch(xhd_pack_args_t *args, xhd_queue_t *queue);

/* Whether both kernels work on this GPU. The first call tries them. */
bool xhd_copy_kernels_work(xhd_gpu_t *gpu, xhd_reason_t *why_not);

/* Like xhd_arena_import(), for the arena of another GPU that kernels are to load from. Copies can
 * work where such loads do not, so the first call for an arena tries those too. */
char *xhd_arena_import_for_kernels(const xhd_arena_pass_t *pass, xhd_queue_t *queue,
                                   xhd_reason_t *why_not);

#endif
