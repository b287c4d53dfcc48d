/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Short vectors within a node. Each member posts once per call: its input or, if it leads a block
 * of a large group, that block's partial result; if nobody needs anything of it, just the flag.
 * Whoever wants a part of the group's result reads the posts of the top level and reduces them.
 *
 * Posts alternate between two mailboxes. A member writes data for call n + 2 only once it knows
 * that everyone has posted for call n + 1, and so has finished reading for call n. The result of a
 * reduction tells it that; a member that left a call early looks at the flags in its next one.
 */
#ifndef XHD_NODE_MAILBOX_H
#define XHD_NODE_MAILBOX_H

#include "mca/coll/xhd/node/node.h"
#include "mca/coll/xhd/node/segment.h"
#include "mca/coll/xhd/reduce/reducer.h"

typedef struct {
    xhd_node_t *node;
    const xhd_reducer_t *reducer;
    uint32_t call;
    bool first_only; /* the first member alone gets the group's result, and all of it */

    int level, arrived;
    bool posted;
    char *partial; /* NULL before the first step */
} xhd_mailbox_t;

/* For at most XHD_LETTER_BYTES. With `first_only`, xhd_mailbox_share() must come last. */
static inline xhd_mailbox_t xhd_mailbox_begin(xhd_node_t *node, const xhd_reducer_t *reducer,
                                              bool first_only)
{
    return (xhd_mailbox_t){
        .node = node, .reducer = reducer, .call = ++node->mailbox_calls, .first_only = first_only};
}

/* These return false while they wait for a member, and are called again until they return true. */
bool xhd_mailbox_reduce(xhd_mailbox_t *mailbox, const xhd_segment_t *segment);

/* Brings each member's part to the others. */
bool xhd_mailbox_spread(xhd_mailbox_t *mailbox, const xhd_segment_t *segment);

/* Gives the others what they want of the first member's output. */
bool xhd_mailbox_share(xhd_mailbox_t *mailbox, const xhd_segment_t *segment);

#endif
