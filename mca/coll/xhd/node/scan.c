/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Scans within a node. Rank r's result is the tree (tree.h) over the ranks up to r.
 *
 * Short: each rank posts its input, and reduces the posts of the ranks before it.
 *
 * Long: each rank writes all pieces to its slot. The owner of a piece turns the copies in all slots
 * into the ranks' results, sharing the subtrees that they have in common. Each then collects its
 * own.
 */
#include "mca/coll/xhd/node/collectives.h"

static bool scan(xhd_mailbox_t *mailbox, const xhd_segment_t *segment, bool includes_own)
{
    xhd_node_t *node = mailbox->node;
    const int me = node->group.rank, count = me + includes_own;
    const bool is_last = me + 1 == node->group.size;
    const size_t bytes = segment->parts.window.bytes;

    if (!xhd_mailbox_post(mailbox, segment->input, is_last ? 0 : bytes)) {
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

bool xhd_mailbox_scan(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    return scan(mailbox, segment, true);
}

bool xhd_mailbox_exscan(xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    return scan(mailbox, segment, false);
}

/* The ranks whose input counts for someone's result. */
static int contributors(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    return ring->node->group.size - (round->job == &xhd_ring_exscan);
}

static void write_all_pieces(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    const int me = ring->node->group.rank;
    const xhd_piece_t piece = xhd_ring_piece(ring, round, me);

    if (me < contributors(ring, round)) {
        xhd_ring_write_pieces(ring, round);
        xhd_ring_copy(ring, xhd_ring_place(ring, round, me, me), piece.input, piece.span,
                      piece.span, false, false);
    }
}

/* At each distance, the last rank of a complete subtree holds what the next subtree's ranks lack.
 */
static void scan_own_piece(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    const int me = ring->node->group.rank, size = contributors(ring, round);
    const size_t bytes = xhd_ring_piece(ring, round, me).span.bytes;

    for (int distance = 1; distance < size && bytes > 0; distance *= 2) {
        for (int rank = distance; rank < size; rank = (rank + 1) | distance) {
            char *sources[] = {xhd_ring_place(ring, round, (rank & -distance) - 1, me),
                               xhd_ring_place(ring, round, rank, me)};

            xhd_reducer_reduce(
                ring->reducer,
                &(xhd_reduction_t){
                    .sources = sources, .count = 2, .target = sources[1], .bytes = bytes},
                false);
        }
    }
}

static void read_slot(const xhd_ring_t *ring, const xhd_ring_round_t *round, int holder)
{
    for (int step = 0; holder >= 0 && step < ring->node->group.size; step++) {
        const int owner = xhd_ring_peer(ring, step);
        const xhd_piece_t piece = xhd_ring_piece(ring, round, owner);

        xhd_ring_copy(ring, piece.output, xhd_ring_place(ring, round, holder, owner), piece.span,
                      piece.span, round->final, false);
    }
}

static void read_own_slot(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    read_slot(ring, round, ring->node->group.rank);
}

static void read_previous_slot(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    read_slot(ring, round, ring->node->group.rank - 1);
}

const xhd_ring_job_t xhd_ring_scan = {{write_all_pieces, scan_own_piece, read_own_slot},
                                      .replies = true};

const xhd_ring_job_t xhd_ring_exscan = {{write_all_pieces, scan_own_piece, read_previous_slot},
                                        .replies = true};
