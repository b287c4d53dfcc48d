/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/node.h"

#include <stdlib.h>
#include <unistd.h>

_Static_assert(2 * sizeof(xhd_region_t) +
                       XHD_RING_SLOTS * (XHD_SLOT_BYTES + XHD_PERSISTENT_SLOT_BYTES) <=
                   1 << 20,
               "at most 1 MiB for each rank and communicator");

/* A failure is a stamp whose digest has given way to the status, above the rank in the group. */
#define RANK_BITS 16

bool xhd_node_init(xhd_node_t *node, xhd_sequence_t *sequence, xhd_group_t group, size_t slot_bytes)
{
    *node = (xhd_node_t){.sequence = sequence, .group = group, .slot_bytes = slot_bytes};
    node->memory[XHD_REGIONS].part_bytes = sizeof(xhd_region_t);
    node->memory[XHD_RINGS].part_bytes = XHD_RING_SLOTS * slot_bytes;
    node->sources = calloc(3 * (size_t)group.size, sizeof *node->sources);
    node->peers = calloc(group.size, sizeof *node->peers);
    if (node->sources == NULL || node->peers == NULL) {
        return false;
    }
    node->host_slots = node->sources + group.size;
    node->device_slots = node->host_slots + group.size;
    return true;
}

void xhd_node_use(xhd_node_t *node, xhd_node_memory_t memory)
{
    const xhd_shared_t *shared = &node->memory[memory];

    if (memory == XHD_RINGS) {
        for (int rank = 0; rank < node->group.size; rank++) {
            node->host_slots[rank] = shared->base + rank * shared->part_bytes;
        }
        return;
    }
    xhd_shared_touch(shared);
    node->regions = (xhd_region_t *)shared->base;
    node->identity = (xhd_identity_t){getpid(), &node->identity, shared->cookie + node->group.rank};
    node->regions[node->group.rank].identity = node->identity;
    node->all_posted = node->sequence->calls - 1;
    for (int turn = 0; turn < XHD_FLAGS; turn++) {
        atomic_store(&node->regions[node->group.rank].flags[turn].stamp,
                     node->all_posted << XHD_DIGEST_BITS);
    }
}

void xhd_node_drop(xhd_node_t *node, xhd_node_memory_t memory)
{
    xhd_shared_close(&node->memory[memory]);
    node->regions = (xhd_region_t *)node->memory[XHD_REGIONS].base;
}

void xhd_node_close(xhd_node_t *node)
{
    xhd_node_drop(node, XHD_RINGS);
    xhd_node_drop(node, XHD_REGIONS);
    free(node->sources);
    free(node->peers);
    *node = (xhd_node_t){0};
}

static xhd_stamp_t stamp_of(const xhd_node_t *node, int rank, uint64_t call)
{
    return atomic_load_explicit(&node->regions[rank].flags[call % XHD_FLAGS].stamp,
                                memory_order_acquire);
}

/* A still later post says as much. */
static bool has_reached(const xhd_node_t *node, int rank, uint64_t call)
{
    return xhd_calls_ahead(stamp_of(node, rank, call), call << XHD_DIGEST_BITS) >= 0;
}

/* Ranks that have reached the previous call need not be looked at again for a while. */
bool xhd_node_have_reached(xhd_node_t *node, uint64_t call)
{
    uint64_t reached = node->sequence->calls - 1;

    for (int rank = 0; rank < node->group.size; rank++) {
        if (rank != node->group.rank && !has_reached(node, rank, reached)) {
            if (reached == call || !has_reached(node, rank, call)) {
                node->sequence->awaited = node->group.ranks[rank] + 1;
                return false;
            }
            reached = call;
        }
    }
    node->all_posted = reached;
    return true;
}

void xhd_node_check_stamps(const xhd_node_t *node)
{
    xhd_sequence_t *sequence = node->sequence;

    for (int rank = 0; node->regions != NULL && rank < node->group.size; rank++) {
        const xhd_stamp_t stamp = stamp_of(node, rank, sequence->calls);

        if (stamp != sequence->stamp && xhd_calls_ahead(stamp, sequence->stamp) == 0) {
            xhd_fail_for_mismatch(sequence, node->group.ranks[rank]);
        }
    }
}

void xhd_node_announce_failure(const xhd_node_t *node)
{
    if (node->regions == NULL) {
        return;
    }
    const uint64_t own = (xhd_failed_call(node->sequence) & ~XHD_DIGEST_MASK) |
                         (uint64_t)node->sequence->status << RANK_BITS | node->group.rank;
    uint64_t known = 0;

    while (!atomic_compare_exchange_strong(&node->regions->failure, &known, own) &&
           xhd_calls_ahead(known, own) > 0) {
    }
}

/* A rank that has failed had finished all its earlier calls, so those may still succeed here. */
void xhd_node_read_failure(const xhd_node_t *node)
{
    const uint64_t failure = atomic_load(&node->regions->failure);

    if (failure != 0 && xhd_calls_ahead(failure, node->sequence->stamp) <= 0) {
        xhd_fail_after_peer(node->sequence, node->group.ranks[failure % (1 << RANK_BITS)],
                            (int)((failure & XHD_DIGEST_MASK) >> RANK_BITS));
    }
}

/* Both this and xhd_node_access_has_ended() are sequentially consistent with the failure's store
 * and load, so either this rank sees the failure or the failed rank sees the flag. */
bool xhd_node_begin_access(const xhd_node_t *node)
{
    atomic_store(&node->regions[node->group.rank].accessing, true);
    xhd_node_read_failure(node);
    return node->sequence->status == 0;
}

void xhd_node_end_access(const xhd_node_t *node)
{
    atomic_store_explicit(&node->regions[node->group.rank].accessing, false, memory_order_release);
}

bool xhd_node_access_has_ended(const xhd_node_t *node, int rank)
{
    return !atomic_load(&node->regions[rank].accessing) ||
           xhd_is_dead(node->sequence, node->group.ranks[rank]);
}
