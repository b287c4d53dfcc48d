/* SPDX-License-Identifier: BSD-3-Clause */
/* Which calls are handed over to the progress thread, and what it may do of them. */
#ifndef XHD_EXECUTOR_BACKGROUND_H
#define XHD_EXECUTOR_BACKGROUND_H

#include "mca/coll/xhd/executor/pipeline.h"

/* A shorter call takes little longer than waking a thread. */
#define XHD_SHORTEST_HANDED_OVER ((size_t)64 << 10)

static inline bool xhd_is_worth_handing_over(const xhd_settings_t *settings,
                                             const xhd_arguments_t *arguments)
{
    return arguments->is_nonblocking && (settings->progress == XHD_PROGRESS_THREAD ||
                                         (settings->progress == XHD_PROGRESS_AUTO &&
                                          arguments->bytes >= XHD_SHORTEST_HANDED_OVER));
}

/* Whether the progress thread may take the next step of the communicator's current call. */
bool xhd_may_advance_in_background(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                                   const xhd_pipeline_t *pipeline);

/* What a round of the progress thread has polled so far. Each poll serves all communicators. */
typedef struct {
    bool open_mpi, xgdr;
} xhd_polls_t;

/* Polls what the current call waits for. Returns whether anything is known to have moved. */
bool xhd_poll_in_background(xhd_comm_t *comm, const xhd_pipeline_t *pipeline, xhd_polls_t *polls);

/* At the end of a call that was handed over: tells the report what has kept the thread from it. */
void xhd_note_thread_level(const xhd_comm_t *comm, const xhd_arguments_t *arguments);

#endif
