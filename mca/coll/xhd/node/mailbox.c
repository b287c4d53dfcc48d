/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/mailbox.h"

static xhd_postcard_t *postcard(const xhd_mailbox_t *mailbox, int member)
{
    return &mailbox->node->regions[member].postcards[mailbox->call % 2];
}

/* Two members swap letters after each use. Writing the cache lines that one has just read takes a
 * quarter of the time of taking them back from their reader. */
static char *contents(const xhd_mailbox_t *mailbox, int member)
{
    if (mailbox->bytes <= XHD_POSTCARD_BYTES) {
        return postcard(mailbox, member)->data;
    }
    const int holder =
        mailbox->node->group.size == 2 ? member ^ (int)(mailbox->call / 2 % 2) : member;

    return mailbox->node->regions[holder].letters[mailbox->call % 2];
}

static void post(xhd_mailbox_t *mailbox, const char *data)
{
    const int me = mailbox->node->group.rank;

    if (data != contents(mailbox, me)) {
        mailbox->reducer->host->copy(contents(mailbox, me), data, mailbox->bytes, false);
    }
    atomic_store_explicit(&postcard(mailbox, me)->call, mailbox->call, memory_order_release);
    mailbox->posted = true;
}

static bool has_posted(const xhd_mailbox_t *mailbox, int member)
{
    return atomic_load_explicit(&postcard(mailbox, member)->call, memory_order_acquire) ==
           mailbox->call;
}

/* Once the current level's block that starts at member `first` has posted, reduces it. */
static bool reduce_block(xhd_mailbox_t *mailbox, int first, char *target)
{
    const xhd_node_t *node = mailbox->node;
    const int *block = &node->levels.block[mailbox->level];
    const int end = (int)xhd_min(first + block[1], node->group.size);

    for (int member = first + mailbox->arrived * block[0]; member < end; member += block[0]) {
        if (member == node->group.rank) {
            node->sources[mailbox->arrived++] = mailbox->partial;
        } else if (has_posted(mailbox, member)) {
            node->sources[mailbox->arrived++] = contents(mailbox, member);
        } else {
            return false;
        }
    }
    if (mailbox->arrived > 1) {
        const xhd_reduction_t job = {.sources = node->sources,
                                     .count = mailbox->arrived,
                                     .target = target,
                                     .bytes = mailbox->bytes};

        xhd_reduce_on_host(mailbox->reducer, &job, false);
        mailbox->partial = target;
    }
    mailbox->arrived = 0;
    return true;
}

bool xhd_mailbox_reduce(xhd_mailbox_t *mailbox, char *input, char *output)
{
    const xhd_levels_t *levels = &mailbox->node->levels;
    const int me = mailbox->node->group.rank, top = levels->count - 1;

    if (mailbox->partial == NULL) {
        mailbox->partial = input;
    }
    while (mailbox->level < top && me % levels->block[mailbox->level + 1] == 0) {
        if (!reduce_block(mailbox, me, contents(mailbox, me))) {
            return false;
        }
        mailbox->level++;
    }
    mailbox->level = top;

    /* With first_only, the first member's one post is the final result. */
    if (!mailbox->posted && (me > 0 || !mailbox->first_only)) {
        post(mailbox, mailbox->partial);
    }
    return (me > 0 && mailbox->first_only) || reduce_block(mailbox, 0, output);
}

bool xhd_mailbox_share(xhd_mailbox_t *mailbox, char *output)
{
    if (mailbox->node->group.rank == 0) {
        post(mailbox, output);
    } else if (has_posted(mailbox, 0)) {
        mailbox->reducer->host->copy(output, contents(mailbox, 0), mailbox->bytes, false);
    } else {
        return false;
    }
    return true;
}
