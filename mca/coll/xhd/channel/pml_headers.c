/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/coll/xhd/channel/pml_headers.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/errhandler/errcode-internal.h"
#include "ompi/mca/pml/pml.h"

#include "mca/coll/xhd/algorithm/span.h"
#include "mca/common/xhd/shim.h"
#include "mca/common/xhd/shim_ulfm.h"

#define FIXED_BYTES (offsetof(xhd_header_t, payload) - offsetof(xhd_header_t, stamp))

void xhd_pml_check(xhd_sequence_t *sequence, int peer, int status)
{
    if (status != OMPI_SUCCESS) {
        xhd_fail(sequence, ompi_errcode_get_mpi_code(status),
                 "cannot reach rank %d: the point-to-point layer gave error %d",
                 xhd_world_rank_of(sequence->comm, peer), status);
    }
}

bool xhd_pml_is_over(xhd_sequence_t *sequence, int peer, ompi_request_t **request)
{
    if (*request != NULL && xhd_request_is_over(*request)) {
        opal_atomic_rmb();
        xhd_pml_check(sequence, peer, (*request)->req_status.MPI_ERROR);
        ompi_request_free(request);
        *request = NULL;
    }
    return *request == NULL;
}

static xhd_header_t *create(xhd_headers_t *headers, int peer, bool is_long, size_t payload_bytes)
{
    xhd_header_t *header = malloc(sizeof *header + payload_bytes);

    if (header == NULL) {
        xhd_fail(headers->sequence, MPI_ERR_NO_MEM, "cannot make a message: out of memory");
        return NULL;
    }
    *header = (xhd_header_t){.peer = peer, .is_long = is_long};
    return header;
}

xhd_header_t *xhd_header_send(xhd_headers_t *headers, int peer, bool is_long, size_t piece_bytes,
                              const char *payload, size_t bytes, bool synchronous)
{
    xhd_sequence_t *sequence = headers->sequence;
    xhd_header_t *header = create(headers, peer, is_long, bytes);

    if (header != NULL) {
        header->stamp =
            sequence->status == MPI_SUCCESS ? sequence->stamp : xhd_failed_call(sequence);
        header->piece_bytes = piece_bytes;
        header->payload_bytes = bytes;
        header->status = sequence->status;
        memcpy(header->payload, payload, bytes);
        xhd_pml_check(
            sequence, peer,
            MCA_PML_CALL(
                isend(&header->stamp, FIXED_BYTES + bytes, MPI_BYTE, peer, headers->tag - is_long,
                      synchronous ? MCA_PML_BASE_SEND_SYNCHRONOUS : MCA_PML_BASE_SEND_STANDARD,
                      sequence->comm, &header->request)));
    }
    return header;
}

static xhd_header_t *receive(xhd_headers_t *headers, int peer, bool is_long, size_t payload_bytes)
{
    xhd_header_t *header = create(headers, peer, is_long, payload_bytes);

    if (header != NULL) {
        xhd_pml_check(
            headers->sequence, peer,
            MCA_PML_CALL(irecv(&header->stamp, FIXED_BYTES + payload_bytes, MPI_BYTE, peer,
                               headers->tag - is_long, headers->sequence->comm, &header->request)));
    }
    return header;
}

xhd_header_t *xhd_header_receive(xhd_headers_t *headers, int peer, bool is_long)
{
    for (xhd_header_t **place = &headers->unexpected; *place != NULL; place = &(*place)->next) {
        xhd_header_t *header = *place;

        if (header->peer == peer && header->is_long == is_long) {
            *place = header->next;
            return header;
        }
    }
    return receive(headers, peer, is_long, is_long ? XHD_LONG_PAYLOAD : XHD_SHORT_PAYLOAD);
}

/* The header is not the one that the current call needs. A rank that has failed in a later call
 * has passed this one without sending, and the ranks that are still in it must be told so. */
