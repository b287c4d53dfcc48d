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

xhd_segment_t xhd_segment_of(const xhd_request_t *request, size_t index);

/* Where a side has the byte at `offset` of a segment that is not sliced within the node. */
char *xhd_segment_address(const xhd_request_t *request, const xhd_side_t *side, size_t index,
                          size_t offset);

/* Copies what a staged side holds of that segment to or from its packed copy. */
void xhd_segment_convert(xhd_request_t *request, size_t index, xhd_packing_t way);

/* An arena holds the ring's slots and then room for a segment each: INCOMING, CARRY and staging. */
size_t xhd_arena_slot_bytes(const xhd_request_t *request);
char *xhd_arena_room(const xhd_request_t *request, int index);

#endif
