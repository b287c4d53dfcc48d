/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Long scans within a node. Rank r's result is the tree (tree.h) over the ranks up to r.
 *
 * Each rank writes all pieces to its slot. The owner of a piece turns the copies in all slots into
 * the ranks' results, sharing the subtrees that they have in common. Each then collects its own.
 */
#include "mca/coll/xhd/node/collectives.h"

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
