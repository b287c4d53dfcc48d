/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A short transfer is one header (pml_headers.h) with the payload in it. Of a call's long transfers
 * to one peer, only the first has a header. Once that has shown that the two stamps are equal, both
 * ends know the length of every message to come, and receives are posted ahead, straight into the
 * buffer.
 *
 * Over TCP, the answer to a rendezvous would wait behind the data that goes the other way, and the
 * two directions would take turns. So there the payload goes in pieces that are sent eagerly, a
 * window of them at a time. Over any other transport it goes in one message.
 */
#include "ompi_config.h"

#include "mca/coll/xhd/channel/pml.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/mca/pml/pml.h"

#include "mca/coll/xhd/algorithm/span.h"
#include "mca/common/xhd/scratch.h"
#include "mca/common/xhd/shim.h"
#include "mca/common/xhd/shim_ulfm.h"

/* One piece in so many is sent synchronously, so that a long transfer cannot flood its receiver. */
#define PIECES_PER_WAIT 64

typedef struct xhd_pml_peer {
    xhd_stamp_t stamps[2];   /* of the last long receive, and of the last long send */
    uint32_t piece_bytes[2]; /* as in their headers */
} peer_t;

enum {
    NEW,
    AWAITING_TURN, /* and a receive its header, a send its copy from the device */
    POSTING,
    AWAITING_PAYLOAD,
    AWAITING_DEVICE,
    DONE = XHD_TRANSFER_DONE
};

typedef struct {
    xhd_transfer_t super;
    bool has_header, is_cancelled;
    xhd_header_t *header;
    xhd_scratch_t *bounce; /* pinned memory, for device data */
    xhd_mark_t mark;

    xhd_span_t rest; /* of the payload, beyond what the header holds */
    size_t piece_bytes, pieces, posted, finished;
    ompi_request_t *requests[XHD_PML_WINDOW];
} transfer_t;

static bool has_failed(const xhd_pml_t *pml)
{
    return pml->super.sequence->status != MPI_SUCCESS;
}

/* A program may let messages overtake each other on its communicator, which ob1 extends to ours.
 * There, a send lasts until it has met its receive, and the next one to that peer waits for it. */
static bool may_overtake(const xhd_pml_t *pml)
{
    return OMPI_COMM_CHECK_ASSERT_ALLOW_OVERTAKE(pml->super.sequence->comm);
}

static bool is_long(const transfer_t *transfer)
{
    return transfer->super.bytes > XHD_SHORT_PAYLOAD;
}

/* ---- Device data ---- */

static char *host_data(const transfer_t *transfer)
{
    return transfer->bounce != NULL ? transfer->bounce->base : transfer->super.data;
}

static void copy_on_queue(transfer_t *transfer, char *to, const char *from)
{
    if (transfer->super.queue != NULL) {
        xhd_queue_copy(transfer->super.queue, to, from, transfer->super.bytes);
        transfer->mark = xhd_queue_mark(transfer->super.queue);
    }
}

static bool copy_is_over(const transfer_t *transfer)
{
    return transfer->super.queue == NULL ||
           xhd_queue_reached(transfer->super.queue, transfer->mark);
}

/* ---- Pieces ---- */

static void cut_rest(transfer_t *transfer, size_t in_header, size_t piece_bytes)
{
    transfer->rest = (xhd_span_t){in_header, transfer->super.bytes - in_header};
    transfer->piece_bytes = piece_bytes > 0 ? piece_bytes : xhd_max(transfer->rest.bytes, 1);
    transfer->pieces = xhd_divide_up(transfer->rest.bytes, transfer->piece_bytes);
}

static void post_piece(xhd_pml_t *pml, transfer_t *transfer)
{
    const xhd_transfer_t *base = &transfer->super;
    ompi_communicator_t *comm = pml->super.sequence->comm;
    ompi_request_t **request = &transfer->requests[transfer->posted % XHD_PML_WINDOW];
    const xhd_span_t piece =
        xhd_span_part(transfer->rest, transfer->piece_bytes, transfer->posted++);
    const bool synchronous = may_overtake(pml) || transfer->posted % PIECES_PER_WAIT == 0 ||
                             (base->synchronous && transfer->posted == transfer->pieces);
    char *data = host_data(transfer) + piece.offset;

    xhd_pml_check(pml->super.sequence, base->peer,
                  base->sending ? MCA_PML_CALL(isend(data, piece.bytes, MPI_BYTE, base->peer,
                                                     pml->payload_tag,
                                                     synchronous ? MCA_PML_BASE_SEND_SYNCHRONOUS
                                                                 : MCA_PML_BASE_SEND_STANDARD,
                                                     comm, request))
                                : MCA_PML_CALL(irecv(data, piece.bytes, MPI_BYTE, base->peer,
                                                     pml->payload_tag, comm, request)));
}

