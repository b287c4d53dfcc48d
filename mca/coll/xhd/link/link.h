/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A link carries the transfers of a schedule between the ranks of one communicator. There are no
 * tags: between two ranks, sends meet receives in the order in which both were started.
 *
 * The user of a link that has failed still starts all its transfers. The link then makes each of
 * them fail at the peer too, so that no rank waits for ever or takes a wrong result for a right
 * one.
 */
#ifndef XHD_LINK_LINK_H
#define XHD_LINK_LINK_H

#include <stdbool.h>
#include <stddef.h>

#include "mca/common/xhd/gpu.h"

struct ompi_communicator_t;

#define XHD_TRANSFER_DONE (-1)

typedef struct xhd_transfer {
    bool sending;
    int peer;
    char *data;
    size_t bytes;
    xhd_queue_t *queue; /* set for device data: the transfer follows the work enqueued so far */

    char *bounce; /* for device data on a link that needs_bounces: as much pinned host memory */

    int *outstanding; /* counts the transfer until it is done with data and bounce */

    /* The link's own. */
    int state;
    xhd_mark_t mark;
    void *request;
    struct xhd_transfer *next;
} xhd_transfer_t;

typedef enum {
    XHD_PML,
    XHD_XGDR,
    XHD_XGDR_STAGED,
    XHD_TRANSPORT_COUNT
} xhd_transport_t;

typedef struct xhd_link xhd_link_t;

typedef struct {
    xhd_transport_t transport;
    bool needs_bounces;

    /* Both move the transfer's state on, at last to XHD_TRANSFER_DONE. */
    void (*start)(xhd_link_t *link, xhd_transfer_t *transfer);
    void (*poll)(xhd_link_t *link, xhd_transfer_t *transfer);

    void (*fail)(xhd_link_t *link); /* NULL if peers can hear of it only by a transfer */
    void (*close)(xhd_link_t *link);
} xhd_link_ops_t;

struct xhd_link {
    const xhd_link_ops_t *ops;
    struct ompi_communicator_t *comm;
    const char *user; /* for messages */
    int status;       /* set, for good, by the link or its user */
    bool abandoned; /* set with the status by a user that will not wait for its peers any longer */
    xhd_transport_t transport; /* the slowest that it has used since its user last reset this */
    xhd_transfer_t *first, **end;

    /* Each kind of link's own. */
    int tag;
    struct ompi_datatype_t *sink_type;
    char sink;
    struct xhd_xgdr *xgdr;
};

/* Over Open MPI's point-to-point layer, which is only ever given host memory. Links of different
 * `channel`, 0 or 1, may be in use at the same time. */
void xhd_pml_link_init(xhd_link_t *link, struct ompi_communicator_t *comm, int channel);

void xhd_link_start(xhd_link_t *link, xhd_transfer_t *transfer);

/* Returns whether anything moved. Its user must also keep Open MPI's progress going. */
bool xhd_link_advance(xhd_link_t *link);

/* Accepts a link that is all zeroes. */
void xhd_link_fail(xhd_link_t *link, int status);

/* Local. No transfer is under way. */
void xhd_link_close(xhd_link_t *link);

#endif
