/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The link over the PML.
 *
 *     send:      [awaiting the copy to the host]  ->  on the wire
 *     receive:   awaiting its message  ->  on the wire  ->  [awaiting the copy to the device]
 *
 * ob1 overruns a receive that is shorter than its message, so a receive first probes for the
 * length. Once the link has failed its sends are empty, which they never are otherwise.
 */
#include "ompi_config.h"

#include "mca/coll/xhd/link/link.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/request/request.h"

#include "mca/coll/xhd/reduce/worker.h"
#include "mca/common/xhd/shim.h"

/* Open MPI uses neither this tag nor the one below it. Tags reserved from the nonblocking range
 * would race with communicators that are being created in the background. */
#define FIRST_TAG (-3)

enum {
    AWAITING_DATA, /* from the GPU for a send, from the peer for a receive */
    ON_THE_WIRE,
    AWAITING_DEVICE,
    DONE = XHD_TRANSFER_DONE
};

static void fail(xhd_link_t *link, const xhd_transfer_t *transfer, int status, const char *cause)
{
    if (link->status == OMPI_SUCCESS) {
        link->status = xhd_error(status, "%s cannot %s rank %d: %s", link->user,
                                 transfer->sending ? "send to" : "receive from",
                                 xhd_world_rank_of(link->comm, transfer->peer), cause);
    }
}

/* A failed link may have no memory, so it receives everything into one byte, through a datatype
 * without extent. */
static int discard(xhd_link_t *link, const xhd_transfer_t *transfer, size_t bytes,
                   ompi_request_t **request)
{
    if (link->sink_type == NULL &&
        (ompi_datatype_create_resized(MPI_BYTE, 0, 0, &link->sink_type) != OMPI_SUCCESS ||
         ompi_datatype_commit(&link->sink_type) != OMPI_SUCCESS)) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    return MCA_PML_CALL(
        irecv(&link->sink, bytes, link->sink_type, transfer->peer, link->tag, link->comm, request));
}

/* A program may let messages overtake each other on its communicator, which ob1 extends to ours.
 * There, a send lasts until it has met its receive, and the next one to that peer waits for it. */
static bool may_overtake(const xhd_link_t *link)
{
    return OMPI_COMM_CHECK_ASSERT_ALLOW_OVERTAKE(link->comm);
}

static bool is_next_to_peer(const xhd_link_t *link, const xhd_transfer_t *transfer)
{
    for (const xhd_transfer_t *earlier = link->first; earlier != transfer;
         earlier = earlier->next) {
        if (earlier->sending == transfer->sending && earlier->peer == transfer->peer &&
            (earlier->state == AWAITING_DATA ||
             (earlier->sending && earlier->state == ON_THE_WIRE && may_overtake(link)))) {
            return false;
        }
    }
    return true;
}

static char *host_data(const xhd_transfer_t *transfer)
{
    return transfer->queue != NULL ? transfer->bounce : transfer->data;
}

static void posted(xhd_link_t *link, xhd_transfer_t *transfer, int status, ompi_request_t *request)
{
    if (status != OMPI_SUCCESS) {
        fail(link, transfer, status, opal_strerror(status));
    }
    transfer->request = request;
    transfer->state = status == OMPI_SUCCESS ? ON_THE_WIRE : DONE;
}

static void post_send(xhd_link_t *link, xhd_transfer_t *transfer)
{
    ompi_request_t *request = NULL;
    const int status = MCA_PML_CALL(
        isend(host_data(transfer), link->status == OMPI_SUCCESS ? transfer->bytes : 0, MPI_BYTE,
              transfer->peer, link->tag,
              may_overtake(link) ? MCA_PML_BASE_SEND_SYNCHRONOUS : MCA_PML_BASE_SEND_STANDARD,
              link->comm, &request));

    posted(link, transfer, status, request);
}

static void receive_if_arrived(xhd_link_t *link, xhd_transfer_t *transfer)
{
    ompi_request_t *request = NULL;
    ompi_status_public_t message;
    int arrived = 0;
    int status = MCA_PML_CALL(iprobe(transfer->peer, link->tag, link->comm, &arrived, &message));

    if (status == OMPI_SUCCESS && !arrived) {
        transfer->state = link->abandoned ? DONE : AWAITING_DATA;
        return;
    }
    if (status == OMPI_SUCCESS && message._ucount == 0) {
        fail(link, transfer, OMPI_ERROR, "that rank has failed");
    } else if (status == OMPI_SUCCESS && message._ucount != transfer->bytes) {
        fail(link, transfer, MPI_ERR_TRUNCATE, "it was called with another count or datatype");
    }
    if (status == OMPI_SUCCESS) {
        status = link->status != OMPI_SUCCESS
                     ? discard(link, transfer, message._ucount, &request)
                     : MCA_PML_CALL(irecv(host_data(transfer), transfer->bytes, MPI_BYTE,
                                          transfer->peer, link->tag, link->comm, &request));
    }
    posted(link, transfer, status, request);
}

static void land(xhd_link_t *link, xhd_transfer_t *transfer)
{
    ompi_request_t *request = transfer->request;

    opal_atomic_rmb();
    const int status = request->req_status.MPI_ERROR;

    ompi_request_free(&request);
    if (status != OMPI_SUCCESS) {
        fail(link, transfer, status, "the point-to-point layer gave an error");
    }
    transfer->state = DONE;
    if (!transfer->sending && transfer->queue != NULL && link->status == OMPI_SUCCESS) {
        xhd_queue_copy(transfer->queue, transfer->data, transfer->bounce, transfer->bytes);
        transfer->mark = xhd_queue_mark(transfer->queue);
        transfer->state = AWAITING_DEVICE;
    }
}

static bool copy_is_over(const xhd_link_t *link, const xhd_transfer_t *transfer)
{
    return link->status != OMPI_SUCCESS || xhd_reached(transfer->queue, transfer->mark);
}

static void poll(xhd_link_t *link, xhd_transfer_t *transfer)
{
    if (transfer->state == AWAITING_DATA && is_next_to_peer(link, transfer)) {
        if (!transfer->sending) {
            receive_if_arrived(link, transfer);
        } else if (copy_is_over(link, transfer)) {
            post_send(link, transfer);
        }
    }
    if (transfer->state == ON_THE_WIRE && REQUEST_COMPLETE((ompi_request_t *)transfer->request)) {
        land(link, transfer);
    }
    if (transfer->state == AWAITING_DEVICE && copy_is_over(link, transfer)) {
        transfer->state = DONE;
    }
}

static void start(xhd_link_t *link, xhd_transfer_t *transfer)
{
    transfer->state = AWAITING_DATA;
    if (!transfer->sending) {
        return;
    }
    if (transfer->queue == NULL) {
        poll(link, transfer);
    } else if (link->status == OMPI_SUCCESS) {
        xhd_queue_copy(transfer->queue, transfer->bounce, transfer->data, transfer->bytes);
        transfer->mark = xhd_queue_mark(transfer->queue);
    }
}

static void close_link(xhd_link_t *link)
{
    if (link->sink_type != NULL) {
        ompi_datatype_destroy(&link->sink_type);
    }
}

void xhd_pml_link_init(xhd_link_t *link, ompi_communicator_t *comm, int channel)
{
    static const xhd_link_ops_t ops = {XHD_PML, true, start, poll, NULL, close_link};

    *link =
        (xhd_link_t){.ops = &ops, .comm = comm, .end = &link->first, .tag = FIRST_TAG - channel};
}