/* Whether all that were posted are over. */
static bool finish_pieces(xhd_pml_t *pml, transfer_t *transfer)
{
    while (transfer->finished < transfer->posted &&
           xhd_pml_is_over(pml->super.sequence, transfer->super.peer,
                           &transfer->requests[transfer->finished % XHD_PML_WINDOW])) {
        transfer->finished++;
        pml->super.has_moved = true;
    }
    return transfer->finished == transfer->posted;
}

/* Returns POSTING, AWAITING_PAYLOAD or, once all pieces are over, AWAITING_DEVICE. */
static int advance_pieces(xhd_pml_t *pml, transfer_t *transfer)
{
    while (!(finish_pieces(pml, transfer) && transfer->posted == transfer->pieces) ||
           has_failed(pml)) {
        if (transfer->posted == transfer->pieces) {
            return AWAITING_PAYLOAD;
        }
        if (transfer->posted - transfer->finished == XHD_PML_WINDOW || has_failed(pml)) {
            return POSTING;
        }
        post_piece(pml, transfer);
    }
    return AWAITING_DEVICE;
}

/* ---- Transfers ---- */

/* Both ends start their transfers in one order, and so agree on which have a header. */
static void begin(xhd_pml_t *pml, transfer_t *transfer)
{
    const xhd_transfer_t *base = &transfer->super;
    xhd_sequence_t *sequence = pml->super.sequence;

    if (is_long(transfer) && pml->peers == NULL &&
        (pml->peers = calloc(ompi_comm_size(sequence->comm), sizeof *pml->peers)) == NULL) {
        xhd_fail(sequence, MPI_ERR_NO_MEM, "cannot start a transfer: out of memory");
        return;
    }
    if (base->queue != NULL &&
        (transfer->bounce = xhd_scratch_borrow(base->bytes, xhd_queue_gpu(base->queue))) == NULL) {
        xhd_fail_quietly(sequence, MPI_ERR_NO_MEM);
        return;
    }
    transfer->has_header =
        !is_long(transfer) || pml->peers[base->peer].stamps[base->sending] != sequence->stamp;
    if (is_long(transfer)) {
        pml->peers[base->peer].stamps[base->sending] = sequence->stamp;
    }
    if (base->sending) {
        copy_on_queue(transfer, host_data(transfer), base->data);
    } else if (transfer->has_header) {
        transfer->header = xhd_header_receive(&pml->headers, base->peer, is_long(transfer));
    }
}

static size_t piece_bytes_to(const xhd_pml_t *pml, int peer)
{
    const size_t eager =
        may_overtake(pml) ? 0 : xhd_tcp_eager_limit(pml->super.sequence->comm, peer);

    return eager > XHD_SHORT_PAYLOAD ? xhd_min(eager - XHD_HEADER_OVERHEAD, XHD_LONG_PAYLOAD) : 0;
}

/* A header takes what would be a piece of its own. That of a synchronous send takes nothing, since
 * a rank that waits long takes in all headers, and would let their senders run ahead. */
static void send_header(xhd_pml_t *pml, transfer_t *transfer)
{
    const xhd_transfer_t *send = &transfer->super;
    const size_t piece_bytes = is_long(transfer) ? piece_bytes_to(pml, send->peer) : 0;
    size_t in_header = is_long(transfer) ? 0 : send->bytes - send->padding;

    if (piece_bytes > 0) {
        in_header = (send->bytes - 1) % piece_bytes + 1;
    }
    transfer->header =
        xhd_header_send(&pml->headers, send->peer, is_long(transfer), piece_bytes,
                        host_data(transfer), send->synchronous ? 0 : in_header, may_overtake(pml));
}

/* Returns false while the transfer must wait, and else cuts what is left of it into pieces. */
static bool take_turn(xhd_pml_t *pml, transfer_t *transfer)
{
    const xhd_transfer_t *base = &transfer->super;
    const int passed = base->sending && may_overtake(pml) ? AWAITING_DEVICE : AWAITING_PAYLOAD;

    if (!(base->sending
              ? copy_is_over(transfer)
              : !transfer->has_header || xhd_header_has_arrived(&pml->headers, transfer->header)) ||
        !xhd_channel_is_next(&pml->super, base, passed)) {
        return false;
    }
    if (!transfer->has_header) {
        cut_rest(transfer, 0, pml->peers[base->peer].piece_bytes[base->sending]);
        return true;
    }
    if (base->sending) {
        send_header(pml, transfer);
    }
    if (has_failed(pml)) {
        return false;
    }
    const xhd_header_t *header = transfer->header;
    const size_t in_header = xhd_min(header->payload_bytes, base->bytes);

    /* What a short transfer's header has left out is padding, unless it has left out all. */
    const bool has_rest = is_long(transfer) || header->payload_bytes == 0;

    cut_rest(transfer, has_rest ? in_header : base->bytes, header->piece_bytes);
    if (!base->sending) {
        memcpy(host_data(transfer), header->payload, in_header);
    }
    if (is_long(transfer)) {
        pml->peers[base->peer].piece_bytes[base->sending] = header->piece_bytes;
    }
    return true;
}

