/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reductions within a node.
 *
 * Short: each rank posts its input or, if it leads a block of a large group, that block's partial
 * result. Whoever wants a part of the result reads the posts of the top level and reduces them.
 *
 * Long: each rank writes the others' pieces to its slot, and reduces its own piece from their
 * slots. In an allreduce it leaves a copy of that result, which the others then collect.
 */
#include "mca/coll/xhd/datatype/layout.h"
#include "mca/coll/xhd/node/collectives.h"

/* Once the current level's block that starts at rank `first` has posted, reduces a span of it. */
static bool reduce_block(xhd_mailbox_t *mailbox, int first, size_t bytes, xhd_span_t span,
                         char *target)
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

bool xhd_mailbox_reduce(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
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
        if (!reduce_block(mailbox, me, bytes, (xhd_span_t){0, bytes}, own)) {
            return false;
        }
        mailbox->level++;
    }
    mailbox->level = top;
    if (!mailbox->posted && (me > 0 || !mailbox->first_only)) {
        const bool needed = mailbox->first_only || segment->shared.bytes > 0 || top > 0;

        xhd_mailbox_post(mailbox, mailbox->partial, needed ? bytes : 0);
        /* In place, a block's result goes to the start of the input, and may overlap the block. */
        mailbox->partial = wanted.offset > 0 ? own : mailbox->partial;
    }
    if (wanted.bytes > 0) {
        if (!reduce_block(mailbox, 0, bytes, wanted, segment->output)) {
            return false;
        }
        node->all_posted = node->sequence->calls;
    }
    return true;
}

/* With one level, the flags alone will do: each is written once, and read once by each rank. */
bool xhd_mailbox_barrier(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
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

static void reduce_own_piece(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    const xhd_node_t *node = ring->node;
    const int me = node->group.rank;
    const xhd_piece_t piece = xhd_ring_piece(ring, round, me);
    const bool keeps = !round->job->replies || round->segment.wanted.bytes > 0;
    const bool shares = round->job->replies && round->segment.shared.bytes > 0;
    const size_t lead = (uintptr_t)piece.input - (uintptr_t)piece.output;
    char *result = xhd_ring_result(ring, round, me);

    for (int rank = 0; rank < node->group.size; rank++) {
        node->sources[rank] = xhd_ring_place(ring, round, rank, me);
    }
    /* In place, a block's result goes to the start of the input, and may overlap the block. */
    if (keeps && lead > 0 && lead < piece.span.bytes) {
        xhd_reducer_copy(ring->reducer, node->sources[me], piece.input, piece.span.bytes, false);
    } else {
        node->sources[me] = piece.input;
    }
    xhd_reducer_reduce(ring->reducer,
                       &(xhd_reduction_t){.sources = node->sources,
                                          .count = node->group.size,
                                          .precious = me,
                                          .target = keeps ? piece.output : result,
                                          .echo = keeps && shares ? result : NULL,
                                          .bytes = piece.span.bytes},
                       keeps && round->final);
}

const xhd_ring_job_t xhd_ring_allreduce = {
    {xhd_ring_write_pieces, reduce_own_piece, xhd_ring_read_results}, .replies = true};

const xhd_ring_job_t xhd_ring_reduce_scatter = {
    .phases = {xhd_ring_write_pieces, reduce_own_piece}};
