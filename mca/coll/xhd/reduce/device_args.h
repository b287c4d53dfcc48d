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

/* For xhd_copy: up to 8 copies at once, none of which overlaps another's target. */
typedef struct {
    const void *source[XHD_KERNEL_SOURCES];
    void *target[XHD_KERNEL_SOURCES];
    uint64_t bytes[XHD_KERNEL_SOURCES]; /* 0 for those that are not used */
    uint64_t longest;
} xhd_copy_args_t;

/* Equally long runs of a buffer, and where they lie when packed. */
typedef struct {
    char *start;
    int64_t pitch;
    uint32_t packed, packed_pitch, bytes, count;
} xhd_kernel_rows_t;

/* As many as fit the 4 KiB of a kernel's parameters. */
#define XHD_KERNEL_ROWS 126

/* For xhd_pack, which also unpacks. So many thread blocks share each entry of `rows`. */
typedef struct {
    char *packed;
    uint32_t count, blocks_per_entry, unpacks;
    xhd_kernel_rows_t rows[XHD_KERNEL_ROWS];
} xhd_pack_args_t;

#endif
