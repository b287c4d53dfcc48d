/* SPDX-License-Identifier: BSD-3-Clause */
/* Long allgathers and broadcasts within a node: each rank writes what it has, and reads the rest.
 */
#include "mca/coll/xhd/datatype/layout.h"
#include "mca/coll/xhd/node/collectives.h"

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
                  xhd_part_of_rank(&ring->node->group, &round->segment, me), false, false);
}

static void read_all_parts(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    const xhd_span_t stretch = stretch_of(round);
    const char *input = xhd_displace(round->segment.input, (ptrdiff_t)stretch.offset);

    for (int step = 0; step < ring->node->group.size; step++) {
        const int rank = xhd_ring_peer(ring, step);

        xhd_ring_copy(ring, round->segment.output + stretch.offset,
                      step == 0 ? input : xhd_ring_slot(ring, round, rank), stretch,
                      xhd_part_of_rank(&ring->node->group, &round->segment, rank), round->final,
                      step > 0);
    }
}

const xhd_ring_job_t xhd_ring_bcast = {{write_own_part, read_all_parts}, .unsliced = true};
