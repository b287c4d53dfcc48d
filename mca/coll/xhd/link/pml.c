/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The link over the PML.
 *
 *     send:      [awaiting the copy to the host]  ->  on the wire
 *     receive:   on the wire  ->  [awaiting the copy to the device]
 *
 * Once it has failed its sends are empty, which they never are otherwise.
 *
 * It uses allreduce's own tag, which no other collective does; tags reserved from the nonblocking
 * range would race with communicators that are being created in the background.
 */
#include "ompi_config.h"

#include "mca/coll/xhd/link/link.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/request/request.h"

#include "mca/coll/xhd/reduce/worker.h"
#include "mca/common/xhd/shim.h"

enum {
    AWAITING_DATA,
    ON_THE_WIRE,
    AWAITING_DEVICE,
    DONE = XHD_TRANSFER_DONE
};

static void fail(xhd_link_t *link, const xhd_transfer_t *transfer, int status, const char *cause)
{
    if (link->status == OMPI_SUCCESS) {
        link->status = xhd_error(status, "MPI_Allreduce cannot %s rank %d: %s",
                                 transfer->sending ? "send to" : "receive from",
                                 xhd_world_rank_of(link->comm, transfer->peer), cause);
    }
}

static void post(xhd_link_t *link, xhd_transfer_t *transfer)
{
    const bool failed = link->status != OMPI_SUCCESS;
    char *data = failed || transfer->queue != NULL ? transfer->bounce : transfer->data;
    const size_t bytes = data == NULL || (failed && transfer->sending) ? 0 : transfer->bytes;
    ompi_request_t *request;
    int status;

    if (transfer->sending) {
        status =
            MCA_PML_CALL(isend(data, bytes, MPI_BYTE, transfer->peer, MCA_COLL_BASE_TAG_ALLREDUCE,
                               MCA_PML_BASE_SEND_STANDARD, link->comm, &request));
    } else {
        status = MCA_PML_CALL(irecv(data, bytes, MPI_BYTE, transfer->peer,
                                    MCA_COLL_BASE_TAG_ALLREDUCE, link->comm, &request));
    }
    if (status != OMPI_SUCCESS) {
        fail(link, transfer, status, opal_strerror(status));
        transfer->state = DONE;
        return;
    }
    transfer->request = request;
    transfer->state = ON_THE_WIRE;
}

static void land(xhd_link_t *link, xhd_transfer_t *transfer)
{
    ompi_request_t *request = transfer->request;

    opal_atomic_rmb();
    const int status = request->req_status.MPI_ERROR;
    const size_t bytes = transfer->sending ? transfer->bytes : request->req_status._ucount;

    ompi_request_free(&request);
    if (status == OMPI_SUCCESS && bytes == 0) {
        fail(link, transfer, OMPI_ERROR, "that rank has failed");
    } else if (status == MPI_ERR_TRUNCATE || (status == OMPI_SUCCESS && bytes != transfer->bytes)) {
        fail(link, transfer, MPI_ERR_TRUNCATE, "it was called with another count or datatype");
    } else if (status != OMPI_SUCCESS) {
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
    /* A send must not overtake an earlier one: it would meet the wrong receive. */
    if (transfer->state == AWAITING_DATA && transfer->number == link->sends_posted &&
        copy_is_over(link, transfer)) {
        link->sends_posted++;
        post(link, transfer);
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
    if (!transfer->sending) {
        post(link, transfer);
        return;
    }
    transfer->state = AWAITING_DATA;
    transfer->number = link->sends_started++;
    if (transfer->queue == NULL) {
        poll(link, transfer);
    } else if (link->status == OMPI_SUCCESS) {
        xhd_queue_copy(transfer->queue, transfer->bounce, transfer->data, transfer->bytes);
        transfer->mark = xhd_queue_mark(transfer->queue);
    }
}

void xhd_pml_link_init(xhd_link_t *link, ompi_communicator_t *comm)
{
    static const xhd_link_ops_t ops = {XHD_PML, true, start, poll, NULL};

    *link = (xhd_link_t){.ops = &ops, .comm = comm, .end = &link->first};
}
