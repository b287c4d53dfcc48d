/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Short vectors within a node. Each rank posts once in a call: its stamp and, if others need them,
 * at most XHD_MAILBOX_BYTES of data. Whoever wants that data reads it in place.
 */
#ifndef XHD_NODE_MAILBOX_H
#define XHD_NODE_MAILBOX_H

#include "mca/coll/xhd/node/node.h"
#include "mca/coll/xhd/node/segment.h"
#include "mca/coll/xhd/node/stores.h"
#include "mca/coll/xhd/reduce/reducer.h"

typedef struct {
    xhd_node_t *node;
    const xhd_reducer_t *reducer;
    bool
        first_only; /* the group's first rank alone gets the result, all of it, and posts nothing */

    /* Zero at first. */
    bool posted;
    int level, arrived;
    char *partial;
} xhd_mailbox_t;

/* Where a rank's post of that length lies. Two ranks swap mailboxes after each use: writing the
 * cache lines that one has just read takes a quarter of the time of taking them back. */
XHD_INLINE char *xhd_mailbox_data(const xhd_node_t *node, int rank, size_t bytes)
{
    const uint64_t call = node->sequence->calls;
    const int swaps = node->group.size == 2;

    if (bytes <= XHD_INLINE_BYTES) {
        return node->regions[rank].flags[call % XHD_FLAGS].data;
    }
    if (bytes <= XHD_SMALL_MAILBOX_BYTES) {
        return node->regions[rank ^ (swaps & call / XHD_FLAGS)].small_mailboxes[call % XHD_FLAGS];
    }
    return node->regions[rank ^ (swaps & call / 2)].mailboxes[call % 2];
}

/* xhd_node_has_posted(), for a post of that length. A few lines of data come along with the flag's,
 * and not after it. */
XHD_INLINE bool xhd_mailbox_has_arrived(const xhd_node_t *node, int rank, size_t bytes)
{
    for (size_t at = 0; bytes > XHD_INLINE_BYTES && bytes <= XHD_SMALL_MAILBOX_BYTES && at < bytes;
         at += 64) {
        __builtin_prefetch(xhd_mailbox_data(node, rank, bytes) + at);
    }
    return xhd_node_has_posted(node, rank);
}

XHD_INLINE void xhd_mailbox_copy(const xhd_mailbox_t *mailbox, char *to, const char *from,
                                 size_t bytes)
{
    if (bytes == 0 || to == from) {
        return;
    }
    if (bytes <= XHD_SMALL_MAILBOX_BYTES) {
        memcpy(to, from, bytes);
    } else {
        mailbox->reducer->host->copy(to, from, bytes, false);
    }
}

/* Copies into this rank's post. One of two ranks that only sends gains nothing by their swap. */
XHD_INLINE void xhd_mailbox_write(const xhd_mailbox_t *mailbox, char *to, const char *from,
                                  size_t bytes, bool only_sends)
{
    const xhd_node_t *node = mailbox->node;

    if (only_sends && bytes > XHD_SHORTEST_STREAMED && node->group.size == 2) {
        xhd_write_for_peer(&node->peers[1 - node->group.rank], mailbox->reducer->host, to, from,
                           bytes);
    } else {
        xhd_mailbox_copy(mailbox, to, from, bytes);
    }
}

/* Posts, unless that is done already. Returns false while the mailbox is not free. */
XHD_INLINE bool xhd_mailbox_post(xhd_mailbox_t *mailbox, const char *data, size_t bytes,
                                 bool only_sends)
{
    xhd_node_t *node = mailbox->node;

    if (!mailbox->posted && xhd_node_may_post(node, bytes > 0, bytes)) {
        xhd_mailbox_write(mailbox, xhd_mailbox_data(node, node->group.rank, bytes), data, bytes,
                          only_sends);
        xhd_node_post(node, bytes > 0);
        mailbox->posted = true;
    }
    return mailbox->posted;
}

#endif
