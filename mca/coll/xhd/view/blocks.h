/* SPDX-License-Identifier: BSD-3-Clause */
/* What a rank sends to each of some ranks, or receives from each. */
#ifndef XHD_VIEW_BLOCKS_H
#define XHD_VIEW_BLOCKS_H

#include "mca/coll/xhd/view/view.h"

/* A span of a view's packed form. */
typedef struct {
    xhd_view_t *view;
    xhd_span_t span;
} xhd_block_t;

typedef struct {
    int first, end;   /* the ranks that have a block */
    xhd_view_t *view; /* that holds them all or, in a list, the first of one for each rank */
    bool is_list;

    /* Within one view, blocks lie at `offsets` if that is set, and else `stride` apart. */
    size_t bytes, stride;
    const size_t *offsets;
} xhd_blocks_t;

XHD_INLINE bool xhd_has_block(const xhd_blocks_t *blocks, int rank)
{
    return blocks->first <= rank && rank < blocks->end;
}

XHD_INLINE xhd_block_t xhd_block_of(const xhd_blocks_t *blocks, int rank)
{
    const size_t *offsets = blocks->offsets;

    if (blocks->is_list) {
        return (xhd_block_t){&blocks->view[rank],
                             {0, xhd_operand_bytes(&blocks->view[rank].operand)}};
    }
    return (xhd_block_t){blocks->view,
                         offsets != NULL
                             ? (xhd_span_t){offsets[rank], offsets[rank + 1] - offsets[rank]}
                             : (xhd_span_t){rank * blocks->stride, blocks->bytes}};
}

/* The start of a block that is one dense run. */
XHD_INLINE char *xhd_block_start(const xhd_block_t *block)
{
    return xhd_displace(xhd_operand_start(&block->view->operand), (ptrdiff_t)block->span.offset);
}

XHD_INLINE bool xhd_block_is_plain(const xhd_block_t *block)
{
    return block->view->gpu == NULL && xhd_operand_is_dense(&block->view->operand);
}

XHD_INLINE bool xhd_block_is_dense_on_gpu(const xhd_block_t *block)
{
    return block->view->gpu != NULL && xhd_view_is_dense_on(block->view, block->view->gpu);
}

/* Like xhd_view_convert(), for a span that is counted from the start of the block. */
XHD_INLINE void xhd_block_convert(const xhd_block_t *block, xhd_packing_t way, xhd_span_t span,
                                  char *packed)
{
    span.offset += block->span.offset;
    xhd_view_convert(block->view, way, span, packed);
}

#endif
