/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/operation.h"

void xhd_operation_prepare(xhd_operation_t *operation, xhd_stream_t stream)
{
    xhd_view_t *send = &operation->views[XHD_SEND_SIDE];
    xhd_view_t *receive = &operation->views[XHD_RECEIVE_SIDE];
    xhd_reason_t *why = &operation->why;
    const bool located = xhd_view_locate(send, &operation->arguments.send, why);

    operation->fences.count = 0;
    operation->spoiled = !xhd_view_locate(receive, &operation->arguments.receive, why) ||
                         !located ||
                         !xhd_fences_set(&operation->fences, send, receive, stream, why);
}

bool xhd_operation_is_due(xhd_operation_t *operation)
{
    bool passed;

    if (!xhd_fences_poll(&operation->fences, &passed, &operation->why)) {
        operation->spoiled = true;
    }
    return passed;
}

void xhd_operation_drop_fences(xhd_operation_t *operation)
{
    xhd_fences_drop(&operation->fences);
}