static void reject(xhd_sequence_t *sequence, const xhd_header_t *header)
{
    if (header->status != MPI_SUCCESS && xhd_calls_ahead(header->stamp, sequence->stamp) <= 0) {
        xhd_fail_after_peer(sequence, header->peer, header->status);
    } else {
        sequence->stale = xhd_contradicts(header->stamp, sequence) ? header->stamp : 0;
        xhd_fail_for_mismatch(sequence, header->peer);
    }
}

static bool is_received(xhd_sequence_t *sequence, xhd_header_t *header)
{
    return xhd_pml_is_over(sequence, header->peer, &header->request) &&
           sequence->status == MPI_SUCCESS;
}

/* A receive that was cancelled in time has left the stamp at 0, which does not match. */
bool xhd_header_has_arrived(xhd_headers_t *headers, xhd_header_t *header)
{
    xhd_sequence_t *sequence = headers->sequence;

    if (!is_received(sequence, header)) {
        return false;
    }
    if (header->stamp != sequence->stamp || header->status != MPI_SUCCESS) {
        reject(sequence, header);
    }
    return sequence->status == MPI_SUCCESS;
}

/* The message that a probe has found is the one that the next receive with that tag gets. */
static xhd_header_t *receive_any(xhd_headers_t *headers)
{
    ompi_status_public_t probed;
    int found = 0;

    for (int is_long = 0; is_long < 2; is_long++) {
        if (MCA_PML_CALL(iprobe(MPI_ANY_SOURCE, headers->tag - is_long, headers->sequence->comm,
                                &found, &probed)) == OMPI_SUCCESS &&
            found) {
            return receive(headers, probed.MPI_SOURCE, is_long,
                           xhd_max(probed._ucount, FIXED_BYTES) - FIXED_BYTES);
        }
    }
    return NULL;
}

/* A rank that has failed had finished all its earlier calls, so those may still succeed here. */
void xhd_headers_check_unexpected(xhd_headers_t *headers)
{
    xhd_sequence_t *sequence = headers->sequence;

    for (xhd_header_t **place = &headers->unexpected;
         sequence->status == MPI_SUCCESS && (*place != NULL || (*place = receive_any(headers)));
         place = &(*place)->next) {
        xhd_header_t *header = *place;

        if (is_received(sequence, header) &&
            (xhd_contradicts(header->stamp, sequence) ||
             (header->stamp == sequence->stamp && header->status != MPI_SUCCESS))) {
            reject(sequence, header);
        }
    }
}

static void cancel_receive_of(xhd_header_t *header)
{
    if (header->request != NULL && !header->is_cancelled && !REQUEST_COMPLETE(header->request)) {
        header->is_cancelled = true;
        ompi_request_cancel(header->request);
    }
}

/* A peer's messages are matched in the order in which it has sent them, though they may complete in
 * another. So the receive can still be cancelled only if its message was never sent. */
void xhd_header_check_overtaken(xhd_headers_t *headers, xhd_header_t *awaited)
{
    for (const xhd_header_t *each = headers->unexpected; each != NULL; each = each->next) {
        if (each->peer == awaited->peer && each->request == NULL &&
            xhd_calls_ahead(each->stamp, headers->sequence->stamp) > 0) {
            cancel_receive_of(awaited);
        }
    }
}

void xhd_header_abandon(xhd_headers_t *headers, xhd_header_t *header, bool is_receive)
{
    if (header != NULL) {
        if (is_receive) {
            cancel_receive_of(header);
        }
        header->next = headers->abandoned;
        headers->abandoned = header;
    }
}

/* A header whose request is still active stays allocated, since the PML may yet touch it. */
static void free_all(xhd_header_t *header)
{
    for (xhd_header_t *next; header != NULL; header = next) {
        const bool is_idle = header->request == NULL || REQUEST_COMPLETE(header->request);

        next = header->next;
        if (header->request != NULL) {
            ompi_request_free(&header->request);
        }
        if (is_idle) {
            free(header);
        }
    }
}

void xhd_headers_close(xhd_headers_t *headers)
{
    free_all(headers->unexpected);
    free_all(headers->abandoned);
}
