/* SPDX-License-Identifier: BSD-3-Clause */
/* Where a segment's bytes are: in the program's buffers, or in a packed copy. */
#include "mca/coll/xhd/engine/call.h"

/* The segment within the vector or, if it is sliced, within each block. */
static xhd_span_t stretch_of(const xhd_call_t *call, size_t index)
{
    if (call->sliced) {
        return xhd_span_part((xhd_span_t){0, call->parts.block},
                             call->segment_bytes / call->team->size, index);
    }
    return xhd_span_part(call->parts.window, call->segment_bytes, index);
}

static char *packed_copy(const xhd_call_t *call, size_t index)
{
    return xhd_displace(call->staging,
                        (ptrdiff_t)(index % XHD_PIPELINE_DEPTH * call->segment_bytes));
}

static char *start_of(const xhd_call_t *call, const xhd_side_t *side, size_t index, size_t offset)
{
    if (side->staged) {
        return packed_copy(call, index);
    }
    return xhd_displace(xhd_operand_start(side->operand), (ptrdiff_t)(offset - side->span.offset));
}

/* What this rank and the rest of its group are to get from the last stage in the node. */
static void set_wishes(const xhd_call_t *call, xhd_segment_t *segment)
{
    const xhd_party_t group = call->team->node.group;
    const int rank = call->team->rank, first = group.names[0];
    const int end = group.names[group.size - 1] + 1;
    const xhd_span_t whole = {0, segment->parts.window.bytes}, nothing = {0, 0};

    if (call->arguments->flow != XHD_FROM_OWNERS) {
        segment->wanted = xhd_part(&segment->parts, rank, rank + 1);
        segment->shared =
            call->parts.root == rank ? nothing : xhd_part(&segment->parts, first, end);
        return;
    }
    /* After the links, a group that the segment came from has no more to learn. */
    const bool known =
        call->path.links && call->path.node == XHD_BY_RING &&
        (call->parts.root >= 0 ? call->relay.route.root == call->team->placement.group
                               : xhd_part(&segment->parts, first, end).bytes == whole.bytes);

    segment->shared = known ? nothing : whole;
    segment->wanted = call->parts.root == rank ? nothing : segment->shared;
}

xhd_segment_t xhd_segment_of(const xhd_call_t *call, size_t index)
{
    const xhd_span_t stretch = stretch_of(call, index);
    const size_t offset = call->sliced ? 0 : stretch.offset;
    xhd_segment_t segment = {.input = start_of(call, &call->send, index, offset),
                             .output = start_of(call, &call->receive, index, offset),
                             .parts = call->parts};

    if (!call->sliced) {
        segment.parts.window = stretch;
    } else if (call->path.links) {
        /* Both sides are staged, which makes the segment a short vector of short blocks. */
        segment.parts.block = stretch.bytes;
        segment.parts.window = (xhd_span_t){0, call->team->size * stretch.bytes};
    } else {
        segment.slice = stretch;
        segment.packed_input = call->send.staged;
        segment.packed_output = call->receive.staged;
    }
    set_wishes(call, &segment);
    return segment;
}

/* Converts what the side holds of `span`, which lies packed at `packed`. */
static void convert_span(const xhd_side_t *side, xhd_packing_t way, xhd_span_t span, char *packed)
{
    const xhd_span_t held = xhd_span_clip(span, side->span);

    if (held.bytes > 0) {
        xhd_view_convert(side->view, way, (xhd_span_t){held.offset - side->span.offset, held.bytes},
                         packed + (held.offset - span.offset));
    }
}

void xhd_segment_convert(const xhd_call_t *call, size_t index, xhd_packing_t way)
{
    const xhd_side_t *side = way == XHD_PACK ? &call->send : &call->receive;
    const xhd_span_t stretch = stretch_of(call, index);
    const int first = side->whole ? 0 : call->team->rank;
    const int end = side->whole ? call->team->size : first + 1;
    char *packed = packed_copy(call, index);

    if (!call->sliced) {
        convert_span(side, way, stretch, packed);
    } else if (side->whole && call->parts.offsets == NULL) {
        xhd_view_convert_rows(side->view, way, stretch, call->parts.block, end, packed);
    } else {
        for (int rank = first; rank < end; rank++) {
            const xhd_span_t block = xhd_part(&call->parts, rank, rank + 1);
            const xhd_span_t slice = {block.offset + stretch.offset, stretch.bytes};

            convert_span(side, way, xhd_span_clip(slice, block), packed + rank * stretch.bytes);
        }
    }
}
