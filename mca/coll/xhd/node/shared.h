/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Memory that a group shares, with an equal part for each rank. It is a System V segment of mode
 * 0600 that is removed as soon as it is made, so it takes no file and no room in /dev/shm, and
 * nothing is left behind however the job ends.
 *
 * Each process keeps to its share of the node's budget, so ranks need not count together.
 */
#ifndef XHD_NODE_SHARED_H
#define XHD_NODE_SHARED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mca/common/xhd/message.h"

#define XHD_SHARED_BYTES_PER_RANK ((size_t)32 << 20)
#define XHD_SHARED_SEGMENTS_PER_NODE 1024 /* a quarter of what Linux allows by default */
#define XHD_SHARE_OF_ADDRESS_SPACE 32     /* one part in so many of `ulimit -v` */

/* How the other ranks find the segment. In another IPC namespace the id names another one. */
typedef struct {
    int64_t id;
    uint64_t cookie; /* random, and 0 if there is no segment */
} xhd_shared_key_t;

typedef struct {
    /* The caller sets these. */
    size_t part_bytes; /* a multiple of 4096 */
    int rank, ranks, ranks_on_node;

    char *base;      /* zeroed at first */
    uint64_t cookie; /* of its key */
} xhd_shared_t;

/* The first rank creates the memory, and keeps it until all others have attached it. */
bool xhd_shared_create(xhd_shared_t *shared, xhd_shared_key_t *key, xhd_reason_t *why_not);
bool xhd_shared_attach(xhd_shared_t *shared, const xhd_shared_key_t *key, xhd_reason_t *why_not);

/* Puts this rank's part on its own NUMA node, even if others read it first. That takes a page fault
 * for each page, used or not. */
void xhd_shared_touch(const xhd_shared_t *shared);

/* Accepts one that is not attached. */
void xhd_shared_close(xhd_shared_t *shared);

#endif
