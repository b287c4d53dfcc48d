/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiver's side of a block (pairs.h). */
#include "mca/coll/xhd/node/pair_entry.h"
#include "mca/coll/xhd/node/single_copy.h"

/* In place, a lent block would replace bytes that this rank has yet to send. */
static void read_from_sender(xhd_pairs_t *pairs, int sender, const xhd_block_t *block,
                             xhd_entry_t *entry)
{
    xhd_passage_t *received = &pairs->node->peers[sender].received;
    const size_t bytes = xhd_min(block->span.bytes - received->done, XHD_COPIED_PIECE);

    if (pairs->in_place || !xhd_block_is_plain(block) ||
        !xhd_single_copy(pairs->node, sender, false, xhd_block_start(block) + received->done,
                         entry->address + received->done, bytes)) {
        received->done = 0;
        xhd_entry_set(entry, block->span.bytes, XHD_QUEUED);
    } else if ((received->done += bytes) == block->span.bytes) {
        xhd_entry_set(entry, block->span.bytes, XHD_DELIVERED);
        pairs->has_copied_once = true;
        received->is_pending = false;
    }
}

static bool map_arena(xhd_pairs_t *pairs, int sender, const xhd_block_t *block)
{
    const xhd_arena_offer_t *offer = xhd_pair_offer_of(pairs->node, sender);
    xhd_peer_t *peer = &pairs->node->peers[sender];
    xhd_reason_t why_not;

    if (!xhd_block_is_dense_on_gpu(block)) {
        return false;
    }
    const xhd_gpu_identity_t *gpu = xhd_gpu_identity(block->view->gpu);

    peer->is_on_other_gpu = !xhd_is_same_gpu(gpu, &offer->gpu);
    if (!peer->is_on_other_gpu && gpu->time_sliced &&
        block->span.bytes < pairs->shortest_on_shared_gpu) {
        return false;
    }
    /* The self-test waits for its queue, which would clear a failure of the call's other copies. */
    xhd_queue_t *queue = xhd_queue_borrow(block->view->gpu, &why_not);

    peer->arena = NULL;
    if (queue != NULL) {
        peer->arena = peer->is_on_other_gpu
                          ? xhd_arena_import_for_kernels(&offer->arena, queue, &why_not)
                          : xhd_arena_import(&offer->arena, queue, NULL, &why_not);
        xhd_queue_return(queue);
    }
    if (peer->arena == NULL) {
        xhd_note("device blocks go through the host: %s", why_not.text);
    }
    return peer->arena != NULL;
}

/* Returns false while this rank's operand is on its way from a GPU. */
static bool reduce(xhd_pairs_t *pairs, int sender, const xhd_block_t *block, xhd_span_t span,
                   char *from)
{
    const xhd_block_t operand = {pairs->operand, block->span};
    const bool is_staged = !xhd_block_is_plain(&operand) || !xhd_block_is_plain(block);
    xhd_mark_t *mark = &pairs->node->peers[sender].received.mark;
    char *sources[2] = {from, from};

    if (is_staged && !pairs->is_loading) {
        xhd_block_convert(&operand, XHD_PACK, span, pairs->room);
        *mark = xhd_mark(operand.view->queue);
    }
    pairs->is_loading = is_staged && !xhd_reached(operand.view->queue, *mark);
    if (pairs->is_loading) {
        return false;
    }
    sources[1 - sender] = is_staged ? pairs->room : xhd_block_start(&operand) + span.offset;
    xhd_reduce_on_host(
        pairs->reducer,
        &(xhd_reduction_t){.sources = sources,
                           .count = 2,
                           .precious = 1 - sender,
                           .target = is_staged ? pairs->room : xhd_block_start(block) + span.offset,
                           .bytes = span.bytes},
        pairs->streaming && !is_staged);
    if (is_staged) {
        xhd_block_convert(block, XHD_UNPACK, span, pairs->room);
    }
    return true;
}

