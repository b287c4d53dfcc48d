/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Every transfer begins with a header, which holds the stamp and, if it is short, the payload. ob1
 * writes past a receive that is shorter than its message. So a header's receive has room for the
 * longest header, and a longer payload has a tag of its own and is received only after its stamp
 * has been checked. So does the payload of a synchronous send, however short: a rank that waits
 * long takes in all headers, and would let their senders run ahead without bound.
 */
#include "ompi_config.h"

#include "mca/coll/xhd/channel/pml.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/errhandler/errcode-internal.h"
#include "ompi/mca/pml/pml.h"

#include "mca/coll/xhd/algorithm/span.h"
#include "mca/common/xhd/shim.h"
#include "mca/common/xhd/shim_ulfm.h"

#define LONGEST_INLINE 4096

typedef struct {
    xhd_stamp_t stamp;
    int32_t status; /* an error, in the header by which a rank announces its failure */
    int32_t inline_bytes;
} header_t;

typedef struct xhd_pml_message {
    struct xhd_pml_message *next;
    ompi_request_t *request;
    int peer;
    header_t header;
    char payload[];
} message_t;

enum {
    NEW,
    AWAITING_HEADER, /* of a receive; a send awaits its copy from the device, and its turn */
    AWAITING_PAYLOAD,
    AWAITING_DEVICE,
    DONE = XHD_TRANSFER_DONE
};

typedef struct {
    xhd_transfer_t super;
    message_t *message;
    ompi_request_t *payload;
    xhd_mark_t mark;
    bool cancelled;
} transfer_t;

static ompi_communicator_t *comm_of(const xhd_pml_t *pml)
{
    return pml->super.sequence->comm;
}

static bool succeeded(xhd_pml_t *pml, int peer, int status)
{
    if (status != OMPI_SUCCESS) {
        xhd_fail(pml->super.sequence, ompi_errcode_get_mpi_code(status),
                 "cannot reach rank %d: the point-to-point layer gave error %d",
                 xhd_world_rank_of(comm_of(pml), peer), status);
    }
    return status == OMPI_SUCCESS;
}

/* Frees a request that is over. */
static bool is_over(xhd_pml_t *pml, int peer, ompi_request_t **request)
{
    if (*request != NULL && xhd_request_is_over(*request)) {
        opal_atomic_rmb();
        succeeded(pml, peer, (*request)->req_status.MPI_ERROR);
        ompi_request_free(request);
        *request = NULL;
    }
    return *request == NULL;
}

/* ---- Headers ---- */

static message_t *new_message(xhd_pml_t *pml, int peer, size_t payload_bytes)
{
    message_t *message = malloc(sizeof *message + payload_bytes);

    if (message == NULL) {
        xhd_fail(pml->super.sequence, MPI_ERR_NO_MEM, "cannot make a message: out of memory");
        return NULL;
    }
    *message = (message_t){.peer = peer};
    return message;
}

static message_t *send_header(xhd_pml_t *pml, int peer, const char *payload, size_t bytes,
                              mca_pml_base_send_mode_t mode)
{
    const xhd_sequence_t *sequence = pml->super.sequence;
    message_t *message = new_message(pml, peer, bytes);

    if (message != NULL) {
        message->header = (header_t){sequence->stamp, sequence->status, (int32_t)bytes};
        memcpy(message->payload, payload, bytes);
        succeeded(pml, peer,
                  MCA_PML_CALL(isend(&message->header, sizeof(header_t) + bytes, MPI_BYTE, peer,
                                     pml->header_tag, mode, comm_of(pml), &message->request)));
    }
    return message;
}

static message_t *receive_header(xhd_pml_t *pml, int peer)
{
    message_t *message = new_message(pml, peer, LONGEST_INLINE);

    if (message != NULL) {
        succeeded(pml, peer,
                  MCA_PML_CALL(irecv(&message->header, sizeof(header_t) + LONGEST_INLINE, MPI_BYTE,
                                     peer, pml->header_tag, comm_of(pml), &message->request)));
    }
    return message;
}

static message_t *take_or_receive_header(xhd_pml_t *pml, int peer)
{
    for (message_t **place = &pml->unexpected; *place != NULL; place = &(*place)->next) {
        message_t *message = *place;

        if (message->peer == peer) {
            *place = message->next;
            return message;
        }
    }
    return receive_header(pml, peer);
}

