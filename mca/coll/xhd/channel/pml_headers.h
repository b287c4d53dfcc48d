/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The messages by which the PML channel carries stamps. A header lies in memory of its own, and may
 * hold some payload. Its receive has room for the longest header with that tag, since ob1 writes
 * past a receive that is shorter than its message.
 */
#ifndef XHD_CHANNEL_PML_HEADERS_H
#define XHD_CHANNEL_PML_HEADERS_H

#include <stddef.h>

#include "mca/coll/xhd/sequence/sequence.h"

/* The most payload in the header of a short transfer, and in that of a long one. With xhd's and
 * ob1's own headers, the latter is still within the eager limit of Open MPI's TCP transport. */
#define XHD_SHORT_PAYLOAD 4096
#define XHD_HEADER_OVERHEAD 128
#define XHD_LONG_PAYLOAD (65536 - XHD_HEADER_OVERHEAD)

struct ompi_request_t;

typedef struct xhd_header {
    struct xhd_header *next;
    struct ompi_request_t *request;
    int peer;
    bool is_long, is_cancelled;

    /* The message starts here. */
    xhd_stamp_t stamp;
    uint32_t piece_bytes; /* of the messages in which the rest of the payload follows; 0 for one */
    uint16_t payload_bytes;
    uint16_t status; /* an error, in the header by which a rank announces its failure */
    char payload[];
} xhd_header_t;

typedef struct {
    xhd_sequence_t *sequence;
    int tag;                  /* of short transfers; that of long ones is the next lower */
    xhd_header_t *unexpected; /* received before their transfers began */
    xhd_header_t *abandoned;  /* that a failed call has not waited for */
} xhd_headers_t;

/* Fails the sequence unless the PML's status is a success. */
void xhd_pml_check(xhd_sequence_t *sequence, int peer, int status);

/* Frees a request that is over, and sets it to NULL, which is over too. */
bool xhd_pml_is_over(xhd_sequence_t *sequence, int peer, struct ompi_request_t **request);

/* Both return NULL if the sequence fails for lack of memory. The caller frees or abandons it. */
xhd_header_t *xhd_header_send(xhd_headers_t *headers, int peer, bool is_long, size_t piece_bytes,
                              const char *payload, size_t bytes, bool synchronous);
xhd_header_t *xhd_header_receive(xhd_headers_t *headers, int peer, bool is_long);

/* Whether it has arrived and is the current call's. Fails the sequence if it is another's. */
bool xhd_header_has_arrived(xhd_headers_t *headers, xhd_header_t *header);

/* For a rank that has waited long: takes in the headers that no receive has asked for, and fails
 * the sequence if one shows a mismatch or a failure. */
void xhd_headers_check_unexpected(xhd_headers_t *headers);

/* After that: fails the sequence if the peer has gone on to a later call without sending this. */
void xhd_header_check_overtaken(xhd_headers_t *headers, xhd_header_t *awaited);

/* Accepts NULL. A receive is cancelled. */
void xhd_header_abandon(xhd_headers_t *headers, xhd_header_t *header, bool is_receive);

void xhd_headers_close(xhd_headers_t *headers);

#endif
