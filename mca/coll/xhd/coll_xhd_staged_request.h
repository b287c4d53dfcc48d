/* SPDX-License-Identifier: BSD-3-Clause */
/* The request that the program gets for a nonblocking or persistent call that is staged. It stands
 * for Open MPI's own, and completes once the received blocks are in the program's buffer. */
#ifndef MCA_COLL_XHD_STAGED_REQUEST_H
#define MCA_COLL_XHD_STAGED_REQUEST_H

#include "mca/coll/xhd/coll_xhd_staging.h"

typedef struct mca_coll_xhd_staged_request mca_coll_xhd_staged_request_t;

/* Comes before Open MPI's call, which could not be undone, and takes over the staging. A persistent
 * request reads `stream` at each start. Returns NULL after printing the error. */
mca_coll_xhd_staged_request_t *mca_coll_xhd_staged_request_create(mca_coll_xhd_staging_t *staging,
                                                                  mca_coll_xhd_stock_t form,
                                                                  ompi_communicator_t *comm,
                                                                  const xhd_stream_t *stream);

/* Comes after Open MPI's call, which gave `status` and *handle, and puts the request in the
 * handle's place. After a failure it frees the request. `start` is by the report's clock. */
void mca_coll_xhd_staged_request_attach(mca_coll_xhd_staged_request_t *request, int status,
                                        ompi_request_t **handle, uint64_t start);

void mca_coll_xhd_staged_requests_close(void);

#endif
