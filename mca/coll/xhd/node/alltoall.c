/* SPDX-License-Identifier: BSD-3-Clause */
/* Alltoall within a node: each rank writes its blocks, and reads its own of every other rank's. A
 * piece is written before the same piece of the output is read into, so it works in place. */
#include "mca/coll/xhd/node/collectives.h"

bool xhd_mailbox_alltoall(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    xhd_node_t *node = mailbox->node;
    const size_t bytes = segment->parts.window.bytes, block = segment->parts.block;

    if (!xhd_mailbox_post(mailbox, segment->input, bytes) || !xhd_node_have_all_posted(node)) {
        return false;
    }
    for (int rank = 0; rank < node->group.size; rank++) {
        const char *blocks =
            rank == node->group.rank ? segment->input : xhd_mailbox_data(node, rank, bytes);

        xhd_mailbox_copy(mailbox, segment->output + rank * block, blocks + node->group.rank * block,
                         block);
    }
    return true;
}

static void read_own_pieces(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    for (int step = 0; step < ring->node->group.size; step++) {
        const int rank = xhd_ring_peer(ring, step);
        const xhd_piece_t piece = xhd_ring_piece(ring, round, rank);
        const char *from =
            step == 0 ? piece.input : xhd_ring_place(ring, round, rank, ring->node->group.rank);

        xhd_ring_copy(ring, piece.output, from, piece.span, piece.span, round->final, step > 0);
    }
}

const xhd_ring_job_t xhd_ring_alltoall = {.phases = {xhd_ring_write_pieces, read_own_pieces}};
