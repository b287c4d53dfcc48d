/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Blocks that go from one rank of a group to another. Only those two know a block's length and
 * where it lies, so each pair settles its way by itself. The sender's post has an entry for each
 * receiver, which names one of these:
 *
 *   posted      A short block follows its entry in the mailbox.
 *   queued      The block passes through the pair's queue, which is a part of the sender's ring.
 *               The sender may leave once it has written the last piece.
 *   lent        The receiver copies it out of the sender's buffer, through the kernel. In a gather
 *               the root lends instead, so that the senders share the copying.
 *   on a GPU    The queue is in the sender's arena, which the receiver maps by CUDA IPC.
 *
 * Whoever cannot follow one of the last two ways changes the entry to `queued`.
 *
 * Calls use the two halves of the ring by turns, as they do the two mailboxes, so a queue is free
 * whenever the mailbox is. A communicator without rings has its queues in the mailbox.
 */
#ifndef XHD_NODE_PAIRS_H
#define XHD_NODE_PAIRS_H

#include "mca/coll/xhd/node/pair_state.h"

/* The mailbox of a larger group has no room for an entry and a queue for each rank. */
#define XHD_MOST_IN_PAIRS 256

/* The longest block that fits a mailbox beside those for the other ranks of such a group. */
size_t xhd_pairs_longest_posted(int ranks);

/* Before the first advance: lets blocks that lie dense on the view's GPU go through this arena,
 * which is in use until the pairs are done. */
bool xhd_pairs_offer_arena(xhd_pairs_t *pairs, xhd_arena_t *arena, const xhd_view_t *view,
                           xhd_reason_t *why_not);

/* Posts the call's stamp, and moves each block on by a piece. Returns whether anything moved. A
 * rank's block for itself is left alone. */
bool xhd_pairs_advance(xhd_pairs_t *pairs);

static inline bool xhd_pairs_are_done(const xhd_pairs_t *pairs)
{
    return pairs->is_posted && pairs->pending == 0;
}

/* Whether a rank that has received these blocks knows that all have posted. */
XHD_INLINE bool xhd_pairs_hear_from_all(const xhd_node_t *node, const xhd_blocks_t *received)
{
    return received->end - received->first > 1 ||
           (node->group.size == 2 &&
            xhd_has_block(received, node->group.ranks[1 - node->group.rank]));
}

/* After xhd_node_announce_failure(): whether no peer can touch this rank's buffers any more. */
bool xhd_pairs_have_stopped(const xhd_pairs_t *pairs);

#endif
