/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Sums while a stream is being captured into a graph. Every scenario is a sweep (support/sweep.h).
 *
 *   capturing=R  the one rank that captures (default: all)
 */
#include <mpi.h>

#include <stdio.h>
#include <xhd.h>

#include "support/gpu.h"
#include "support/job.h"
#include "support/sweep.h"

static CUstream captured;

/* Ending the capture fails if the call has invalidated it. */
static int amid_capture(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                        MPI_Comm comm)
{
    if (job_number("capturing", job_rank) != job_rank) {
        return MPI_Allreduce(send, receive, count, type, op, comm);
    }
    CUgraph graph = NULL;
    CU(cuStreamBeginCapture, captured, CU_STREAM_CAPTURE_MODE_GLOBAL);
    const int status = MPI_Allreduce(send, receive, count, type, op, comm);
    CU(cuStreamEndCapture, captured, &graph);
    CU(cuGraphDestroy, graph);
    return status;
}

/* A call that succeeds must be right, and the original communicator must work afterwards. */
static void try_sum(const struct trial *trial, unsigned flags, bool attached)
{
    struct trial duplicate = *trial;
    CU(cuCtxSetCurrent, gpu_context(0));
    CU(cuStreamCreate, &captured, flags);
    MPI_Comm_dup(trial->comm, &duplicate.comm);
    MPI_Comm_set_errhandler(duplicate.comm, MPI_ERRORS_RETURN);
    REQUIRE(!attached || xhd_comm_attach_stream(duplicate.comm, captured) == MPI_SUCCESS,
            "the stream was refused");
    trial_check_float_sum(&duplicate);
    job_barrier(trial->comm);

    struct reduction sum = trial_float_sum(trial);
    sum.seed = job_random(trial->seed, 0, 1);
    duplicate.call.allreduce = amid_capture;
    printf("outcome: failed=%d\n", tree_try(&sum, duplicate.call, duplicate.comm) != MPI_SUCCESS);
    MPI_Comm_free(&duplicate.comm);
    CU(cuStreamDestroy, captured);
    trial_check_float_sum(trial);
}

static void check_attached(const struct trial *trial)
{
    try_sum(trial, CU_STREAM_NON_BLOCKING, true);
}

static void check_blocking(const struct trial *trial)
{
    try_sum(trial, CU_STREAM_DEFAULT, false);
}

static void check_unrelated(const struct trial *trial)
{
    try_sum(trial, CU_STREAM_NON_BLOCKING, false);
}

int main(int argc, char **argv)
{
    static const struct check checks[] = {
        {"attached", check_attached},
        {"blocking", check_blocking},
        {"unrelated", check_unrelated},
    };
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
