/* SPDX-License-Identifier: BSD-3-Clause */
/* The short path across nodes. It runs a blocking call that has begun, and returns when the call is
 * over, or has failed and no transfer is left. The path that it returns lacks the transport. */
#ifndef XHD_EXECUTOR_SHORT_NETWORK_H
#define XHD_EXECUTOR_SHORT_NETWORK_H

#include "mca/coll/xhd/node/mailbox.h"
#include "mca/coll/xhd/request/comm.h"
#include "mca/coll/xhd/request/path.h"

xhd_path_t xhd_short_allreduce(xhd_comm_t *comm, xhd_mailbox_t *mailbox,
                               const xhd_segment_t *segment);

/* Among ranks that each have a node. */
xhd_path_t xhd_short_allgather(xhd_comm_t *comm, const xhd_segment_t *segment);

/* For an alltoall, gather or scatter among a few ranks that each have a node. */
bool xhd_fits_short_exchange(const xhd_comm_t *comm, const xhd_arguments_t *arguments);
xhd_path_t xhd_short_exchange(xhd_comm_t *comm, const xhd_arguments_t *arguments);

#endif
