/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A link carries the transfers of a schedule between the ranks of one communicator. There are no
 * tags: between two ranks, sends meet receives in the order in which both were started.
 *
 * A link that has failed keeps to that order, so that no peer waits for ever, but its sends are
 * empty. A transfer is never empty otherwise, so each receiver fails in its turn.
 */
#ifndef XHD_LINK_LINK_H
#define XHD_LINK_LINK_H

#include <stdbool.h>
#include <stddef.h>

#include "mca/common/xhd/gpu.h"

typedef struct xhd_transfer {
    bool sending;
    int peer;
    char *data;
    size_t bytes;
    xhd_queue_t *queue; /* set for device data: the transfer follows the work enqueued so far */

    /* Host memory of the same length. A link that cannot reach device data stages it here, and a
     * failed one receives into it. It may be NULL only on a failed link. */
    char *bounce;

    int *outstanding; /* counted down when the transfer is done with data and bounce */

    /* The link's own. */
    int state;
    xhd_mark_t mark;
    void *request;
    struct xhd_transfer *next;
} xhd_transfer_t;

typedef struct xhd_link xhd_link_t;

typedef struct {
    void (*start)(xhd_link_t *link, xhd_transfer_t *transfer);

    /* Returns whether anything moved. */
    bool (*advance)(xhd_link_t *link);
} xhd_link_ops_t;

struct xhd_link {
    const xhd_link_ops_t *ops;
    struct ompi_communicator_t *comm;
    int status; /* set, for good, by the link or its user */
    xhd_transfer_t *first, **end;
    int unsent;
};

/* Over Open MPI's point-to-point layer, which is only ever given host memory. */
void xhd_pml_link_init(xhd_link_t *link, struct ompi_communicator_t *comm);

#endif
