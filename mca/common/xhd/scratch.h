/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Host scratch memory, shared by all communicators of the process. A call borrows a block and
 * gives it back, so nothing is allocated once warm. Only the pages that are touched take memory.
 */
#ifndef XHD_COMMON_SCRATCH_H
#define XHD_COMMON_SCRATCH_H

#include <stdbool.h>
#include <stddef.h>

#include "mca/common/xhd/gpu.h"

#define XHD_SCRATCH_ALIGNMENT 128

typedef struct xhd_scratch {
    char *base; /* aligned to XHD_SCRATCH_ALIGNMENT */
    size_t bytes;
    bool pin_refused;
    struct xhd_scratch *next;
} xhd_scratch_t;

/* Between calls the pool keeps up to 64 MiB, or else this much, which an ordinary call needs. Comes
 * before the first call. */
void xhd_scratch_expect(size_t bytes);

/* Given a GPU, the block is pinned if it can be. Prints the error and returns NULL on failure. It
 * never waits for another call's block: that call may be waiting for a peer that waits for ours. */
xhd_scratch_t *xhd_scratch_borrow(size_t bytes, xhd_gpu_t *pin_for);

/* Accepts NULL. */
void xhd_scratch_return(xhd_scratch_t *block);

/* Frees the blocks that are not borrowed. */
void xhd_scratch_trim(void);

#endif
