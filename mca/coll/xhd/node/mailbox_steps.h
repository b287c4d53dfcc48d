/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The collectives for short vectors within a node. A step returns false while it waits for a rank,
 * and is called again until it returns true. Steps are inline, since a call takes about 100 ns.
 */
#ifndef XHD_NODE_MAILBOX_STEPS_H
#define XHD_NODE_MAILBOX_STEPS_H

#include "mca/coll/xhd/datatype/layout.h"
#include "mca/coll/xhd/node/mailbox.h"

/* Once the current level's block that starts at rank `first` has posted, reduces a span of it. */
XHD_INLINE bool xhd_mailbox_reduce_block(xhd_mailbox_t *mailbox, int first, size_t bytes,
                                         xhd_span_t span, char *target)
{
    xhd_node_t *node = mailbox->node;
    const int *block = &node->levels.block[mailbox->level];
    const int end = (int)xhd_min(first + block[1], node->group.size);

    for (int rank = first + mailbox->arrived * block[0]; rank < end; rank += block[0]) {
        if (rank == node->group.rank) {
            node->sources[mailbox->arrived++] = mailbox->partial + span.offset;
        } else if (xhd_node_has_posted(node, rank)) {
            node->sources[mailbox->arrived++] = xhd_mailbox_data(node, rank, bytes) + span.offset;
        } else {
            return false;
        }
    }
    if (mailbox->arrived > 1) {
        const xhd_reduction_t job = {.sources = node->sources,
                                     .count = mailbox->arrived,
                                     .target = xhd_displace(target, (ptrdiff_t)span.offset),
                                     .bytes = span.bytes};

        xhd_reduce_on_host(mailbox->reducer, &job, false);
        mailbox->partial = target;
    }
    mailbox->arrived = 0;
    return true;
}

/* Each rank posts its input or, if it leads a block of a large group, that block's partial result.
 * Whoever wants a part of the result reads the posts of the top level and reduces them. */
XHD_INLINE bool xhd_mailbox_reduce(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    xhd_node_t *node = mailbox->node;
    const int me = node->group.rank, top = node->levels.count - 1;
    const size_t bytes = segment->parts.window.bytes;
    const xhd_span_t wanted =
        mailbox->first_only ? (xhd_span_t){0, me == 0 ? bytes : 0} : segment->wanted;
    char *own = xhd_mailbox_data(node, me, bytes);

    if (mailbox->partial == NULL) {
        if (!xhd_node_may_post(node, true, bytes)) {
            return false;
        }
        mailbox->partial = segment->input;
    }
    while (mailbox->level < top && me % node->levels.block[mailbox->level + 1] == 0) {
        if (!xhd_mailbox_reduce_block(mailbox, me, bytes, (xhd_span_t){0, bytes}, own)) {
            return false;
        }
        mailbox->level++;
    }
    mailbox->level = top;
    if (!mailbox->posted && (me > 0 || !mailbox->first_only)) {
        const bool needed = mailbox->first_only || segment->shared.bytes > 0 || top > 0;

        xhd_mailbox_post(mailbox, mailbox->partial, needed ? bytes : 0,
                         segment->parts.root >= 0 && !mailbox->first_only);
        /* In place, a block's result goes to the start of the input, and may overlap the block. */
        mailbox->partial = wanted.offset > 0 ? own : mailbox->partial;
    }
    if (wanted.bytes > 0) {
        if (!xhd_mailbox_reduce_block(mailbox, 0, bytes, wanted, segment->output)) {
            return false;
        }
        node->all_posted = node->sequence->calls;
    }
    return true;
}

/* With one level, the flags alone will do: each is written once, and read once by each rank. */
XHD_INLINE bool xhd_mailbox_barrier(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    xhd_node_t *node = mailbox->node;

    if (node->levels.count > 1 || mailbox->first_only) {
        return xhd_mailbox_reduce(mailbox, segment);
    }
    if (!mailbox->posted && xhd_node_may_post(node, true, 0)) {
        xhd_node_post(node, true);
        mailbox->posted = true;
    }
    return mailbox->posted && xhd_node_have_all_posted(node);
}

