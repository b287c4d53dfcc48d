/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How the ranks of a group map each other's arenas, which hold their rings on GPUs. Where some rank
 * cannot map an arena, as between two GPUs without peer access, that arena's ring moves into one
 * that all have mapped. So the other pairs keep their speed, and no byte leaves the GPUs.
 */
#ifndef XHD_NODE_ARENAS_H
#define XHD_NODE_ARENAS_H

#include "mca/coll/xhd/node/agreement.h"
#include "mca/coll/xhd/view/view.h"

/* The details of a yes to XHD_HAS_ARENA. */
typedef struct {
    xhd_arena_pass_t arena;
    xhd_gpu_identity_t gpu;
} xhd_arena_offer_t;

static inline bool xhd_is_same_gpu(const xhd_gpu_identity_t *one, const xhd_gpu_identity_t *other)
{
    return memcmp(one->uuid, other->uuid, sizeof one->uuid) == 0;
}

/* These two follow a yes of all ranks to that question. */

/* The most ranks that take turns on any one GPU. */
int xhd_most_taking_turns(const xhd_node_t *node);

/* Fills in node->device_slots, and votes on XHD_HAS_MAPPED. `view` has the queue. */
void xhd_map_arenas(xhd_node_t *node, const xhd_arena_t *own, const xhd_view_t *view,
                    bool fuses_copies);

/* Once all have voted, and some no: moves the rings. Returns the length of a slot now that arenas
 * are shared, which is 0 if there is none that all have mapped. */
size_t xhd_share_arenas(xhd_node_t *node, size_t slot_bytes);

#endif
