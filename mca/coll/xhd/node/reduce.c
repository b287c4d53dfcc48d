/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Long reductions within a node. Each rank writes the others' pieces to its slot, and reduces its
 * own piece from their slots. In an allreduce it leaves a copy of that result, which the others
 * then collect.
 */
#include "mca/coll/xhd/datatype/layout.h"
#include "mca/coll/xhd/node/collectives.h"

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
