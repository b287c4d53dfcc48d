/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What pairs.c comes down to if the group is the whole communicator, on a rank whose blocks are all
 * plain and below `shortest_queued`. The two steps return false while they wait.
 */
#ifndef XHD_NODE_PAIR_POSTS_H
#define XHD_NODE_PAIR_POSTS_H

#include "mca/coll/xhd/node/pair_entry.h"
#include "mca/coll/xhd/node/pairs.h"

XHD_INLINE void xhd_pairs_post_block(const xhd_pairs_t *pairs, int receiver,
                                     const xhd_block_t *block)
{
    const int me = pairs->node->group.rank;
    xhd_entry_t *entry = xhd_entry_of(pairs, me, receiver);

    if (block->span.bytes > 0) {
        xhd_write_posted(pairs, receiver, xhd_posted_data(pairs, me, entry, block->span.bytes),
                         block);
    }
    xhd_entry_set(entry, block->span.bytes, XHD_POSTED);
}

XHD_INLINE bool xhd_pairs_post_short(xhd_mailbox_t *mailbox, const xhd_pairs_t *pairs,
                                     const xhd_blocks_t *sent, size_t longest)
{
    xhd_node_t *node = mailbox->node;
    const int me = node->group.rank;
    const bool needed = sent->end > sent->first;
    const size_t room = xhd_has_one_entry(pairs, me) ? XHD_ENTRY_HEAD + longest : XHD_MAILBOX_BYTES;

    if (!xhd_node_may_post(node, needed, needed ? room : 0)) {
        return false;
    }
    if (pairs->gatherer == me) {
        for (int peer = 0; peer < node->group.size; peer++) {
            if (peer != me) {
                xhd_entry_set(xhd_entry_of(pairs, me, peer), 0, XHD_QUEUED); /* no loan */
            }
        }
    }
    for (int peer = sent->first; peer < sent->end; peer++) {
        if (peer != me) {
            const xhd_block_t block = xhd_block_of(sent, peer);

            xhd_pairs_post_block(pairs, peer, &block);
        }
    }
    xhd_node_post(node, needed);
    mailbox->posted = true;
    return true;
}

/* A block that fits is short too, and so has been posted. */
XHD_INLINE bool xhd_pairs_read_short(xhd_mailbox_t *mailbox, const xhd_pairs_t *pairs,
                                     const xhd_blocks_t *received)
{
    xhd_node_t *node = mailbox->node;

    for (; received->first + mailbox->arrived < received->end; mailbox->arrived++) {
        const int peer = received->first + mailbox->arrived;
        size_t bytes;

        if (peer == node->group.rank) {
            continue;
        }
        const xhd_block_t block = xhd_block_of(received, peer);
        xhd_entry_t *entry = xhd_entry_of(pairs, peer, node->group.rank);

        if (!xhd_mailbox_has_arrived(
                node, peer,
                xhd_has_one_entry(pairs, peer) ? XHD_ENTRY_HEAD + block.span.bytes : 0)) {
            return false;
        }
        xhd_entry_get(entry, &bytes);
        if (bytes > block.span.bytes) {
            xhd_fail_for_truncation(node->sequence, peer, bytes, block.span.bytes);
            return false;
        }
        const char *data = xhd_posted_data(pairs, peer, entry, bytes);

        if (bytes > XHD_SHORTEST_STREAMED) {
            (pairs->swaps ? pairs->host->take : pairs->host->copy)(xhd_block_start(&block), data,
                                                                   bytes, false);
        } else if (bytes > 0) {
            memcpy(xhd_block_start(&block), data, bytes);
        }
    }
    if (xhd_pairs_hear_from_all(node, received)) {
        node->all_posted = node->sequence->calls;
    }
    return true;
}

#endif