/* Starts to put the bytes that follow those that are done in their place. */
static bool take(xhd_pairs_t *pairs, int sender, const xhd_block_t *block, char *from, size_t bytes)
{
    xhd_passage_t *received = &pairs->node->peers[sender].received;
    const xhd_span_t span = {received->done, bytes};

    received->begun = received->done + bytes;
    if (pairs->reducer != NULL) {
        if (!reduce(pairs, sender, block, span, from)) {
            return false;
        }
    } else if (received->way == XHD_IN_ARENA && pairs->node->peers[sender].is_on_other_gpu) {
        xhd_copies_add(pairs->loads, block->view->queue, xhd_block_start(block) + span.offset, from,
                       bytes);
        received->mark = XHD_UNLAUNCHED;
        return true;
    } else if (received->way == XHD_IN_ARENA) {
        xhd_queue_copy(block->view->queue, xhd_block_start(block) + span.offset, from, bytes);
    } else if (xhd_block_is_plain(block)) {
        (xhd_is_swapped(pairs, block->span.bytes) ? pairs->host->take : pairs->host->copy)(
            xhd_block_start(block) + span.offset, from, bytes, pairs->streaming);
        if (pairs->streaming) {
            xhd_end_streaming();
        }
    } else {
        xhd_block_convert(block, XHD_UNPACK, span, from);
    }
    received->mark = xhd_mark(block->view->queue);
    return true;
}

/* How many bytes from those that are done on can be taken now. */
static size_t available(const xhd_pairs_t *pairs, int sender, const xhd_block_t *block,
                        xhd_entry_t *entry, size_t queue_bytes)
{
    const xhd_peer_t *peer = &pairs->node->peers[sender];
    const size_t done = peer->received.done;
    size_t end = peer->received.way == XHD_POSTED
                     ? block->span.bytes
                     : atomic_load_explicit(&entry->written, memory_order_acquire);

    if (pairs->in_place && peer->sent.is_pending) {
        end = xhd_min(end, peer->sent.done);
    }
    if (block->view->queue == NULL || pairs->reducer != NULL) {
        end = xhd_min(end, done + xhd_in_whole_grains(pairs, XHD_PAIR_PIECE));
    }
    return xhd_min(end - done, queue_bytes - done % queue_bytes);
}

/* A posted block counts as a queue that is full. */
static bool empty_queue(xhd_pairs_t *pairs, int sender, const xhd_block_t *block,
                        xhd_entry_t *entry)
{
    xhd_peer_t *peer = &pairs->node->peers[sender];
    xhd_passage_t *received = &peer->received;
    const bool in_arena = received->way == XHD_IN_ARENA;
    const size_t length = block->span.bytes;
    const xhd_pair_queue_t queue =
        received->way == XHD_POSTED
            ? (xhd_pair_queue_t){xhd_posted_data(pairs, sender, entry, length), length}
            : xhd_queue_of(pairs, sender, pairs->node->group.rank, length,
                           in_arena ? peer->arena : NULL);
    bool moved = false;

    if (received->begun == received->done || pairs->is_loading) {
        const size_t bytes = pairs->is_loading
                                 ? received->begun - received->done
                                 : available(pairs, sender, block, entry, queue.bytes);

        if (bytes == 0 ||
            !take(pairs, sender, block, queue.base + received->done % queue.bytes, bytes)) {
            return false;
        }
        moved = true;
    }
    if (received->mark == XHD_UNLAUNCHED || !xhd_reached(block->view->queue, received->mark)) {
        return moved;
    }
    received->done = received->begun;
    received->is_pending = received->done < length;
    if (in_arena || length > queue.bytes) {
        atomic_store_explicit(&entry->read, received->done, memory_order_release);
    }
    pairs->has_queued |= received->way != XHD_POSTED;
    pairs->has_used_gpu |= in_arena;
    return true;
}

bool xhd_pair_receive(xhd_pairs_t *pairs, int sender)
{
    xhd_node_t *node = pairs->node;
    xhd_passage_t *received = &node->peers[sender].received;
    xhd_block_t block = xhd_block_of(&pairs->received, node->group.ranks[sender]);
    xhd_entry_t *entry = xhd_entry_of(pairs, sender, node->group.rank);
    const size_t room = block.span.bytes;

    if (!xhd_node_has_posted(node, sender)) {
        return false;
    }
    received->way = xhd_entry_get(entry, &block.span.bytes);
    if (block.span.bytes > room) {
        xhd_fail_for_truncation(node->sequence, node->group.ranks[sender], block.span.bytes, room);
        return false;
    }
    if (block.span.bytes == 0 || received->way == XHD_DELIVERED) {
        pairs->has_copied_once |= received->way == XHD_DELIVERED;
        received->is_pending = false;
        return true;
    }
    switch (received->way) {
    case XHD_LENT:
        read_from_sender(pairs, sender, &block, entry);
        return true;
    case XHD_ARENA_OFFERED:
        xhd_entry_set(entry, block.span.bytes,
                      map_arena(pairs, sender, &block) ? XHD_IN_ARENA : XHD_QUEUED);
        return true;
    case XHD_AWAITING_LOAN:
        return false;
    default:
        return empty_queue(pairs, sender, &block, entry);
    }
}