/* The header is not the one that the current call needs. A rank that has failed in a later call
 * has passed this one without sending, and the ranks that are still in it must be told so. */
static void reject(xhd_pml_t *pml, const message_t *message)
{
    if (message->header.status != MPI_SUCCESS &&
        xhd_calls_ahead(message->header.stamp, pml->super.sequence->stamp) <= 0) {
        xhd_fail_after_peer(pml->super.sequence, message->peer, (int)message->header.status);
    } else {
        xhd_fail_for_mismatch(pml->super.sequence, message->peer);
    }
}

static void abandon(xhd_pml_t *pml, message_t *message)
{
    if (message != NULL) {
        message->next = pml->abandoned;
        pml->abandoned = message;
    }
}

/* ---- Transfers ---- */

static char *host_data(const xhd_transfer_t *transfer)
{
    return transfer->queue != NULL ? transfer->bounce : transfer->data;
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

/* A program may let messages overtake each other on its communicator, which ob1 extends to ours.
 * There, a send lasts until it has met its receive, and the next one to that peer waits for it. */
static int advance_send(xhd_pml_t *pml, transfer_t *transfer)
{
    xhd_transfer_t *send = &transfer->super;
    const bool may_overtake = OMPI_COMM_CHECK_ASSERT_ALLOW_OVERTAKE(comm_of(pml));
    const bool is_inline = send->bytes <= LONGEST_INLINE && !send->synchronous;
    const mca_pml_base_send_mode_t mode = may_overtake || send->synchronous
                                              ? MCA_PML_BASE_SEND_SYNCHRONOUS
                                              : MCA_PML_BASE_SEND_STANDARD;

    if (send->state == NEW) {
        copy_on_queue(transfer, send->bounce, send->data);
    }
    if (send->state < AWAITING_PAYLOAD) {
        if (!xhd_channel_is_next(&pml->super, send, AWAITING_PAYLOAD + may_overtake) ||
            !copy_is_over(transfer)) {
            return AWAITING_HEADER;
        }
        transfer->message =
            send_header(pml, send->peer, host_data(send), is_inline ? send->bytes : 0, mode);
        if (pml->super.sequence->status != MPI_SUCCESS) {
            return AWAITING_PAYLOAD;
        }
        if (!is_inline) {
            succeeded(
                pml, send->peer,
                MCA_PML_CALL(isend(host_data(send), send->bytes, MPI_BYTE, send->peer,
                                   pml->payload_tag, mode, comm_of(pml), &transfer->payload)));
        }
    }
    return is_over(pml, send->peer, &transfer->message->request) &&
                   is_over(pml, send->peer, &transfer->payload)
               ? DONE
               : AWAITING_PAYLOAD;
}

static void accept_header(xhd_pml_t *pml, transfer_t *transfer)
{
    const xhd_transfer_t *receive = &transfer->super;
    const message_t *message = transfer->message;

    if (message->header.stamp != pml->super.sequence->stamp || message->header.status != 0) {
        reject(pml, message);
    } else if (message->header.inline_bytes > 0) {
        memcpy(host_data(receive), message->payload,
               xhd_min(receive->bytes, message->header.inline_bytes));
    } else {
        succeeded(pml, receive->peer,
                  MCA_PML_CALL(irecv(host_data(receive), receive->bytes, MPI_BYTE, receive->peer,
                                     pml->payload_tag, comm_of(pml), &transfer->payload)));
    }
}

static int advance_receive(xhd_pml_t *pml, transfer_t *transfer)
{
    xhd_transfer_t *receive = &transfer->super;
    const xhd_status_t *status = &pml->super.sequence->status;

    if (receive->state == NEW) {
        transfer->message = take_or_receive_header(pml, receive->peer);
        return AWAITING_HEADER;
    }
    if (receive->state == AWAITING_HEADER) {
        if (!is_over(pml, receive->peer, &transfer->message->request) || *status != MPI_SUCCESS ||
            !xhd_channel_is_next(&pml->super, receive, AWAITING_PAYLOAD)) {
            return AWAITING_HEADER;
        }
        accept_header(pml, transfer);
    }
    if (receive->state < AWAITING_DEVICE) {
        if (!is_over(pml, receive->peer, &transfer->payload) || *status != MPI_SUCCESS) {
            return AWAITING_PAYLOAD;
        }
        copy_on_queue(transfer, receive->data, receive->bounce);
    }
    return copy_is_over(transfer) ? DONE : AWAITING_DEVICE;
}

/* A header lies in memory of its own, so only a payload is waited for. A send cannot be cancelled:
 * it ends when its peer, which learns of the failure, drains it. */
static int cancel(xhd_pml_t *pml, transfer_t *transfer)
{
    message_t *message = transfer->message;

    if (!transfer->cancelled && !transfer->super.sending) {
        ompi_request_t *pending =
            message != NULL && message->request != NULL ? message->request : transfer->payload;

        if (pending != NULL && !REQUEST_COMPLETE(pending)) {
            ompi_request_cancel(pending);
        }
    }
    transfer->cancelled = true;
    abandon(pml, message);
    transfer->message = NULL;
    return is_over(pml, transfer->super.peer, &transfer->payload) ? DONE : AWAITING_PAYLOAD;
}

static void advance(xhd_channel_t *channel, xhd_transfer_t *base)
{
    xhd_pml_t *pml = (xhd_pml_t *)channel;
    transfer_t *transfer = (transfer_t *)base;

    if (channel->sequence->status != MPI_SUCCESS) {
        base->state = cancel(pml, transfer);
    } else {
        base->state = base->sending ? advance_send(pml, transfer) : advance_receive(pml, transfer);
    }
    if (base->state == DONE) {
        free(transfer->message);
    }
}

/* A rank that has failed had finished all its earlier calls, so those may still succeed here. */
static void check_unexpected(xhd_channel_t *channel)
{
    xhd_pml_t *pml = (xhd_pml_t *)channel;
    const xhd_sequence_t *sequence = channel->sequence;
    ompi_status_public_t probed;
    int found = 0;

    for (message_t **place = &pml->unexpected; sequence->status == MPI_SUCCESS;
         place = &(*place)->next) {
        if (*place == NULL &&
            (MCA_PML_CALL(iprobe(MPI_ANY_SOURCE, pml->header_tag, comm_of(pml), &found, &probed)) !=
                 OMPI_SUCCESS ||
             !found || (*place = receive_header(pml, probed.MPI_SOURCE)) == NULL)) {
            return;
        }
        message_t *message = *place;

        if (is_over(pml, message->peer, &message->request) && sequence->status == MPI_SUCCESS &&
            (xhd_contradicts(message->header.stamp, sequence) ||
             (message->header.stamp == sequence->stamp && message->header.status != 0))) {
            reject(pml, message);
        }
    }
}

void xhd_pml_init(xhd_pml_t *pml, xhd_sequence_t *sequence, int tag)
{
    static const xhd_channel_class_t class = {XHD_PML, true, sizeof(transfer_t), advance,
                                              check_unexpected};

    *pml = (xhd_pml_t){.header_tag = tag, .payload_tag = tag - 1};
    xhd_channel_init(&pml->super, &class, sequence);
}

void xhd_pml_announce_failure(xhd_pml_t *pml, int rank)
{
    abandon(pml, send_header(pml, rank, "", 0, MCA_PML_BASE_SEND_STANDARD));
}

void xhd_pml_drain(xhd_pml_t *pml)
{
    xhd_drain_start(&pml->drain, comm_of(pml), pml->header_tag, XHD_PML_TAGS);
}

/* A message whose request is still active stays allocated, since the PML may yet touch it. */
static void free_messages(message_t *message)
{
    for (message_t *next; message != NULL; message = next) {
        const bool is_idle = message->request == NULL || REQUEST_COMPLETE(message->request);

        next = message->next;
        if (message->request != NULL) {
            ompi_request_free(&message->request);
        }
        if (is_idle) {
            free(message);
        }
    }
}

void xhd_pml_close(xhd_pml_t *pml)
{
    free_messages(pml->unexpected);
    free_messages(pml->abandoned);
    xhd_channel_destroy(&pml->super);
}
