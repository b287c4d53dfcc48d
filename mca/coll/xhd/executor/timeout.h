/* SPDX-License-Identifier: BSD-3-Clause */
/* coll_xhd_timeout: says what a call that makes no headway is waiting for, and may end it. Also
 * ends the job if a call cannot return its fatal error. */
#ifndef XHD_EXECUTOR_TIMEOUT_H
#define XHD_EXECUTOR_TIMEOUT_H

#include "mca/coll/xhd/executor/pipeline.h"

/* All zeroes at first. Times are in seconds. */
typedef struct {
    uint64_t calls; /* that have finished */
    double last_look, waited;
    int reports; /* of this wait */
    bool has_expired;
} xhd_timeout_t;

/* Follows each step of a request, or of the agreement on which one to start. It may fail the
 * sequence, or end the job. */
void xhd_timeout_look(xhd_timeout_t *timeout, xhd_comm_t *comm, xhd_headway_t headway,
                      bool is_start_order);

#endif
