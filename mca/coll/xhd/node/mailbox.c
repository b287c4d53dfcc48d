/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/mailbox.h"

#include "mca/coll/xhd/view/layout.h"

static xhd_postcard_t *postcard(const xhd_node_t *node, int member, uint32_t call)
{
    return &node->regions[member].postcards[call % 2];
}

/* Two members swap letters after each use. Writing the cache lines that one has just read takes a
 * quarter of the time of taking them back from their reader. */
static char *contents(const xhd_mailbox_t *mailbox, int member, size_t bytes)
{
    if (bytes <= XHD_POSTCARD_BYTES) {
        return postcard(mailbox->node, member, mailbox->call)->data;
    }
    const int holder =
        mailbox->node->group.size == 2 ? member ^ (int)(mailbox->call / 2 % 2) : member;

    return mailbox->node->regions[holder].letters[mailbox->call % 2];
}

static void copy(const xhd_mailbox_t *mailbox, char *to, const char *from, size_t bytes)
{
    if (bytes > 0 && to != from) {
        mailbox->reducer->host->copy(to, from, bytes, false);
    }
}

static void post(xhd_mailbox_t *mailbox, const char *data, size_t bytes)
{
    const int me = mailbox->node->group.rank;

    copy(mailbox, contents(mailbox, me, bytes), data, bytes);
    atomic_store_explicit(&postcard(mailbox->node, me, mailbox->call)->call, mailbox->call,
                          memory_order_release);
    mailbox->posted = true;
}

/* A later flag may have taken its place, but has brought no data. */
static bool has_posted(xhd_node_t *node, int member, uint32_t call)
{
    const _Atomic uint32_t *flag = &postcard(node, member, call)->call;

    if ((int32_t)(atomic_load_explicit(flag, memory_order_acquire) - call) >= 0) {
        return true;
    }
    node->awaited = member + 1;
    return false;
}

static bool may_write(const xhd_mailbox_t *mailbox)
{
    xhd_node_t *node = mailbox->node;
    const uint32_t previous = mailbox->call - 1;

    for (int member = 0; node->mailbox_heard != previous && member < node->group.size; member++) {
        if (member != node->group.rank && !has_posted(node, member, previous)) {
            return false;
        }
    }
    node->mailbox_heard = previous;
    return true;
}

/* Once the current level's block that starts at member `first` has posted, reduces a span of it. */
static bool reduce_block(xhd_mailbox_t *mailbox, int first, size_t bytes, xhd_span_t span,
                         char *target)
{
    xhd_node_t *node = mailbox->node;
    const int *block = &node->levels.block[mailbox->level];
    const int end = (int)xhd_min(first + block[1], node->group.size);

    for (int member = first + mailbox->arrived * block[0]; member < end; member += block[0]) {
        if (member == node->group.rank) {
            node->sources[mailbox->arrived++] = mailbox->partial + span.offset;
        } else if (has_posted(node, member, mailbox->call)) {
            node->sources[mailbox->arrived++] = contents(mailbox, member, bytes) + span.offset;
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

bool xhd_mailbox_reduce(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    xhd_node_t *node = mailbox->node;
    const int me = node->group.rank, top = node->levels.count - 1;
    const size_t bytes = segment->parts.window.bytes;
    const xhd_span_t whole = {0, bytes};
    const xhd_span_t wanted =
        mailbox->first_only ? (xhd_span_t){0, me == 0 ? bytes : 0} : segment->wanted;

    if (mailbox->partial == NULL) {
        if (!may_write(mailbox)) {
            return false;
        }
        mailbox->partial = segment->input;
    }
    while (mailbox->level < top && me % node->levels.block[mailbox->level + 1] == 0) {
        if (!reduce_block(mailbox, me, bytes, whole, contents(mailbox, me, bytes))) {
            return false;
        }
        mailbox->level++;
    }
    mailbox->level = top;

    /* With first_only, the first member's one post is the final result. */
    if (!mailbox->posted && (me > 0 || !mailbox->first_only)) {
        const bool needed = mailbox->first_only || segment->shared.bytes > 0 || top > 0;

        post(mailbox, mailbox->partial, needed ? bytes : 0);
        /* In place, a block's result goes to the start of the input, and may overlap the block. */
        if (wanted.offset > 0) {
            mailbox->partial = contents(mailbox, me, bytes);
        }
    }
    if (wanted.bytes > 0) {
        if (!reduce_block(mailbox, 0, bytes, wanted, segment->output)) {
            return false;
        }
        node->mailbox_heard = mailbox->call;
    }
    return true;
}

static xhd_span_t part_of(const xhd_node_t *node, const xhd_segment_t *segment, int member)
{
    return xhd_part(&segment->parts, node->group.names[member], node->group.names[member] + 1);
}

bool xhd_mailbox_spread(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    xhd_node_t *node = mailbox->node;
    const int me = node->group.rank;
    const xhd_span_t mine = part_of(node, segment, me);
    const char *input = xhd_displace(segment->input, (ptrdiff_t)mine.offset);

    if (!mailbox->posted && (me > 0 || !mailbox->first_only)) {
        if (mine.bytes > 0 && !may_write(mailbox)) {
            return false;
        }
        post(mailbox, input, mine.bytes);
    }
    if (mailbox->first_only && me > 0) {
        return true;
    }
    for (; mailbox->arrived < node->group.size; mailbox->arrived++) {
        const int member = mailbox->arrived;
        const xhd_span_t part = part_of(node, segment, member);

        /* The first member's post is to tell that all have posted. */
        if (member != me && (part.bytes > 0 || mailbox->first_only) &&
            !has_posted(node, member, mailbox->call)) {
            return false;
        }
        copy(mailbox, segment->output + part.offset,
             member == me ? input : contents(mailbox, member, part.bytes), part.bytes);
    }
    if (segment->parts.root == XHD_BLOCKS) {
        node->mailbox_heard = mailbox->call;
    }
    return true;
}

bool xhd_mailbox_share(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    const size_t bytes = segment->parts.window.bytes;
    const xhd_span_t wanted = segment->wanted;

    if (mailbox->node->group.rank == 0) {
        post(mailbox, segment->output, bytes);
    } else if (has_posted(mailbox->node, 0, mailbox->call)) {
        copy(mailbox, segment->output + wanted.offset, contents(mailbox, 0, bytes) + wanted.offset,
             wanted.bytes);
    } else {
        return false;
    }
    mailbox->node->mailbox_heard = mailbox->call;
    return true;
}
