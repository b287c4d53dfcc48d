/* SPDX-License-Identifier: BSD-3-Clause */
/* The sender's side of a block that is not posted (pairs.h). */
#include "mca/coll/xhd/node/pair_entry.h"
#include "mca/coll/xhd/node/single_copy.h"
#include "mca/coll/xhd/node/stores.h"

/* The receiver works on one piece while the next is written, but each costs a flag's trip. */
#define PIECES_PER_BLOCK 4
#define SHORTEST_PIECE ((size_t)8 << 10)
#define LONGEST_PIECE ((size_t)32 << 10)

static bool write_to_gatherer(xhd_pairs_t *pairs, int root, const xhd_block_t *block,
                              xhd_entry_t *entry)
{
    xhd_node_t *node = pairs->node;
    xhd_passage_t *sent = &node->peers[root].sent;
    xhd_entry_t *loan = xhd_entry_of(pairs, root, node->group.rank);
    const size_t bytes = xhd_min(block->span.bytes - sent->done, XHD_COPIED_PIECE);
    size_t room;

    if (!xhd_node_has_posted(node, root)) {
        return false;
    }
    if (xhd_entry_get(loan, &room) != XHD_LENT || room < block->span.bytes ||
        !xhd_single_copy(node, root, true, xhd_block_start(block) + sent->done,
                         loan->address + sent->done, bytes)) {
        *sent = (xhd_passage_t){XHD_QUEUED, .is_pending = true};
    } else if ((sent->done += bytes) == block->span.bytes) {
        sent->way = XHD_DELIVERED;
    }
    xhd_entry_set(entry, block->span.bytes, sent->way);
    return true;
}

/* A GPU's copies take long to start, so it gets the longest pieces that still overlap. */
static size_t next_piece(const xhd_pairs_t *pairs, const xhd_block_t *block, size_t done,
                         size_t queue_bytes)
{
    const size_t usual =
        xhd_min(xhd_max(block->span.bytes / PIECES_PER_BLOCK, SHORTEST_PIECE), LONGEST_PIECE);
    const size_t most = xhd_min(block->view->queue != NULL ? SIZE_MAX : usual, queue_bytes / 2);

    return xhd_min(xhd_min(block->span.bytes - done, xhd_in_whole_grains(pairs, most)),
                   queue_bytes - done % queue_bytes);
}

static bool has_read(xhd_entry_t *entry, size_t bytes)
{
    return atomic_load_explicit(&entry->read, memory_order_acquire) >= bytes;
}

static bool write_piece(xhd_pairs_t *pairs, int receiver, const xhd_block_t *block,
                        xhd_entry_t *entry)
{
    xhd_node_t *node = pairs->node;
    xhd_peer_t *peer = &node->peers[receiver];
    const bool in_arena = peer->sent.way == XHD_IN_ARENA;
    const xhd_pair_queue_t queue = xhd_queue_of(pairs, node->group.rank, receiver,
                                                block->span.bytes, in_arena ? pairs->arena : NULL);
    const size_t done = peer->sent.done, bytes = next_piece(pairs, block, done, queue.bytes);
    char *place = queue.base + done % queue.bytes;

    if ((done + bytes > queue.bytes && !has_read(entry, done + bytes - queue.bytes)) ||
        (pairs->ring != NULL && !xhd_ring_peers_are_done(pairs->ring))) {
        return false;
    }
    if (in_arena) {
        xhd_queue_copy(block->view->queue, place, xhd_block_start(block) + done, bytes);
    } else if (xhd_block_is_plain(block) && xhd_is_swapped(pairs, block->span.bytes)) {
        pairs->host->copy(place, xhd_block_start(block) + done, bytes, false);
    } else if (xhd_block_is_plain(block)) {
        xhd_write_for_peer(peer, pairs->host, place, xhd_block_start(block) + done, bytes);
    } else {
        xhd_block_convert(block, XHD_PACK, (xhd_span_t){done, bytes}, place);
    }
    node->call_after_queues = node->sequence->calls + 1;
    peer->sent.begun += bytes;
    peer->sent.mark = xhd_mark(block->view->queue);
    pairs->has_queued = true;
    pairs->has_used_gpu |= in_arena;
    return true;
}

/* An arena goes back to the pool with the request, so its sender waits until all of it is read. */
static bool fill_queue(xhd_pairs_t *pairs, int receiver, const xhd_block_t *block,
                       xhd_entry_t *entry)
{
    xhd_passage_t *sent = &pairs->node->peers[receiver].sent;
    bool moved = sent->done == sent->begun && sent->done < block->span.bytes &&
                 write_piece(pairs, receiver, block, entry);

    if (sent->done < sent->begun && xhd_reached(block->view->queue, sent->mark)) {
        sent->done = sent->begun;
        atomic_store_explicit(&entry->written, sent->done, memory_order_release);
        moved = true;
    }
    sent->is_pending = sent->done < block->span.bytes ||
                       (sent->way == XHD_IN_ARENA && !has_read(entry, sent->done));
    return moved;
}

bool xhd_pair_send(xhd_pairs_t *pairs, int receiver)
{
    xhd_node_t *node = pairs->node;
    xhd_passage_t *sent = &node->peers[receiver].sent;
    const xhd_block_t block = xhd_block_of(&pairs->sent, node->group.ranks[receiver]);
    xhd_entry_t *entry = xhd_entry_of(pairs, node->group.rank, receiver);
    size_t bytes;

    if (sent->way == XHD_LENT || sent->way == XHD_ARENA_OFFERED) {
        sent->way = xhd_entry_get(entry, &bytes);
    }
    switch (sent->way) {
    case XHD_QUEUED:
    case XHD_IN_ARENA:
        return fill_queue(pairs, receiver, &block, entry);
    case XHD_AWAITING_LOAN:
        return write_to_gatherer(pairs, receiver, &block, entry);
    case XHD_DELIVERED:
        pairs->has_copied_once = true;
        sent->is_pending = false;
        return true;
    default:
        return false;
    }
}
