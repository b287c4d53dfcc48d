/* SPDX-License-Identifier: BSD-3-Clause */
/* What the host passes to a device kernel. */
#ifndef XHD_REDUCE_DEVICE_ARGS_H
#define XHD_REDUCE_DEVICE_ARGS_H

#include <stdint.h>

#define XHD_KERNEL_SOURCES 8
#define XHD_KERNEL_THREADS 256
#define XHD_KERNEL_PACKET 16

/*
 * The kernel reduces `sources` vectors (1 to 8) in tree order and writes the result to each
 * target up to the first NULL. Pointers need no alignment. A target may be one of the sources, but
 * may not overlap one in any other way.
 */
typedef struct {
    const void *source[XHD_KERNEL_SOURCES];
    void *target[XHD_KERNEL_SOURCES];
    uint64_t bytes;
    uint32_t sources;
} xhd_kernel_args_t;

#endif
