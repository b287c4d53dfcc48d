/* SPDX-License-Identifier: BSD-3-Clause */
/* For the files that implement pairs.h: the entry of a pair, and where it and its queue lie. */
#ifndef XHD_NODE_PAIR_ENTRY_H
#define XHD_NODE_PAIR_ENTRY_H

#include "mca/coll/xhd/node/arenas.h"
#include "mca/coll/xhd/node/mailbox.h"
#include "mca/coll/xhd/node/pair_state.h"
#include "mca/coll/xhd/node/stores.h"

typedef enum {
    XHD_POSTED,
    XHD_QUEUED,
    XHD_LENT,          /* until the receiver answers */
    XHD_ARENA_OFFERED, /* likewise */
    XHD_AWAITING_LOAN, /* of a gather's root, until the sender answers */
    XHD_IN_ARENA,
    XHD_DELIVERED
} xhd_way_t;

#define XHD_WAY_BITS 3

/* The receiver too writes to an entry: its answer, and how far it has read. It does so before its
 * next post, and so before the mailbox is used again. A posted block starts at `address`. */
typedef struct {
    _Atomic uint64_t length_and_way;
    char *address;
    _Atomic uint64_t written, read; /* bytes of the block, in the queue */
} xhd_entry_t;

#define XHD_ENTRY_HEAD offsetof(xhd_entry_t, address)

typedef struct {
    char *base;
    size_t bytes;
} xhd_pair_queue_t;

XHD_INLINE xhd_arena_offer_t *xhd_pair_offer_of(const xhd_node_t *node, int rank)
{
    return xhd_vote_details(node, XHD_LENDS_BUFFERS, rank);
}

XHD_INLINE void xhd_entry_set(xhd_entry_t *entry, size_t bytes, xhd_way_t way)
{
    atomic_store_explicit(&entry->length_and_way, (uint64_t)bytes << XHD_WAY_BITS | way,
                          memory_order_release);
}

XHD_INLINE xhd_way_t xhd_entry_get(xhd_entry_t *entry, size_t *bytes)
{
    const uint64_t both = atomic_load_explicit(&entry->length_and_way, memory_order_acquire);

    *bytes = both >> XHD_WAY_BITS;
    return both % (1 << XHD_WAY_BITS);
}

/* Such a rank's entry shares the cache line of its flag, and its queue has all the room. */
XHD_INLINE bool xhd_has_one_entry(const xhd_pairs_t *pairs, int rank)
{
    const xhd_group_t *group = &pairs->node->group;

    return group->size <= 2 || (pairs->gatherer >= 0 && pairs->gatherer != group->ranks[rank]);
}

/* One of the equal parts of some memory of `owner`, for each rank that it has an entry for. */
XHD_INLINE xhd_pair_queue_t xhd_part_for(const xhd_pairs_t *pairs, int owner, int other, char *base,
                                         size_t bytes)
{
    if (xhd_has_one_entry(pairs, owner)) {
        return (xhd_pair_queue_t){base, bytes};
    }
    bytes = bytes / (pairs->node->group.size - 1) / 64 * 64;
    return (xhd_pair_queue_t){base + (other - (other > owner)) * bytes, bytes};
}

XHD_INLINE xhd_pair_queue_t xhd_mailbox_part(const xhd_pairs_t *pairs, int owner, int other)
{
    return xhd_part_for(pairs, owner, other,
                        xhd_mailbox_data(pairs->node, owner, XHD_MAILBOX_BYTES), XHD_MAILBOX_BYTES);
}

XHD_INLINE xhd_entry_t *xhd_entry_of(const xhd_pairs_t *pairs, int owner, int other)
{
    return (xhd_entry_t *)(xhd_has_one_entry(pairs, owner)
                               ? xhd_mailbox_data(pairs->node, owner, XHD_INLINE_BYTES)
                               : xhd_mailbox_part(pairs, owner, other).base);
}

XHD_INLINE char *xhd_posted_data(const xhd_pairs_t *pairs, int sender, xhd_entry_t *entry,
                                 size_t bytes)
{
    return xhd_has_one_entry(pairs, sender) && XHD_ENTRY_HEAD + bytes > XHD_INLINE_BYTES
               ? xhd_mailbox_data(pairs->node, sender, XHD_ENTRY_HEAD + bytes)
               : (char *)entry + XHD_ENTRY_HEAD;
}

XHD_INLINE size_t xhd_in_whole_grains(const xhd_pairs_t *pairs, size_t bytes)
{
    return bytes > pairs->grain ? bytes - bytes % pairs->grain : bytes;
}

/* Two ranks that both send swap a part of their queues after each use, as they do their mailboxes.
 * That is no help to a block that goes round its queue several times. */
XHD_INLINE bool xhd_is_swapped(const xhd_pairs_t *pairs, size_t bytes)
{
    return pairs->swaps && bytes <= pairs->node->slot_bytes / 2;
}

/* Copies a plain block that is not empty into this rank's post. */
XHD_INLINE void xhd_write_posted(const xhd_pairs_t *pairs, int receiver, char *to,
                                 const xhd_block_t *block)
{
    const size_t bytes = block->span.bytes;

    if (bytes <= XHD_SHORTEST_STREAMED) {
        memcpy(to, xhd_block_start(block), bytes);
    } else if (pairs->swaps) {
        pairs->host->copy(to, xhd_block_start(block), bytes, false);
    } else {
        xhd_write_for_peer(&pairs->node->peers[receiver], pairs->host, to, xhd_block_start(block),
                           bytes);
    }
}

/* The queue for a block of that length. `arena` is the sender's, or NULL for shared memory. */
XHD_INLINE xhd_pair_queue_t xhd_queue_of(const xhd_pairs_t *pairs, int sender, int receiver,
                                         size_t bytes, char *arena)
{
    const xhd_node_t *node = pairs->node;
    const uint64_t call = node->sequence->calls;
    const size_t half = XHD_RING_SLOTS * node->slot_bytes / 2;
    const size_t swapped = pairs->swaps ? node->slot_bytes / 2 : 0;
    xhd_pair_queue_t queue;

    if (arena != NULL) {
        queue = xhd_part_for(pairs, sender, receiver, arena, pairs->arena_bytes - XHD_ARENA_HEADER);
    } else if (node->memory[XHD_RINGS].base == NULL) {
        queue = xhd_mailbox_part(pairs, sender, receiver);
        queue =
            (xhd_pair_queue_t){queue.base + sizeof(xhd_entry_t), queue.bytes - sizeof(xhd_entry_t)};
    } else if (xhd_is_swapped(pairs, bytes)) {
        queue = (xhd_pair_queue_t){node->host_slots[sender ^ (call / 2 % 2)] + call % 2 * half,
                                   swapped};
    } else {
        queue = xhd_part_for(pairs, sender, receiver,
                             node->host_slots[sender] + call % 2 * half + swapped, half - swapped);
    }
    return (xhd_pair_queue_t){queue.base, xhd_in_whole_grains(pairs, queue.bytes)};
}

/* For one system call, so that a failure is noticed in time. */
#define XHD_COPIED_PIECE ((size_t)2 << 20)

/* Both return whether anything moved, and clear the passage's is_pending at its end. */
bool xhd_pair_send(xhd_pairs_t *pairs, int receiver);
bool xhd_pair_receive(xhd_pairs_t *pairs, int sender);

#endif
