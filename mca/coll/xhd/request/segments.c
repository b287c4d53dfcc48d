/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/request/segments.h"

#include "mca/coll/xhd/reduce/user_op.h"

#define NETWORK_ROOMS 2

static size_t room_bytes(const xhd_request_t *request)
{
    return xhd_round_up(request->comm->settings->segment_size, XHD_CUT_ALIGNMENT);
}

size_t xhd_arena_slot_bytes(const xhd_request_t *request)
{
    const size_t staged = request->arguments.flow != XHD_TO_ALL ? XHD_PIPELINE_DEPTH : 0;
    const size_t ring = xhd_arena_bytes(request->comm->settings) - XHD_ARENA_HEADER -
                        (request->path.network ? NETWORK_ROOMS + staged : 0) * room_bytes(request);

    return ring / XHD_RING_SLOTS / XHD_CUT_ALIGNMENT * XHD_CUT_ALIGNMENT;
}

char *xhd_arena_room(const xhd_request_t *request, int index)
{
    return xhd_arena_memory(request->arena) + XHD_RING_SLOTS * xhd_arena_slot_bytes(request) +
           index * room_bytes(request);
}

/* ---- Cutting ---- */

/* The mailboxes, and the ranks of other groups who expect them, take a short vector in one. */
static bool is_one_segment(const xhd_request_t *request)
{
    return request->path.node == XHD_MAILBOXES ||
           (request->network.among_groups &&
            request->network.lanes < request->comm->placement.lanes);
}

static bool is_sliced(const xhd_request_t *request)
{
    const size_t limit = request->comm->settings->segment_size;

    if (request->parts.root != XHD_BLOCKS || request->reduces_all_blocks ||
        is_one_segment(request)) {
        return false;
    }
    if (!request->path.network) {
        return request->path.node == XHD_SLICES;
    }
    /* A channel cannot carry the padding of uneven slices, and one segment is in order anyway. */
    return request->path.network != XHD_PAIRWISE_EXCHANGE && request->parts.offsets == NULL &&
           request->arguments.bytes > limit && request->comm->size * request->grain <= limit;
}

static void choose_length(xhd_request_t *request)
{
    const size_t limit = request->comm->settings->segment_size, ranks = request->comm->size;
    const size_t padded = request->sliced ? ranks * request->parts.block : request->arguments.bytes;

    /* On GPUs in one node no rank stages, so nothing needs the vector in segments. */
    if (is_one_segment(request) || (request->reducer.queue != NULL && !request->path.network)) {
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
    return (request->path.network && request->sliced) ||
           (request->reducer.queue == NULL && !xhd_view_is_dense_on(&side->view, NULL));
}

static void borrow_staging(xhd_request_t *request)
{
    xhd_gpu_t *gpu =
        request->send.view.gpu != NULL ? request->send.view.gpu : request->receive.view.gpu;

    if (request->reducer.queue != NULL) {
        request->staging = xhd_arena_room(request, NETWORK_ROOMS);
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
        xhd_user_op_prepare(reducer, arguments->send.count, comm->placement.lanes) !=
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

/* Where the buffers have the byte at `offset`. The pairwise exchange sees them rotated. */
static size_t unrotated(const xhd_request_t *request, size_t offset)
{
    if (request->path.network != XHD_PAIRWISE_EXCHANGE) {
        return offset;
    }
    const size_t rotation = request->comm->rank * request->parts.block;

    return offset - rotation + (offset < rotation ? request->arguments.bytes : 0);
}

char *xhd_segment_address(const xhd_request_t *request, const xhd_side_t *side, size_t index,
                          size_t offset)
{
    if (side->staged) {
        return packed_copy(request, index) + offset;
    }
    const size_t start = request->sliced ? 0 : index * request->segment_bytes;

    return xhd_displace(xhd_operand_start(&side->view.operand),
                        (ptrdiff_t)(unrotated(request, start + offset) - side->span.offset));
}

/* What this rank and the rest of its group are to get from the last task in the node. */
static void set_wishes(const xhd_request_t *request, xhd_segment_t *segment)
{
    const xhd_comm_t *comm = request->comm;
    const xhd_group_t *group = &comm->placement.own;
    const int root = request->parts.root;
    const xhd_span_t whole = {0, segment->parts.window.bytes}, nothing = {0, 0};
    const xhd_span_t of_group =
        xhd_part(&segment->parts, group->ranks[0], group->ranks[group->size - 1] + 1);

    if (request->arguments.flow != XHD_FROM_OWNERS) {
        segment->wanted = request->reduces_all_blocks && !request->path.network
                              ? whole
                              : xhd_part(&segment->parts, comm->rank, comm->rank + 1);
        segment->shared = root == comm->rank ? nothing : of_group;
        return;
    }
    /* After the stage between nodes, a group that the segment came from has no more to learn. */
    const bool known = request->path.network && request->path.node == XHD_SLICES &&
                       (root >= 0 ? request->network.root == comm->placement.group
                                  : of_group.bytes == whole.bytes);

    segment->shared = known ? nothing : whole;
    segment->wanted = root == comm->rank ? nothing : segment->shared;
}

xhd_segment_t xhd_segment_of(const xhd_request_t *request, size_t index)
{
    const xhd_span_t stretch = stretch_of(request, index);
    xhd_segment_t segment = {.input = xhd_segment_address(request, &request->send, index, 0),
                             .output = xhd_segment_address(request, &request->receive, index, 0),
                             .parts = request->parts};

    if (!request->sliced) {
        segment.parts.window = stretch;
    } else if (request->path.network) {
        /* Both sides are staged, which makes the segment a short vector of short blocks. */
        segment.parts.block = stretch.bytes;
        segment.parts.window = (xhd_span_t){0, request->comm->size * stretch.bytes};
    } else {
        segment.slice = stretch;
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
    char *packed = packed_copy(request, index);

    if (!request->sliced) {
        const size_t start = unrotated(request, stretch.offset);
        const size_t before_end = xhd_min(stretch.bytes, request->arguments.bytes - start);

        convert_span(side, way, (xhd_span_t){start, before_end}, packed);
        convert_span(side, way, (xhd_span_t){0, stretch.bytes - before_end}, packed + before_end);
    } else if (side->whole && request->parts.offsets == NULL) {
        xhd_view_convert_rows(&side->view, way, stretch, request->parts.block, end, packed);
    } else {
        for (int rank = first; rank < end; rank++) {
            const xhd_span_t block = xhd_part(&request->parts, rank, rank + 1);
            const xhd_span_t slice = {block.offset + stretch.offset, stretch.bytes};

            convert_span(side, way, xhd_span_clip(slice, block), packed + rank * stretch.bytes);
        }
    }
}
