/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/request/segments.h"

#include "mca/coll/xhd/reduce/user_op.h"

/* What the stage between nodes takes of an arena, on the rank of the group that needs most. */
static size_t network_bytes(const xhd_request_t *request)
{
    const xhd_network_stage_t *stage = &request->network;
    const size_t lanes = xhd_divide_up(stage->lanes, request->comm->placement.own.size);

    return xhd_rooms_bytes(stage, lanes);
}

static size_t staging_bytes(const xhd_request_t *request)
{
    return request->path.network && request->arguments.flow != XHD_TO_ALL
               ? XHD_PIPELINE_DEPTH * xhd_round_up(request->segment_limit, XHD_CUT_ALIGNMENT)
               : 0;
}

size_t xhd_arena_slot_bytes(const xhd_request_t *request)
{
    const size_t all = xhd_arena_bytes(request->comm->settings);
    const size_t taken = XHD_ARENA_HEADER + network_bytes(request) + staging_bytes(request);

    return (all - xhd_min(taken, all)) / XHD_RING_SLOTS / XHD_CUT_ALIGNMENT * XHD_CUT_ALIGNMENT;
}

char *xhd_arena_rooms(const xhd_request_t *request)
{
    return xhd_arena_memory(request->arena) + XHD_RING_SLOTS * xhd_arena_slot_bytes(request);
}

/* ---- Cutting ---- */

static bool takes_slices_singly(const xhd_request_t *request)
{
    return request->network.cuts_blocks && !request->network.among_groups;
}

static bool is_sliced(const xhd_request_t *request)
{
    const size_t limit = request->segment_limit, ranks = request->comm->size;

    if (request->parts.root != XHD_BLOCKS || request->reduces_all_blocks ||
        xhd_is_one_segment(request)) {
        return false;
    }
    if (!request->path.network) {
        return request->path.node == XHD_SLICES;
    }
    /* Only a pairwise exchange by itself leaves out the padding of uneven slices. One segment is in
     * order anyway. */
    return request->arguments.bytes > limit && ranks * request->grain <= limit &&
           (request->parts.offsets == NULL || takes_slices_singly(request));
}

static void choose_length(xhd_request_t *request)
{
    const size_t limit = request->segment_limit, ranks = request->comm->size;
    const size_t padded = request->sliced ? ranks * request->parts.block : request->arguments.bytes;

    /* On GPUs in one node no rank stages, so nothing needs the vector in segments. */
    if (xhd_is_one_segment(request) || (request->reducer.queue != NULL && !request->path.network)) {
        request->segment_bytes = padded;
    } else if (request->sliced) {
        request->segment_bytes =
            ranks * xhd_even_part(request->parts.block, request->grain, limit / ranks);
    } else {
        request->segment_bytes = xhd_even_part(padded, request->grain, limit);
    }
    request->segments = xhd_divide_up(padded, request->segment_bytes);
}

static bool is_staged(const xhd_request_t *request, const xhd_side_t *side)
{
    return (request->path.network && request->sliced && !takes_slices_singly(request)) ||
           (request->reducer.queue == NULL && !xhd_view_is_dense_on(&side->view, NULL));
}

static void borrow_staging(xhd_request_t *request)
{
    xhd_gpu_t *gpu =
        request->send.view.gpu != NULL ? request->send.view.gpu : request->receive.view.gpu;

    if (request->reducer.queue != NULL) {
        request->staging = xhd_arena_rooms(request) + network_bytes(request);
        return;
    }
    request->scratch = xhd_scratch_borrow(
        xhd_min(request->segments, XHD_PIPELINE_DEPTH) * request->segment_bytes, gpu);
    if (request->scratch == NULL) {
        xhd_fail_quietly(&request->comm->sequence, MPI_ERR_NO_MEM);
        return;
    }
    request->staging = request->scratch->base;
}