/* Each rank's part (parts.h) goes to the others. */
XHD_INLINE bool xhd_mailbox_allgather(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    xhd_node_t *node = mailbox->node;
    const int me = node->group.rank;
    const xhd_span_t mine = xhd_part_of_rank(&node->group, segment, me);
    const char *input = xhd_displace(segment->input, (ptrdiff_t)mine.offset);

    if ((me > 0 || !mailbox->first_only) && !xhd_mailbox_post(mailbox, input, mine.bytes, false)) {
        return false;
    }
    if (mailbox->first_only && me > 0) {
        return true;
    }
    for (; mailbox->arrived < node->group.size; mailbox->arrived++) {
        const int rank = mailbox->arrived;
        const xhd_span_t part = xhd_part_of_rank(&node->group, segment, rank);

        /* The first rank's own post will tell the others that all have posted. */
        if (rank != me && (part.bytes > 0 || mailbox->first_only) &&
            !xhd_mailbox_has_arrived(node, rank, part.bytes)) {
            return false;
        }
        xhd_mailbox_copy(mailbox, segment->output + part.offset,
                         rank == me ? input : xhd_mailbox_data(node, rank, part.bytes), part.bytes);
    }
    if ((segment->parts.root == XHD_BLOCKS && segment->parts.offsets == NULL) ||
        mailbox->first_only) {
        node->all_posted = node->sequence->calls;
    }
    return true;
}

/* The same messages, for a vector that has one owner. Unless the step is first_only, the group is
 * the whole communicator. */
XHD_INLINE bool xhd_mailbox_bcast(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    const xhd_node_t *node = mailbox->node;
    const int root = segment->parts.root;
    const bool is_root = node->group.rank == root;
    const size_t bytes = segment->parts.window.bytes;

    if (mailbox->first_only) {
        return xhd_mailbox_allgather(mailbox, segment);
    }
    if (!xhd_mailbox_post(mailbox, segment->input, is_root ? bytes : 0, true) ||
        (!is_root && !xhd_mailbox_has_arrived(node, root, bytes))) {
        return false;
    }
    xhd_mailbox_copy(mailbox, segment->output,
                     is_root ? segment->input : xhd_mailbox_data(node, root, bytes), bytes);
    return true;
}

/* Follows a step that was first_only: the others get what they want of the first rank's output. */
XHD_INLINE bool xhd_mailbox_bcast_result(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    xhd_node_t *node = mailbox->node;
    const size_t bytes = segment->parts.window.bytes;
    const xhd_span_t wanted = segment->wanted;

    if (node->group.rank == 0) {
        return xhd_mailbox_post(mailbox, segment->output, bytes, false);
    }
    if (!xhd_node_has_posted(node, 0)) {
        return false;
    }
    xhd_mailbox_copy(mailbox, segment->output + wanted.offset,
                     xhd_mailbox_data(node, 0, bytes) + wanted.offset, wanted.bytes);
    node->all_posted = node->sequence->calls;
    return true;
}

/* Each rank posts its input, and reduces the posts of the ranks before it. */
XHD_INLINE bool xhd_mailbox_scan(xhd_mailbox_t *mailbox, const xhd_segment_t *segment,
                                 bool includes_own)
{
    xhd_node_t *node = mailbox->node;
    const int me = node->group.rank, count = me + includes_own;
    const bool is_last = me + 1 == node->group.size;
    const size_t bytes = segment->parts.window.bytes;

    if (!xhd_mailbox_post(mailbox, segment->input, is_last ? 0 : bytes, true)) {
        return false;
    }
    for (; mailbox->arrived < me; mailbox->arrived++) {
        if (!xhd_mailbox_has_arrived(node, mailbox->arrived, bytes)) {
            return false;
        }
        node->sources[mailbox->arrived] = xhd_mailbox_data(node, mailbox->arrived, bytes);
    }
    node->sources[me] = segment->input;
    if (count > 1) {
        xhd_reduce_on_host(mailbox->reducer,
                           &(xhd_reduction_t){.sources = node->sources,
                                              .count = count,
                                              .target = segment->output,
                                              .bytes = bytes},
                           false);
    } else if (count == 1) {
        xhd_mailbox_copy(mailbox, segment->output, node->sources[0], bytes);
    }
    node->all_posted = is_last ? node->sequence->calls : node->all_posted;
    return true;
}

#endif
