/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/pairs.h"

#include "mca/coll/xhd/node/pair_entry.h"
#include "mca/coll/xhd/node/single_copy.h"

_Static_assert(XHD_MAILBOX_BYTES / XHD_MOST_IN_PAIRS > sizeof(xhd_entry_t) &&
                   sizeof(xhd_entry_t) <= XHD_INLINE_BYTES &&
                   sizeof(xhd_arena_offer_t) <= XHD_VOTE_BYTES,
               "room for an entry, a queue and an offer");

size_t xhd_pairs_longest_posted(int ranks)
{
    return (size_t)XHD_MAILBOX_BYTES / (ranks - 1) / 64 * 64 - XHD_ENTRY_HEAD;
}

bool xhd_pairs_offer_arena(xhd_pairs_t *pairs, xhd_arena_t *arena, const xhd_view_t *view,
                           xhd_reason_t *why_not)
{
    const xhd_arena_pass_t *pass = xhd_arena_export(arena, view->queue, why_not);

    if (pass != NULL) {
        *xhd_pair_offer_of(pairs->node, pairs->node->group.rank) =
            (xhd_arena_offer_t){*pass, *xhd_gpu_identity(view->gpu)};
        pairs->arena = xhd_arena_memory(arena);
    }
    return pass != NULL;
}

static xhd_way_t choose_way(const xhd_pairs_t *pairs, const xhd_block_t *block)
{
    const size_t bytes = block->span.bytes;

    if (bytes < pairs->shortest_queued) {
        return XHD_POSTED;
    }
    if (pairs->arena != NULL && bytes >= pairs->shortest_on_gpu &&
        xhd_block_is_dense_on_gpu(block)) {
        return XHD_ARENA_OFFERED;
    }
    if (bytes < pairs->shortest_lent || pairs->in_place || !xhd_block_is_plain(block)) {
        return XHD_QUEUED;
    }
    return pairs->gatherer >= 0 ? XHD_AWAITING_LOAN : XHD_LENT;
}

static void write_entry(xhd_pairs_t *pairs, int receiver)
{
    xhd_node_t *node = pairs->node;
    xhd_passage_t *sent = &node->peers[receiver].sent;
    const xhd_block_t block = xhd_block_of(&pairs->sent, node->group.ranks[receiver]);
    const xhd_way_t way = choose_way(pairs, &block);
    const size_t bytes = block.span.bytes;
    xhd_entry_t *entry = xhd_entry_of(pairs, node->group.rank, receiver);

    *sent = (xhd_passage_t){way, .is_pending = way != XHD_POSTED};
    if (way != XHD_POSTED) {
        entry->address = way == XHD_LENT ? xhd_block_start(&block) : NULL;
        atomic_store_explicit(&entry->written, 0, memory_order_relaxed);
        atomic_store_explicit(&entry->read, 0, memory_order_relaxed);
        pairs->has_lent |= way == XHD_LENT;
    } else if (bytes > 0 && xhd_block_is_plain(&block)) {
        xhd_write_posted(pairs, receiver, xhd_posted_data(pairs, node->group.rank, entry, bytes),
                         &block);
    } else if (bytes > 0) {
        xhd_block_convert(&block, XHD_PACK, (xhd_span_t){0, bytes},
                          xhd_posted_data(pairs, node->group.rank, entry, bytes));
        pairs->packing = block.view->queue != NULL ? block.view->queue : pairs->packing;
    }
    xhd_entry_set(entry, bytes, way);

    /* The post then announces the first piece, whose own flag would take the line back. */
    if (way == XHD_QUEUED && xhd_has_one_entry(pairs, node->group.rank)) {
        xhd_pair_send(pairs, receiver);
    }
    pairs->pending += sent->is_pending;
}

/* A gather's root cannot know which senders will ask for a loan. */
static void write_loan(xhd_pairs_t *pairs, int sender)
{
    const xhd_node_t *node = pairs->node;
    const xhd_block_t block = xhd_block_of(&pairs->received, node->group.ranks[sender]);
    const bool lends = block.span.bytes >= pairs->shortest_queued && xhd_block_is_plain(&block) &&
                       xhd_may_be_written_to();
    xhd_entry_t *entry = xhd_entry_of(pairs, node->group.rank, sender);

    entry->address = lends ? xhd_block_start(&block) : NULL;
    xhd_entry_set(entry, block.span.bytes, lends ? XHD_LENT : XHD_QUEUED);
    pairs->has_lent |= lends;
}

/* Whether other ranks read this one's post. The root of a gather may be in another group. */
static bool has_entries(const xhd_pairs_t *pairs)
{
    return pairs->sent.end > pairs->sent.first;
}

