/* SPDX-License-Identifier: BSD-3-Clause */
/* What all channels share: the list of transfers under way, and flow control. */
#include "ompi_config.h"

#include "mca/coll/xhd/channel/channel.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/communicator/communicator.h"

#include "mca/coll/xhd/algorithm/span.h"

/* A rank that only sends is at most 128 messages, or about 1 MiB, ahead of each receiver. */
#define LEAD_UNIT (8 << 10)
#define LONGEST_LEAD 128

void xhd_channel_init(xhd_channel_t *channel, const xhd_channel_class_t *class,
                      xhd_sequence_t *sequence)
{
    *channel = (xhd_channel_t){class, sequence, class->transport, .end = &channel->first};
}

/* A receive cannot end before its peer has reached this call, so it shows that the peer keeps up.
 */
static bool must_synchronize(unsigned char *lead, const xhd_transfer_t *transfer)
{
    const bool too_far = transfer->sending && *lead >= LONGEST_LEAD;

    *lead = transfer->sending && !too_far
                ? xhd_min(*lead + 1 + transfer->bytes / LEAD_UNIT, LONGEST_LEAD)
                : 0;
    return too_far;
}

void xhd_channel_start(xhd_channel_t *channel, const xhd_transfer_t *transfer)
{
    if (channel->sequence->status != MPI_SUCCESS) {
        return;
    }
    if (channel->lead == NULL) {
        channel->lead = calloc(ompi_comm_size(channel->sequence->comm), sizeof *channel->lead);
    }
    xhd_transfer_t *own = channel->lead != NULL ? malloc(channel->class->transfer_bytes) : NULL;

    if (own == NULL) {
        xhd_fail(channel->sequence, MPI_ERR_NO_MEM, "cannot start a transfer: out of memory");
        return;
    }
    *own = *transfer;
    memset(own + 1, 0, channel->class->transfer_bytes - sizeof *own);
    own->synchronous |= must_synchronize(&channel->lead[own->peer], own);
    ++*own->outstanding;
    *channel->end = own;
    channel->end = &own->next;
    channel->class->advance(channel, own);
}

bool xhd_channel_advance(xhd_channel_t *channel)
{
    xhd_transfer_t **place = &channel->first;
    bool moved = false;

    while (*place != NULL) {
        xhd_transfer_t *transfer = *place;
        const int before = transfer->state;

        if (before != XHD_TRANSFER_DONE) {
            channel->class->advance(channel, transfer);
        }
        if (transfer->state == XHD_TRANSFER_DONE) {
            *place = transfer->next;
            --*transfer->outstanding;
            free(transfer);
            moved = true;
        } else {
            place = &transfer->next;
            moved |= transfer->state != before;
        }
    }
    channel->end = place;
    moved |= channel->has_moved;
    channel->has_moved = false;
    if (!moved && channel->first != NULL) {
        channel->sequence->awaited = channel->first->peer + 1;
    }
    return moved;
}

bool xhd_channel_is_next(const xhd_channel_t *channel, const xhd_transfer_t *transfer, int state)
{
    for (const xhd_transfer_t *each = channel->first; each != transfer; each = each->next) {
        if (each->peer == transfer->peer && each->sending == transfer->sending &&
            each->state != XHD_TRANSFER_DONE && each->state < state) {
            return false;
        }
    }
    return true;
}

void xhd_channel_destroy(xhd_channel_t *channel)
{
    free(channel->lead);
    channel->lead = NULL;
}
