/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Short vectors within a node. Each member posts once per call: its input or, if it leads a block
 * of a large group, that block's partial result. Whoever needs the group's result reads the posts
 * of the top level and reduces them.
 *
 * Posts alternate between two mailboxes. A member posts for call n + 2 only after it has the result
 * of call n + 1, to which everyone contributed after they had finished reading for call n.
 */
#ifndef XHD_NODE_MAILBOX_H
#define XHD_NODE_MAILBOX_H

#include "mca/coll/xhd/node/node.h"
#include "mca/coll/xhd/reduce/reducer.h"

typedef struct {
    xhd_node_t *node;
    const xhd_reducer_t *reducer;
    size_t bytes;
    uint32_t call;
    bool first_only; /* only the first member wants the group's result */

    int level, arrived;
    bool posted;
    char *partial; /* NULL before the first step */
} xhd_mailbox_t;

/* At most XHD_LETTER_BYTES. With `first_only`, xhd_mailbox_share() must follow the reduction. */
static inline xhd_mailbox_t xhd_mailbox_begin(xhd_node_t *node, const xhd_reducer_t *reducer,
                                              size_t bytes, bool first_only)
{
    return (xhd_mailbox_t){.node = node,
                           .reducer = reducer,
                           .bytes = bytes,
                           .call = ++node->mailbox_calls,
                           .first_only = first_only};
}

/* These return false while they wait for a member, and are called again until they return true. */
bool xhd_mailbox_reduce(xhd_mailbox_t *mailbox, char *input, char *output);

/* Gives the first member's `output` to the others. */
bool xhd_mailbox_share(xhd_mailbox_t *mailbox, char *output);

#endif
