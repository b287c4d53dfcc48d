/* SPDX-License-Identifier: BSD-3-Clause */
/* What all links share: the list of transfers under way. */
#include "mca/coll/xhd/link/link.h"

void xhd_link_start(xhd_link_t *link, xhd_transfer_t *transfer)
{
    ++*transfer->outstanding;
    transfer->next = NULL;
    *link->end = transfer;
    link->end = &transfer->next;
    link->ops->start(link, transfer);
}

bool xhd_link_advance(xhd_link_t *link)
{
    xhd_transfer_t **place = &link->first;
    bool moved = false;

    while (*place != NULL) {
        xhd_transfer_t *transfer = *place;
        const int before = transfer->state;

        if (before != XHD_TRANSFER_DONE) {
            link->ops->poll(link, transfer);
        }
        if (transfer->state == XHD_TRANSFER_DONE) {
            *place = transfer->next;
            --*transfer->outstanding;
            moved = true;
        } else {
            place = &transfer->next;
            moved |= transfer->state != before;
        }
    }
    link->end = place;
    return moved;
}

void xhd_link_fail(xhd_link_t *link, int status)
{
    link->status = status;
    if (link->ops != NULL && link->ops->fail != NULL) {
        link->ops->fail(link);
    }
}

void xhd_link_close(xhd_link_t *link)
{
    if (link->ops != NULL) {
        link->ops->close(link);
    }
}
