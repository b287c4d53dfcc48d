/* SPDX-License-Identifier: BSD-3-Clause */
/* What a rank keeps about each other rank of its group. All of it is zero at first. */
#ifndef XHD_NODE_PEER_H
#define XHD_NODE_PEER_H

#include "mca/common/xhd/gpu.h"

/* The mark of a copy that is still to be launched. */
#define XHD_UNLAUNCHED UINT64_MAX

/* A block on its way to or from the peer, in the current call (pairs.h). */
typedef struct {
    int way;
    bool is_pending;
    size_t begun, done; /* bytes; those between the two wait for `mark` */
    xhd_mark_t mark;
} xhd_passage_t;

typedef struct {
    xhd_passage_t sent, received;
    char *arena; /* the peer's, while it sends through that */
    bool is_on_other_gpu;

    bool is_reachable, is_unreachable; /* by single copy; neither until that is tried */

    /* For stores.c. */
    bool is_far, has_doubt;
    unsigned char writes_until_trial;
} xhd_peer_t;

#endif
