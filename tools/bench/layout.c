/* SPDX-License-Identifier: BSD-3-Clause */
#include "layout.h"

/* As evenly as can be. Equal blocks need the vector cut to a multiple, or grown to one each. */
static void scatter_reduction(layout_t *layout, size_t rank, size_t ranks, bool equal)
{
    size_t each = layout->inputs / ranks;
    if (equal) {
        each = each > 0 ? each : 1;
        layout->inputs = each * ranks;
    }
    size_t longer = layout->inputs % ranks;
    layout->block.first = rank * each + (rank < longer ? rank : longer);
    layout->block.length = each + (rank < longer);
}

static void shape_reduction(layout_t *layout, collective_kind_t kind, int rank, int ranks)
{
    layout->block.ranks = kind == SCAN ? rank + 1 : kind == EXSCAN ? rank : ranks;
    if (kind == REDUCE_SCATTER || kind == REDUCE_SCATTER_BLOCK) {
        scatter_reduction(layout, (size_t)rank, (size_t)ranks, kind == REDUCE_SCATTER_BLOCK);
    } else if (kind == REDUCE && rank != ROOT) {
        layout->in_place = false;
        layout->blocks = 0;
    } else if (kind == EXSCAN && rank == 0) {
        /* MPI leaves the contents of this rank's receive buffer undefined. */
        layout->room = layout->inputs;
        layout->blocks = 0;
    }
}

layout_t layout_of(collective_kind_t kind, int rank, int ranks, size_t count, bool in_place)
{
    layout_t layout = {count, in_place, .blocks = 1, .block = {.ranks = 1, .length = count}};
    switch (kind) {
    case GATHER:
    case GATHERV:
        layout.in_place = in_place && rank == ROOT;
        layout.blocks = rank == ROOT ? ranks : 0;
        break;
    case ALLGATHER:
    case ALLGATHERV:
        layout.input_at = in_place ? (size_t)rank * count : 0;
        layout.blocks = ranks;
        break;
    case ALLTOALL:
    case ALLTOALLV:
    case ALLTOALLW:
        layout.inputs = (size_t)ranks * count;
        layout.block.first = (size_t)rank * count;
        layout.blocks = ranks;
        break;
    case SCATTER:
    case SCATTERV:
        layout.in_place = in_place && rank == ROOT;
        layout.inputs = rank == ROOT ? (size_t)ranks * count : 0;
        layout.block.first = (size_t)rank * count;
        break;
    case BCAST:
        layout.in_place = true;
        layout.inputs = rank == ROOT ? count : 0;
        break;
    case BARRIER:
        return (layout_t){.in_place = true};
    case COPY:
        layout.in_place = false;
        layout.block.source = rank;
        break;
    default:
        shape_reduction(&layout, kind, rank, ranks);
    }
    size_t held = layout.in_place ? layout.inputs : layout.room;
    layout.room = held > layout_results(&layout) ? held : layout_results(&layout);
    return layout;
}

block_t layout_block(const layout_t *layout, int index)
{
    block_t block = layout->block;
    block.source += index;
    return block;
}
