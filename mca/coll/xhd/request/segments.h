/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a request's vector is cut into segments, and where their bytes are: in the program's buffers,
 * or in a packed copy. A buffer is staged in such a copy if it has gaps, is not where the request
 * reduces, or does not hold a segment as the stage between nodes needs it.
 */
#ifndef XHD_REQUEST_SEGMENTS_H
#define XHD_REQUEST_SEGMENTS_H

#include "mca/coll/xhd/request/request.h"

/* Segments between the first task and the last. */
#define XHD_PIPELINE_DEPTH 3

/* Once the path is final: cuts the vector, and borrows the memory for staging and for a user op. */
void xhd_segments_cut(xhd_request_t *request);

/* The mailboxes, and the ranks of other groups who expect them, take a short vector in one. */
static inline bool xhd_is_one_segment(const xhd_request_t *request)
{
    return request->path.node == XHD_MAILBOXES ||
           (request->network.among_groups &&
            request->network.lanes < request->comm->placement.lanes);
}

xhd_segment_t xhd_segment_of(const xhd_request_t *request, size_t index);

/* Between nodes, a sliced segment is a short vector of short blocks, each as long as the longest.
 */
xhd_parts_t xhd_segment_parts(const xhd_request_t *request, size_t index);

/* What some ranks own of a segment with those parts, without the padding of a shorter slice. */
xhd_span_t xhd_segment_part(const xhd_request_t *request, size_t index, const xhd_parts_t *parts,
                            xhd_ranks_t owners);

/* Where a side has the byte at `offset` of a segment that is not sliced within the node. */
char *xhd_segment_address(const xhd_request_t *request, const xhd_side_t *side, size_t index,
                          size_t offset);

/* Copies what a staged side holds of that segment to or from its packed copy. */
void xhd_segment_convert(xhd_request_t *request, size_t index, xhd_packing_t way);

/* An arena holds the ring's slots, the rooms of the stage between nodes, and the packed copies. The
 * slots have no bytes if the rest does not fit. */
size_t xhd_arena_slot_bytes(const xhd_request_t *request);
char *xhd_arena_rooms(const xhd_request_t *request);

#endif
