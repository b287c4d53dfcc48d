/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who owns which part of the vector. A reduction delivers each part to its owner; a broadcast or an
 * allgather takes it from there to everyone.
 */
#ifndef XHD_ALGORITHM_PARTS_H
#define XHD_ALGORITHM_PARTS_H

#include "mca/coll/xhd/algorithm/span.h"
#include "mca/common/xhd/inline.h"

/* Which way the parts go. */
typedef enum {
    XHD_TO_ALL,      /* allreduce */
    XHD_TO_OWNERS,   /* reduce and reduce-scatter */
    XHD_FROM_OWNERS, /* broadcast and allgather */
    XHD_SCAN,        /* each rank gets the reduction over the ranks up to itself */
    XHD_EXSCAN,      /* or over those before itself */
    XHD_BY_PAIRS     /* there is no one vector, but blocks that go from one rank to another */
} xhd_flow_t;

enum {
    XHD_EVERYONE = -1, /* owns all of it */
    XHD_BLOCKS = -2    /* each rank owns one, in rank order */
};

typedef struct {
    int root;              /* the rank that owns all of it, or one of the above */
    size_t block;          /* bytes in the longest */
    const size_t *offsets; /* of each block and of the end; NULL if all are equally long */
    xhd_span_t window;     /* the stretch of the vector in question */

    /* Unless this is 0, there are so many equal groups of `lanes` ranks, and lane i of the vector
     * holds the blocks of every group's rank i. Parts must then be asked for one by one. */
    int per_lane, lanes;
} xhd_parts_t;

/* What the ranks from `first` to before `end` own, counted from the start of the window. */
XHD_INLINE xhd_span_t xhd_part(const xhd_parts_t *parts, int first, int end)
{
    if (parts->root != XHD_BLOCKS) {
        const int root = parts->root == XHD_EVERYONE ? first : parts->root;

        return (xhd_span_t){0, first <= root && root < end ? parts->window.bytes : 0};
    }
    if (parts->per_lane > 0) {
        first = first % parts->lanes * parts->per_lane + first / parts->lanes;
        end = first + 1;
    }
    const size_t from = parts->offsets != NULL ? parts->offsets[first] : first * parts->block;
    const size_t to = parts->offsets != NULL ? parts->offsets[end] : end * parts->block;
    const xhd_span_t span = xhd_span_clip((xhd_span_t){from, to - from}, parts->window);

    return (xhd_span_t){span.bytes > 0 ? span.offset - parts->window.offset : 0, span.bytes};
}

#endif