/* Of one reduction. */
static int most_sources(const xhd_request_t *request)
{
    const xhd_network_stage_t *stage = &request->network;

    return (int)xhd_max(request->comm->placement.lanes,
                        xhd_min(stage->args.size, stage->args.radix));
}

void xhd_segments_cut(xhd_request_t *request)
{
    const xhd_arguments_t *arguments = &request->arguments;
    xhd_comm_t *comm = request->comm;
    xhd_reducer_t *reducer = &request->reducer;

    request->sliced = is_sliced(request);
    choose_length(request);

    /* Between nodes a reduction leaves partial results all over the output. */
    request->send.staged = is_staged(request, &request->send);
    request->receive.staged = request->reduces_all_blocks ||
                              is_staged(request, &request->receive) ||
                              (request->path.network && arguments->op != NULL &&
                               request->receive.span.bytes < arguments->bytes);
    reducer->streaming =
        arguments->bytes >= (size_t)comm->settings->streaming_size && !request->receive.staged &&
        xhd_operand_start(&arguments->send) != xhd_operand_start(&arguments->receive);
    if (request->send.staged || request->receive.staged) {
        borrow_staging(request);
    }
    if (reducer->op != NULL && reducer->host_kernel == NULL && comm->size > 1 &&
        comm->sequence.status == MPI_SUCCESS &&
        xhd_user_op_prepare(reducer, arguments->send.count, most_sources(request)) !=
            OMPI_SUCCESS) {
        xhd_fail_quietly(&comm->sequence, MPI_ERR_NO_MEM);
    }
}

/* ---- Addresses ---- */

/* The segment within the vector or, if it is sliced, within each block. */
static xhd_span_t stretch_of(const xhd_request_t *request, size_t index)
{
    if (request->sliced) {
        return xhd_span_part((xhd_span_t){0, request->parts.block},
                             request->segment_bytes / request->comm->size, index);
    }
    return xhd_span_part(request->parts.window, request->segment_bytes, index);
}

static char *packed_copy(const xhd_request_t *request, size_t index)
{
    return request->staging + index % XHD_PIPELINE_DEPTH * request->segment_bytes;
}

char *xhd_segment_address(const xhd_request_t *request, const xhd_side_t *side, size_t index,
                          size_t offset)
{
    if (side->staged) {
        return packed_copy(request, index) + offset;
    }
    if (!request->sliced) {
        offset += index * request->segment_bytes;
    } else if (request->path.network) {
        const xhd_span_t stretch = stretch_of(request, index);
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no segment is empty */
        const int owner = (int)(offset / stretch.bytes);

        offset = xhd_part(&request->parts, owner, owner + 1).offset + stretch.offset +
                 offset % stretch.bytes;
    }
    return xhd_displace(xhd_operand_start(&side->view.operand),
                        (ptrdiff_t)(offset - side->span.offset));
}

/* With one lane for each rank of equal groups, every rank can carry the blocks of its own lane.
 * That needs the lanes to be cut between slices. */
static bool has_blocks_in_lanes(const xhd_request_t *request)
{
    const xhd_placement_t *placement = &request->comm->placement;

    return request->network.cuts_blocks && request->network.among_groups &&
           placement->groups * placement->lanes == placement->size &&
           request->parts.block % request->grain == 0;
}

xhd_parts_t xhd_segment_parts(const xhd_request_t *request, size_t index)
{
    const xhd_placement_t *placement = &request->comm->placement;
    const xhd_span_t stretch = stretch_of(request, index);
    xhd_parts_t parts = request->parts;

    if (!request->sliced) {
        parts.window = stretch;
    } else if (request->path.network) {
        parts = (xhd_parts_t){XHD_BLOCKS,
                              stretch.bytes,
                              NULL,
                              {0, placement->size * stretch.bytes},
                              has_blocks_in_lanes(request) ? placement->groups : 0,
                              placement->lanes};
    }
    return parts;
}

