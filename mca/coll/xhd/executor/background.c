/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Shared memory, CUDA and xgdr's queues are xhd's own, so the progress thread drives them at any
 * thread level. It enters Open MPI and the program's ops only under MPI_THREAD_MULTIPLE. It never
 * ends a call that has failed, so errors take the same course with it as without it.
 */
#include "mca/coll/xhd/executor/background.h"

#include "mca/coll/xhd/channel/xgdr.h"

static bool has_user_op(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    xhd_reducer_t reducer;

    xhd_reducer_for(&reducer, comm->settings->kernels, arguments);
    return arguments->op != NULL && reducer.host_kernel == NULL;
}

bool xhd_may_advance_in_background(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                                   const xhd_pipeline_t *pipeline)
{
    if (comm->sequence.status != MPI_SUCCESS || opal_using_threads()) {
        return comm->sequence.status == MPI_SUCCESS;
    }
    const bool may_set_up = !comm->is_warm || xhd_comm_lacks_rings(comm, arguments) ||
                            xhd_pipeline_is_setting_up(pipeline);

    return !may_set_up && !xhd_comm_needs_pml(comm) && comm->pml.super.first == NULL &&
           !has_user_op(comm, arguments);
}

/* A channel that is on trial is not the communicator's yet, so opal_progress() must drive it. */
bool xhd_poll_in_background(xhd_comm_t *comm, const xhd_pipeline_t *pipeline, xhd_polls_t *polls)
{
    if (!polls->open_mpi && opal_using_threads() &&
        (comm->pml.super.first != NULL || xhd_pipeline_is_setting_up(pipeline))) {
        polls->open_mpi = true;
        opal_progress();
    }
    if (polls->xgdr || comm->channel == &comm->pml.super) {
        return false;
    }
    polls->xgdr = true;
    return xhd_xgdr_progress(comm->channel);
}

void xhd_note_thread_level(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    if (opal_using_threads() || comm->sequence.status != MPI_SUCCESS) {
        return;
    }
    const bool needs_pml = comm->is_warm && xhd_comm_needs_pml(comm);

    if (needs_pml || has_user_op(comm, arguments)) {
        xhd_note("the progress thread is not used %s below MPI_THREAD_MULTIPLE: ask "
                 "MPI_Init_thread for that, or run with -x OMPI_MPI_THREAD_LEVEL=3",
                 needs_pml ? "over the PML" : "with a user op");
    }
}
