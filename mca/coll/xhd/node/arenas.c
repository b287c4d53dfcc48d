/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/arenas.h"

#include "mca/coll/xhd/reduce/device_copy.h"

#define MOST_SHARING 64

/* The details of a no to XHD_HAS_MAPPED. */
typedef struct {
    xhd_reason_t why_not;
    uint64_t lacking; /* a bit for each rank */
} refusal_t;

_Static_assert(sizeof(xhd_arena_offer_t) <= XHD_VOTE_BYTES && sizeof(refusal_t) <= XHD_VOTE_BYTES,
               "they come with a vote");

static const xhd_arena_offer_t *offer_of(const xhd_node_t *node, int rank)
{
    return xhd_vote_details(node, XHD_HAS_ARENA, rank);
}

int xhd_most_taking_turns(const xhd_node_t *node)
{
    int most = 1;

    for (int rank = 0; rank + most < node->group.size; rank++) {
        const xhd_gpu_identity_t *gpu = &offer_of(node, rank)->gpu;
        int sharing = 1;

        for (int other = rank + 1; other < node->group.size && gpu->time_sliced; other++) {
            sharing += xhd_is_same_gpu(&offer_of(node, other)->gpu, gpu);
        }
        most = sharing > most ? sharing : most;
    }
    return most;
}

/* The kernels that reduce load from the peers' arenas, whether copies are fused or not. */
void xhd_map_arenas(xhd_node_t *node, const xhd_arena_t *own, const xhd_view_t *view,
                    bool fuses_copies)
{
    refusal_t *refusal = xhd_vote_details(node, XHD_HAS_MAPPED, node->group.rank);
    uint64_t lacking = 0;
    xhd_reason_t why_not;

    if (fuses_copies && !xhd_copy_kernels_work(view->gpu, &refusal->why_not)) {
        lacking = UINT64_MAX;
    }
    for (int rank = 0; rank < node->group.size && lacking != UINT64_MAX; rank++) {
        const xhd_arena_offer_t *offer = offer_of(node, rank);

        if (rank == node->group.rank) {
            node->device_slots[rank] = xhd_arena_memory(own);
        } else if (xhd_is_same_gpu(&offer->gpu, xhd_gpu_identity(view->gpu))) {
            node->device_slots[rank] = xhd_arena_import(&offer->arena, view->queue, NULL, &why_not);
        } else {
            node->device_slots[rank] =
                xhd_arena_import_for_kernels(&offer->arena, view->queue, &why_not);
        }
        if (node->device_slots[rank] == NULL) {
            refusal->why_not = why_not;
            lacking |= node->group.size <= MOST_SHARING ? UINT64_C(1) << rank : UINT64_MAX;
        }
    }
    refusal->lacking = lacking;
    xhd_vote(node, XHD_HAS_MAPPED, lacking == 0);
}

size_t xhd_share_arenas(xhd_node_t *node, size_t slot_bytes)
{
    const int size = node->group.size;
    int hosts[MOST_SHARING], count = 0, guests = 0;
    uint64_t lacking = 0;

    for (int rank = 0; rank < size; rank++) {
        lacking |= ((const refusal_t *)xhd_vote_details(node, XHD_HAS_MAPPED, rank))->lacking;
    }
    for (int rank = 0; rank < size && rank < MOST_SHARING; rank++) {
        if ((lacking >> rank & 1) == 0) {
            hosts[count++] = rank;
        }
    }
    if (count == 0) {
        return 0;
    }
    slot_bytes = slot_bytes / xhd_divide_up(size, count) / XHD_CUT_ALIGNMENT * XHD_CUT_ALIGNMENT;
    for (int rank = 0; rank < size; rank++) {
        if (lacking >> rank & 1) {
            node->device_slots[rank] = node->device_slots[hosts[guests % count]] +
                                       (1 + guests / count) * XHD_RING_SLOTS * slot_bytes;
            guests++;
        }
    }
    return slot_bytes;
}
