/* SPDX-License-Identifier: BSD-3-Clause */
/* The short path's allreduce across nodes, for a blocking call that has begun. */
#ifndef XHD_EXECUTOR_SHORT_NETWORK_H
#define XHD_EXECUTOR_SHORT_NETWORK_H

#include "mca/coll/xhd/node/mailbox.h"
#include "mca/coll/xhd/request/comm.h"
#include "mca/coll/xhd/request/path.h"

/* Returns when the call is over, or has failed and no transfer is left. */
xhd_path_t xhd_short_allreduce(xhd_comm_t *comm, xhd_mailbox_t *mailbox,
                               const xhd_segment_t *segment);

#endif