xhd_span_t xhd_segment_part(const xhd_request_t *request, size_t index, const xhd_parts_t *parts,
                            xhd_ranks_t owners)
{
    xhd_span_t part = xhd_part(parts, owners.first, owners.end);

    if (request->sliced && request->parts.offsets != NULL) {
        const xhd_span_t block = {0, xhd_part(&request->parts, owners.first, owners.end).bytes};

        part.bytes = xhd_span_clip(stretch_of(request, index), block).bytes;
    }
    return part;
}

/* What this rank and the rest of its group are to get from the last task in the node. */
static void set_wishes(const xhd_request_t *request, xhd_segment_t *segment)
{
    const xhd_comm_t *comm = request->comm;
    const xhd_group_t *group = &comm->placement.own;
    const int root = request->parts.root;
    const xhd_span_t whole = {0, segment->parts.window.bytes}, nothing = {0, 0};
    const xhd_span_t of_group =
        segment->parts.per_lane > 0 /* then each rank has its own part already */
            ? nothing
            : xhd_part(&segment->parts, group->ranks[0], group->ranks[group->size - 1] + 1);

    if (request->arguments.flow != XHD_FROM_OWNERS) {
        segment->wanted = request->reduces_all_blocks && !request->path.network
                              ? whole
                              : xhd_part(&segment->parts, comm->rank, comm->rank + 1);
        segment->shared = root == comm->rank ? nothing : of_group;
        return;
    }
    /* After the stage between nodes, a group that the segment came from has no more to learn. */
    const bool known = request->path.network && request->path.node == XHD_SLICES &&
                       (root >= 0 ? request->network.args.root == comm->placement.group
                                  : of_group.bytes == whole.bytes);

    segment->shared = known ? nothing : whole;
    segment->wanted = root == comm->rank ? nothing : segment->shared;
}

xhd_segment_t xhd_segment_of(const xhd_request_t *request, size_t index)
{
    xhd_segment_t segment = {.input = xhd_segment_address(request, &request->send, index, 0),
                             .output = xhd_segment_address(request, &request->receive, index, 0),
                             .parts = xhd_segment_parts(request, index)};

    if (request->sliced && !request->path.network) {
        segment.slice = stretch_of(request, index);
        segment.packed_input = request->send.staged;
        segment.packed_output = request->receive.staged;
    }
    set_wishes(request, &segment);
    return segment;
}

/* ---- Staging ---- */

/* Converts what the side holds of `span`, which lies packed at `packed`. */
static void convert_span(xhd_side_t *side, xhd_packing_t way, xhd_span_t span, char *packed)
{
    const xhd_span_t held = xhd_span_clip(span, side->span);

    if (held.bytes > 0) {
        xhd_view_convert(&side->view, way,
                         (xhd_span_t){held.offset - side->span.offset, held.bytes},
                         packed + (held.offset - span.offset));
    }
}

void xhd_segment_convert(xhd_request_t *request, size_t index, xhd_packing_t way)
{
    xhd_side_t *side = way == XHD_PACK ? &request->send : &request->receive;
    const xhd_span_t stretch = stretch_of(request, index);
    const int first = side->whole ? 0 : request->comm->rank;
    const int end = side->whole ? request->comm->size : first + 1;
    const xhd_parts_t parts = xhd_segment_parts(request, index);
    char *packed = packed_copy(request, index);

    if (!request->sliced) {
        convert_span(side, way, stretch, packed);
    } else if (side->whole && request->parts.offsets == NULL && parts.per_lane == 0) {
        xhd_view_convert_rows(&side->view, way, stretch, request->parts.block, end, packed);
    } else {
        for (int rank = first; rank < end; rank++) {
            const xhd_span_t block = xhd_part(&request->parts, rank, rank + 1);
            const xhd_span_t slice = {block.offset + stretch.offset, stretch.bytes};
            const size_t place =
                parts.per_lane > 0 ? xhd_part(&parts, rank, rank + 1).offset : rank * stretch.bytes;

            convert_span(side, way, xhd_span_clip(slice, block), packed + place);
        }
    }
}
