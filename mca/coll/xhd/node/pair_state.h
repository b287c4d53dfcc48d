/* SPDX-License-Identifier: BSD-3-Clause */
/* What a rank keeps of a call that goes by pairs (pairs.h). */
#ifndef XHD_NODE_PAIR_STATE_H
#define XHD_NODE_PAIR_STATE_H

#include "mca/coll/xhd/node/ring.h"
#include "mca/coll/xhd/view/blocks.h"

/* The most bytes that a receiver takes from a queue in host memory at a time. */
#define XHD_PAIR_PIECE ((size_t)64 << 10)

typedef struct {
    xhd_node_t *node;
    xhd_ring_t *ring; /* whose rounds use the same memory as the queues; may be NULL */
    const xhd_host_kernels_t *host;
    xhd_blocks_t sent, received;
    int gatherer;  /* in a gather, the root's rank in the communicator, and else -1 */
    bool swaps;    /* the group has two ranks, and both send */
    bool in_place; /* the block from each rank replaces that for it */

    /* Unless this is NULL, the one block that arrives is reduced with all of `operand`. Unless both
     * buffers are plain, that needs `room` for XHD_PAIR_PIECE bytes. */
    const xhd_reducer_t *reducer;
    xhd_view_t *operand;
    char *room;
    size_t grain;
    bool streaming; /* the output is too long to stay in the cache */

    /* The sender's choices, by a block's length. The last two are for ranks with a GPU each, and
     * for ranks that take turns on one. */
    size_t shortest_queued, shortest_lent, shortest_on_gpu, shortest_on_shared_gpu;
    size_t arena_bytes;
    char *arena; /* set by xhd_pairs_offer_arena() */

    /* Zero at first. */
    bool is_prepared, is_posted, has_lent, is_loading;
    int pending;          /* blocks */
    xhd_queue_t *packing; /* the posted blocks, until `mark` */
    xhd_mark_t mark;
    xhd_copies_t *loads; /* from other GPUs, in one advance; set by whoever has device buffers */
    bool has_queued, has_copied_once, has_used_gpu; /* for the report */
} xhd_pairs_t;

#endif
