/* SPDX-License-Identifier: BSD-3-Clause */
/* Allgather and broadcast within a node: each rank writes what it has, and reads the others'. */
#include "mca/coll/xhd/datatype/layout.h"
#include "mca/coll/xhd/node/collectives.h"

static xhd_span_t part_of(const xhd_node_t *node, const xhd_segment_t *segment, int rank)
{
    return xhd_part(&segment->parts, node->group.ranks[rank], node->group.ranks[rank] + 1);
}

bool xhd_mailbox_allgather(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    xhd_node_t *node = mailbox->node;
    const int me = node->group.rank;
    const xhd_span_t mine = part_of(node, segment, me);
    const char *input = xhd_displace(segment->input, (ptrdiff_t)mine.offset);

    if ((me > 0 || !mailbox->first_only) && !xhd_mailbox_post(mailbox, input, mine.bytes)) {
        return false;
    }
    if (mailbox->first_only && me > 0) {
        return true;
    }
    for (; mailbox->arrived < node->group.size; mailbox->arrived++) {
        const int rank = mailbox->arrived;
        const xhd_span_t part = part_of(node, segment, rank);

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

bool xhd_mailbox_bcast_result(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    xhd_node_t *node = mailbox->node;
    const size_t bytes = segment->parts.window.bytes;
    const xhd_span_t wanted = segment->wanted;

    if (node->group.rank == 0) {
        return xhd_mailbox_post(mailbox, segment->output, bytes);
    }
    if (!xhd_node_has_posted(node, 0)) {
        return false;
    }
    xhd_mailbox_copy(mailbox, segment->output + wanted.offset,
                     xhd_mailbox_data(node, 0, bytes) + wanted.offset, wanted.bytes);
    node->all_posted = node->sequence->calls;
    return true;
}

static void write_own_piece(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    const int me = ring->node->group.rank;
    const xhd_piece_t piece = xhd_ring_piece(ring, round, me);

    xhd_ring_copy(ring, xhd_ring_result(ring, round, me), piece.input, piece.span,
                  round->segment.shared, false, false);
}

static void read_all_pieces(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    const xhd_piece_t piece = xhd_ring_piece(ring, round, ring->node->group.rank);

    xhd_ring_copy(ring, piece.output, piece.input, piece.span, round->segment.wanted, round->final,
                  false);
    xhd_ring_read_results(ring, round);
}

const xhd_ring_job_t xhd_ring_allgather = {.phases = {write_own_piece, read_all_pieces}};

static xhd_span_t stretch_of(const xhd_ring_round_t *round)
{
    return xhd_span_part((xhd_span_t){0, round->segment.parts.window.bytes}, round->piece_bytes,
                         round->index);
}

static void write_own_part(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    const int me = ring->node->group.rank;
    const xhd_span_t stretch = stretch_of(round);

    xhd_ring_copy(ring, xhd_ring_slot(ring, round, me),
                  xhd_displace(round->segment.input, (ptrdiff_t)stretch.offset), stretch,
                  part_of(ring->node, &round->segment, me), false, false);
}

static void read_all_parts(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    const xhd_span_t stretch = stretch_of(round);
    const char *input = xhd_displace(round->segment.input, (ptrdiff_t)stretch.offset);

    for (int step = 0; step < ring->node->group.size; step++) {
        const int rank = xhd_ring_peer(ring, step);

        xhd_ring_copy(ring, round->segment.output + stretch.offset,
                      step == 0 ? input : xhd_ring_slot(ring, round, rank), stretch,
                      part_of(ring->node, &round->segment, rank), round->final, step > 0);
    }
}

const xhd_ring_job_t xhd_ring_bcast = {{write_own_part, read_all_parts}, .unsliced = true};
