/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Host copies of the device buffers of a call that goes to Open MPI. A copy has the layout of the
 * program's buffer, so only the buffer's address changes in the call, and no other rank can tell.
 */
#ifndef MCA_COLL_XHD_STAGING_H
#define MCA_COLL_XHD_STAGING_H

#include "mca/coll/xhd/coll_xhd_call.h"
#include "mca/coll/xhd/view/fences.h"

typedef struct mca_coll_xhd_staging mca_coll_xhd_staging_t;

/* Each function that returns an MPI error class has printed the cause. */

/* Points the call at room in host memory for each buffer that has a block on a GPU. If neither has,
 * it leaves *staging alone. The staging needs none of the call's arrays and holds its types. */
int mca_coll_xhd_staging_create(mca_coll_xhd_call_t *call, mca_coll_xhd_staging_t **staging);

/* Waits for the program's earlier work on GPUs, and fills the copies. */
int mca_coll_xhd_staging_load(mca_coll_xhd_staging_t *staging, xhd_stream_t stream);

/* Writes the received blocks to the program's buffer. It does not enter Open MPI's progress. */
int mca_coll_xhd_staging_store(mca_coll_xhd_staging_t *staging);

void mca_coll_xhd_staging_free(mca_coll_xhd_staging_t *staging);

/* Waits for the fences of a call on these views, and keeps Open MPI's progress going meanwhile. */
bool mca_coll_xhd_await_streams(const xhd_view_t *send, const xhd_view_t *receive,
                                xhd_stream_t stream, xhd_reason_t *why_not);

#endif
