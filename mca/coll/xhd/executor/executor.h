/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An executor runs a communicator's requests, one at a time: in the order in which they were
 * started or, if it is the one for persistent requests, in an order that the ranks agree on.
 *
 * One thread at a time drives an executor. A blocking call that finds it idle does so itself, and
 * takes no lock; otherwise Open MPI's progress does, or the progress thread.
 */
#ifndef XHD_EXECUTOR_EXECUTOR_H
#define XHD_EXECUTOR_EXECUTOR_H

#include "mca/coll/xhd/executor/short_path.h"
#include "mca/coll/xhd/executor/start_order.h"
#include "mca/coll/xhd/executor/timeout.h"

typedef struct xhd_executor {
    atomic_bool busy; /* from a start until no request is left */
    bool careful;     /* calls are watched or checked, which the short path cannot do */
    unsigned calls;
    xhd_comm_t comm;

    /* Under the lock in executor.c. */
    xhd_request_t *first, **end;
    struct xhd_executor *next;

    /* The driving thread's. */
    xhd_start_order_t *order; /* NULL unless it is for persistent requests */
    xhd_request_t *current;
    bool is_short; /* the current request is on the short path */
    xhd_short_call_t short_call;
    xhd_timeout_t timeout;
    xhd_pipeline_t pipeline;
} xhd_executor_t;

/* Local, and takes no resource. */
void xhd_executor_init(xhd_executor_t *executor, xhd_comm_common_t *common,
                       const xhd_settings_t *settings, xhd_start_order_t *order);

/* Local. Only MPI_Finalize may close one that has requests left, which then keep what they hold. */
void xhd_executor_close(xhd_executor_t *executor);

/* Never waits for another rank. Needs the arguments, `done`, and the id of a persistent one. */
void xhd_executor_start(xhd_executor_t *executor, xhd_request_t *request, xhd_stream_t stream);

/* A rank that is the last in every call never waits, but its other traffic must move too. */
static inline bool xhd_executor_owes_progress(xhd_executor_t *executor)
{
    return ++executor->calls % XHD_SPINS_PER_PROGRESS == 0;
}

/* xhd_executor_run() without its shortest way. */
xhd_status_t xhd_executor_run_any(xhd_executor_t *executor, const xhd_arguments_t *arguments,
                                  xhd_stream_t stream, xhd_path_t *path);

/* Starts a request and waits for it. Only a copy of the arguments leaves the caller's registers. */
XHD_INLINE xhd_status_t xhd_executor_run(xhd_executor_t *executor, const xhd_arguments_t *arguments,
                                         xhd_stream_t stream, xhd_path_t *path)
{
    xhd_comm_t *comm = &executor->comm;

    if (comm->size > 1 && !atomic_load_explicit(&executor->busy, memory_order_acquire) &&
        !stream.attached && !executor->careful && xhd_run_in_mailboxes(comm, arguments)) {
        const xhd_status_t status = comm->sequence.status;

        *path = (xhd_path_t){.node = XHD_MAILBOXES};
        if (xhd_executor_owes_progress(executor)) {
            xhd_progress_briefly();
        }
        return status;
    }
    const xhd_arguments_t copy = *arguments;

    return xhd_executor_run_any(executor, &copy, stream, path);
}

/* For opal_progress(): drives every executor that has work and no thread, and completes the
 * requests that the progress thread has finished. */
int xhd_executors_progress(void);

/* For the end of MPI, before the PML closes. A request that is still pending never completes. */
void xhd_executors_stop(void);

#endif
