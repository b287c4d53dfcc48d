/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A channel carries transfers between the ranks of one communicator. There are no tags: between two
 * ranks, sends meet receives in the order in which both were started. No byte is delivered
 * unless the two ends' stamps are equal.
 *
 * Errors go to the sequence. Once that has failed, every transfer ends as soon as nothing can touch
 * its buffer any more.
 */
#ifndef XHD_CHANNEL_CHANNEL_H
#define XHD_CHANNEL_CHANNEL_H

#include <stddef.h>

#include "mca/coll/xhd/sequence/sequence.h"
#include "mca/common/xhd/gpu.h"

#define XHD_TRANSFER_DONE (-1)

typedef struct xhd_transfer {
    bool sending;
    int peer;
    char *data;
    size_t bytes;       /* not 0 */
    size_t padding;     /* the last of those in a short send, which need not arrive */
    xhd_queue_t *queue; /* set for device data: the transfer follows the work enqueued so far */
    int *outstanding;   /* counts the transfer until it is done with the data */
    bool synchronous;   /* the send lasts until its receive has started */

    /* Set by channel.c, which may also make a send synchronous. */
    int state; /* 0 at first */
    struct xhd_transfer *next;
} xhd_transfer_t;

typedef enum {
    XHD_PML,
    XHD_XGDR,
    XHD_XGDR_STAGED,
    XHD_TRANSPORT_COUNT
} xhd_transport_t;

typedef struct xhd_channel xhd_channel_t;

typedef struct {
    xhd_transport_t transport;
    size_t transfer_bytes; /* of a record that starts with xhd_transfer_t and is otherwise zeroed */

    /* Moves the transfer's state on, at last to XHD_TRANSFER_DONE. */
    void (*advance)(xhd_channel_t *channel, xhd_transfer_t *transfer);

    /* For a rank that has waited long: looks at what has arrived that no receive has asked for. */
    void (*check_unexpected)(xhd_channel_t *channel);
} xhd_channel_class_t;

struct xhd_channel {
    const xhd_channel_class_t *class;
    xhd_sequence_t *sequence;
    xhd_transport_t transport; /* the slowest that it has used since its user last reset this */
    bool has_moved;            /* set by the class, for headway that changes no state */
    xhd_transfer_t *first, **end;
    unsigned char *lead; /* for each peer, how much was sent since it was last known to keep up */
};

void xhd_channel_init(xhd_channel_t *channel, const xhd_channel_class_t *class,
                      xhd_sequence_t *sequence);

/* Takes a copy of the transfer. */
void xhd_channel_start(xhd_channel_t *channel, const xhd_transfer_t *transfer);

/* Returns whether anything moved. Its user must also keep Open MPI's progress going. */
bool xhd_channel_advance(xhd_channel_t *channel);

/* Whether no earlier transfer in the same direction to the same peer is still before that state. */
bool xhd_channel_is_next(const xhd_channel_t *channel, const xhd_transfer_t *transfer, int state);

/* No transfer is under way. */
void xhd_channel_destroy(xhd_channel_t *channel);

#endif
