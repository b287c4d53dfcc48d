/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/view/view.h"

bool xhd_view_locate(xhd_view_t *view, const xhd_operand_t *operand, xhd_reason_t *why_not)
{
    *view = (xhd_view_t){.operand = *operand};
    return operand->count == 0 || xhd_gpu_locate(xhd_operand_start(operand), &view->gpu, why_not);
}

bool xhd_view_open(xhd_view_t *view, xhd_reason_t *why_not)
{
    return view->gpu == NULL || (view->queue = xhd_queue_borrow(view->gpu, why_not)) != NULL;
}

void xhd_view_close(xhd_view_t *view)
{
    if (view->queue != NULL) {
        xhd_queue_return(view->queue);
        view->queue = NULL;
    }
}

bool xhd_view_is_dense_on(const xhd_view_t *view, const xhd_gpu_t *gpu)
{
    return view->operand.count == 0 || (view->gpu == gpu && xhd_operand_is_dense(&view->operand));
}

void xhd_view_convert(xhd_view_t *view, xhd_packing_t way, xhd_span_t span, char *packed)
{
    xhd_convert(way, view->operand.type, view->operand.buffer, span, packed, view->queue);
}

void xhd_view_convert_rows(xhd_view_t *view, xhd_packing_t way, xhd_span_t span, size_t pitch,
                           size_t rows, char *packed)
{
    xhd_convert_rows(way, view->operand.type, view->operand.buffer, span, pitch, rows, packed,
                     view->queue);
}
