/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/timeout.h"

#include <inttypes.h>
#include <stdio.h>

#include "mca/common/xhd/shim.h"

/* A longer gap between two looks was the program's own work, or a stop in a debugger. */
#define LONGEST_GAP 0.1

/* How long a call that has timed out, or has met a fatal error, may take to get its buffers back.
 * A send ends only when its receiver takes it, and that rank may have left the communicator. */
#define GRACE 2.0

static void report(const xhd_timeout_t *timeout, const xhd_comm_t *comm, bool is_start_order)
{
    const xhd_sequence_t *sequence = &comm->sequence;
    char awaited[48] = "work on its own GPU";

    if (sequence->awaited > 0) {
        snprintf(awaited, sizeof awaited, "rank %d",
                 xhd_world_rank_of(sequence->comm, sequence->awaited - 1));
    } else if (is_start_order) {
        snprintf(awaited, sizeof awaited, "the other ranks to start the same request");
    }
    xhd_error(0,
              "%s, call %" PRIu64 " on \"%s\", has waited %.1f s for %s, and %s (coll_xhd_timeout)",
              sequence->name, timeout->calls + 1, xhd_name_of(sequence->comm), timeout->waited,
              awaited, comm->settings->timeout_fails ? "fails" : "goes on waiting");
}

static void act(xhd_timeout_t *timeout, xhd_comm_t *comm, bool is_start_order)
{
    const double limit = (double)comm->settings->timeout_ms / 1000;

    if (timeout->has_expired ||
        (comm->sequence.status != MPI_SUCCESS && xhd_errors_are_fatal(comm->sequence.comm))) {
        if (timeout->waited >= GRACE) {
            xhd_error(0, "%s cannot get its buffer back from a transfer, so the job ends",
                      comm->sequence.name);
            xhd_abort_job();
        }
    } else if (limit > 0 && timeout->waited >= limit * (double)((uint64_t)1 << timeout->reports)) {
        timeout->reports++;
        report(timeout, comm, is_start_order);
        if (comm->settings->timeout_fails) {
            timeout->waited = 0;
            timeout->has_expired = true;
            xhd_fail_quietly(&comm->sequence, MPI_ERR_OTHER);
        }
    }
}

/* The agreement goes round and round while ranks start different requests, which is no headway. */
void xhd_timeout_look(xhd_timeout_t *timeout, xhd_comm_t *comm, xhd_headway_t headway,
                      bool is_start_order)
{
    const double now = PMPI_Wtime(), gap = now - timeout->last_look;

    timeout->last_look = now;
    if (headway != XHD_WAITING && !is_start_order) {
        timeout->calls += headway == XHD_FINISHED;
        timeout->waited = timeout->reports = 0;
    } else {
        timeout->waited += gap < LONGEST_GAP ? gap : LONGEST_GAP;
    }
    if (headway == XHD_WAITING) {
        act(timeout, comm, is_start_order);
    }
    comm->sequence.awaited = 0;
}
