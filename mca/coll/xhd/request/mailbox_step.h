/* SPDX-License-Identifier: BSD-3-Clause */
/* The table's column for short vectors within a node, as code that a constant row reduces to one
 * step. */
#ifndef XHD_REQUEST_MAILBOX_STEP_H
#define XHD_REQUEST_MAILBOX_STEP_H

#include "mca/coll/xhd/node/mailbox_steps.h"
#include "mca/coll/xhd/request/arguments.h"

XHD_INLINE bool xhd_mailbox_step(xhd_table_row_t row, xhd_mailbox_t *mailbox,
                                 const xhd_segment_t *segment)
{
    switch (row) {
    case XHD_ROW_ALLGATHER:
        return xhd_mailbox_allgather(mailbox, segment);
    case XHD_ROW_BCAST:
        return xhd_mailbox_bcast(mailbox, segment);
    case XHD_ROW_SCAN:
    case XHD_ROW_EXSCAN:
        return xhd_mailbox_scan(mailbox, segment, row == XHD_ROW_SCAN);
    case XHD_ROW_BARRIER:
        return xhd_mailbox_barrier(mailbox, segment);
    default:
        return xhd_mailbox_reduce(mailbox, segment);
    }
}

#endif