static int advance_transfer(xhd_pml_t *pml, transfer_t *transfer)
{
    const xhd_transfer_t *base = &transfer->super;

    if (base->state == NEW) {
        begin(pml, transfer);
    }
    if (base->state < POSTING && (has_failed(pml) || !take_turn(pml, transfer))) {
        return AWAITING_TURN;
    }
    if (base->state < AWAITING_DEVICE) {
        const int state = advance_pieces(pml, transfer);

        if (state != AWAITING_DEVICE) {
            return state;
        }
        if (transfer->has_header &&
            !xhd_pml_is_over(pml->super.sequence, base->peer, &transfer->header->request)) {
            return AWAITING_PAYLOAD;
        }
        if (!base->sending) {
            copy_on_queue(transfer, base->data, host_data(transfer));
        }
    }
    return copy_is_over(transfer) ? DONE : AWAITING_DEVICE;
}

/* A header lies in memory of its own, so only the pieces are waited for. A send cannot be
 * cancelled: it ends when its peer, which learns of the failure, drains it. */
static int cancel(xhd_pml_t *pml, transfer_t *transfer)
{
    const xhd_transfer_t *base = &transfer->super;
    xhd_reason_t ignored;

    if (!transfer->is_cancelled) {
        transfer->is_cancelled = true;
        xhd_header_abandon(&pml->headers, transfer->header, !base->sending);
        transfer->header = NULL;
        for (size_t i = transfer->finished; i < transfer->posted && !base->sending; i++) {
            ompi_request_t *request = transfer->requests[i % XHD_PML_WINDOW];

            if (request != NULL && !REQUEST_COMPLETE(request)) {
                ompi_request_cancel(request);
            }
        }
        if (transfer->mark > 0) { /* a copy may be using the bounce */
            xhd_queue_finish(base->queue, &ignored);
        }
    }
    return finish_pieces(pml, transfer) ? DONE : AWAITING_PAYLOAD;
}

/* A transfer that the progress thread may not begin stays in line for the program's. */
static void advance(xhd_channel_t *channel, xhd_transfer_t *base)
{
    xhd_pml_t *pml = (xhd_pml_t *)channel;
    transfer_t *transfer = (transfer_t *)base;

    if (channel->sequence->in_background && !opal_using_threads()) {
        return;
    }
    base->state = has_failed(pml) ? cancel(pml, transfer) : advance_transfer(pml, transfer);
    if (base->state == DONE) {
        free(transfer->header);
        xhd_scratch_return(transfer->bounce);
    }
}

static void check_unexpected(xhd_channel_t *channel)
{
    xhd_pml_t *pml = (xhd_pml_t *)channel;

    xhd_headers_check_unexpected(&pml->headers);
    for (xhd_transfer_t *each = channel->first; each != NULL; each = each->next) {
        xhd_header_t *header = ((transfer_t *)each)->header;

        if (!each->sending && each->state == AWAITING_TURN && header != NULL) {
            xhd_header_check_overtaken(&pml->headers, header);
        }
    }
}

void xhd_pml_init(xhd_pml_t *pml, xhd_sequence_t *sequence, int tag)
{
    static const xhd_channel_class_t class = {XHD_PML, sizeof(transfer_t), advance,
                                              check_unexpected};

    *pml = (xhd_pml_t){.headers = {sequence, .tag = tag}, .payload_tag = tag - 2};
    xhd_channel_init(&pml->super, &class, sequence);
}

void xhd_pml_announce_failure(xhd_pml_t *pml, int rank)
{
    xhd_header_abandon(&pml->headers, xhd_header_send(&pml->headers, rank, false, 0, "", 0, false),
                       false);
}

void xhd_pml_drain(xhd_pml_t *pml)
{
    xhd_drain_start(&pml->drain, pml->super.sequence->comm, pml->headers.tag, XHD_PML_TAGS);
}

void xhd_pml_close(xhd_pml_t *pml)
{
    xhd_headers_close(&pml->headers);
    free(pml->peers);
    xhd_channel_destroy(&pml->super);
}
