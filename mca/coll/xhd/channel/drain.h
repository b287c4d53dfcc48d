/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A send over the PML cannot be cancelled, and ranks that disagree on a call send what nobody
 * expects. So a rank whose communicator has failed goes on receiving on it, from Open MPI's
 * progress, and drops what comes. The communicator is kept until MPI_Finalize, or else a new one
 * could get its id, and with it those messages.
 */
#ifndef XHD_CHANNEL_DRAIN_H
#define XHD_CHANNEL_DRAIN_H

struct ompi_communicator_t;

typedef struct xhd_drain {
    struct ompi_communicator_t *comm;
    int tag, tag_count; /* from `tag` down */
    struct xhd_drain *next;
} xhd_drain_t;

void xhd_drain_start(xhd_drain_t *drain, struct ompi_communicator_t *comm, int tag, int tag_count);

/* Before Open MPI closes the PML. */
void xhd_drain_stop_all(void);

#endif
