/* SPDX-License-Identifier: BSD-3-Clause */
/* A stretch of the vector, as the tasks of a request are given it. */
#ifndef XHD_NODE_SEGMENT_H
#define XHD_NODE_SEGMENT_H

#include <stdbool.h>

#include "mca/coll/xhd/algorithm/parts.h"
#include "mca/coll/xhd/algorithm/placement.h"

typedef struct {
    /* Where its first byte lies, or would lie in a buffer that holds only this rank's part. */
    char *input, *output;
    xhd_parts_t parts; /* the window is the segment */
    xhd_span_t wanted; /* what this rank is to get */
    xhd_span_t shared; /* what the other ranks of its group are to get, at most */

    /* Unless this is empty, the segment is this slice of every block, and the window is the whole
     * vector. In a packed buffer the slices follow one another, each with the room of the longest.
     */
    xhd_span_t slice;
    bool packed_input, packed_output;
} xhd_segment_t;

/* What a rank of the group owns of the segment. */
XHD_INLINE xhd_span_t xhd_part_of_rank(const xhd_group_t *group, const xhd_segment_t *segment,
                                       int rank)
{
    return xhd_part(&segment->parts, group->ranks[rank], group->ranks[rank] + 1);
}

#endif