static void prepare(xhd_pairs_t *pairs)
{
    xhd_node_t *node = pairs->node;
    const xhd_group_t *group = &node->group;

    for (int peer = 0; peer < group->size; peer++) {
        const bool receives =
            peer != group->rank && xhd_has_block(&pairs->received, group->ranks[peer]);

        node->peers[peer].received = (xhd_passage_t){.is_pending = receives};
        node->peers[peer].sent.is_pending = false;
        pairs->pending += receives;
        if (receives && pairs->gatherer >= 0) {
            write_loan(pairs, peer);
        } else if (peer != group->rank && xhd_has_block(&pairs->sent, group->ranks[peer])) {
            write_entry(pairs, peer);
        }
    }
    pairs->mark = xhd_mark(pairs->packing);
    pairs->is_prepared = true;
}

/* The most that the post can take up, with its queues. */
static size_t room_for_post(const xhd_pairs_t *pairs)
{
    const xhd_group_t *group = &pairs->node->group;
    const int other = group->size == 2 ? group->ranks[1 - group->rank] : pairs->gatherer;

    if (!has_entries(pairs) ||
        (other >= 0 && other != group->ranks[group->rank] && !xhd_has_block(&pairs->sent, other))) {
        return 0;
    }
    if (!xhd_has_one_entry(pairs, group->rank)) {
        return XHD_MAILBOX_BYTES;
    }
    const xhd_block_t block = xhd_block_of(&pairs->sent, other);

    return choose_way(pairs, &block) == XHD_POSTED ? XHD_ENTRY_HEAD + block.span.bytes
                                                   : XHD_MAILBOX_BYTES;
}

static bool post(xhd_pairs_t *pairs)
{
    if (!pairs->is_prepared &&
        xhd_node_may_post(pairs->node, has_entries(pairs), room_for_post(pairs))) {
        prepare(pairs);
    }
    pairs->is_posted = pairs->is_prepared && xhd_reached(pairs->packing, pairs->mark);
    if (pairs->is_posted) {
        xhd_node_post(pairs->node, has_entries(pairs));
    }
    return pairs->is_posted;
}

static bool advance_passage(xhd_pairs_t *pairs, int peer, const xhd_passage_t *passage,
                            bool (*advance)(xhd_pairs_t *, int))
{
    xhd_sequence_t *sequence = pairs->node->sequence;

    if (!passage->is_pending || sequence->status != MPI_SUCCESS) {
        return false;
    }
    const bool moved = advance(pairs, peer);

    if (!passage->is_pending) {
        pairs->pending--;
        return true;
    }
    sequence->awaited = pairs->node->group.ranks[peer] + 1;
    return moved;
}

static void launch_loads(xhd_pairs_t *pairs)
{
    const xhd_node_t *node = pairs->node;
    xhd_queue_t *queue = pairs->loads->queue;

    xhd_copies_launch(pairs->loads);

    const xhd_mark_t mark = xhd_queue_mark(queue);

    for (xhd_peer_t *peer = node->peers; peer < node->peers + node->group.size; peer++) {
        peer->received.mark = peer->received.mark == XHD_UNLAUNCHED ? mark : peer->received.mark;
    }
}

/* Each rank starts with its neighbours, so that they are not all visited by everyone at once. */
bool xhd_pairs_advance(xhd_pairs_t *pairs)
{
    xhd_node_t *node = pairs->node;
    const int me = node->group.rank, size = node->group.size;
    bool moved = !pairs->is_posted;

    if (!pairs->is_posted && !post(pairs)) {
        return false;
    }
    for (int step = 1; step < size && pairs->pending > 0; step++) {
        const int next = me + step - (me + step < size ? 0 : size);
        const int previous = me - step + (me < step ? size : 0);

        moved |= advance_passage(pairs, next, &node->peers[next].sent, xhd_pair_send);
        moved |=
            advance_passage(pairs, previous, &node->peers[previous].received, xhd_pair_receive);
    }
    if (pairs->loads != NULL && pairs->loads->count > 0) {
        launch_loads(pairs);
    }
    if (pairs->pending == 0 && xhd_pairs_hear_from_all(node, &pairs->received)) {
        node->all_posted = node->sequence->calls;
    }
    return moved;
}

bool xhd_pairs_have_stopped(const xhd_pairs_t *pairs)
{
    const xhd_node_t *node = pairs->node;

    for (int peer = 0; pairs->has_lent && peer < node->group.size; peer++) {
        if (!xhd_node_access_has_ended(node, peer)) {
            return false;
        }
    }
    return true;
}
