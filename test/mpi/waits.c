/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Device calls in the situations for which xhd has a wait: a slow peer, a late input, a failure.
 * Every scenario is a sweep (support/sweep.h), and needs the stand-in driver.
 */
#include <unistd.h>

#include "support/gpu.h"
#include "support/job.h"
#include "support/operation.h"
#include "support/sweep.h"
#include "test/fake_cuda/nic.h"
#include "tools/plugin.h"

#define STAND_IN(function) ((__typeof__(function) *)gpu_function(#function))

static MPI_Comm duplicate_returning_errors(MPI_Comm comm)
{
    MPI_Comm duplicate = MPI_COMM_NULL;
    MPI_Comm_dup(comm, &duplicate);
    MPI_Comm_set_errhandler(duplicate, MPI_ERRORS_RETURN);
    return duplicate;
}

static int try_sum(struct trial trial, MPI_Comm comm, uint64_t round)
{
    trial.seed = job_random(trial.seed, 0, round);
    trial.group = NULL;
    const struct reduction sum = trial_float_sum(&trial);
    return tree_try(&sum, trial.call, comm);
}

static void check_sum(const struct trial *trial, MPI_Comm comm, uint64_t round)
{
    REQUIRE(try_sum(*trial, comm, round) == MPI_SUCCESS, "sum %d failed", (int)round);
}

/* A barrier of two ranks that is no collective. */
static void meet(const struct trial *trial)
{
    const int other = 1 - trial->rank;
    MPI_Sendrecv(NULL, 0, MPI_INT, other, 0, NULL, 0, MPI_INT, other, 0, trial->comm,
                 MPI_STATUS_IGNORE);
}

static int slowly(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(send, receive, count, type, op, comm, &request);
    for (int done = 0; !done; MPI_Test(&request, &done, MPI_STATUS_IGNORE)) {
        usleep(3000);
    }
    return MPI_SUCCESS;
}

/* Rank 0 sums with the slow rank 1, and then at once with rank 2, through the same device buffer.
 * Rank 1 must have read that buffer by then. */
static void check_slow_peer(const struct trial *trial)
{
    struct trial slow = *trial;
    MPI_Comm with_slow = MPI_COMM_NULL, with_quick = MPI_COMM_NULL;
    slow.call.allreduce = trial->rank == 1 ? slowly : NULL;
    MPI_Comm_split(trial->comm, trial->rank == 2, 0, &with_slow);
    MPI_Comm_split(trial->comm, trial->rank == 1, 0, &with_quick);
    for (uint64_t round = 0; round < 60; round++) {
        if (round % 10 == 9 ? trial->rank != 2 : trial->rank != 1) {
            check_sum(round % 10 == 9 ? &slow : trial, round % 10 == 9 ? with_slow : with_quick,
                      round);
        }
    }
    MPI_Comm_free(&with_slow);
    MPI_Comm_free(&with_quick);
}

/* Rank 0 scatters to rank 1 and then at once to rank 2, through the same device buffer. The driver
 * must let rank 1 run late. */
static void check_late_receiver(const struct trial *trial)
{
    MPI_Comm comms[2] = {MPI_COMM_NULL, MPI_COMM_NULL};
    MPI_Comm_split(trial->comm, trial->rank == 2, 0, &comms[0]);
    MPI_Comm_split(trial->comm, trial->rank == 1, 0, &comms[1]);
    for (uint64_t round = 0; round < 20; round++) {
        struct operation *scatters[2];
        for (size_t i = 0; i < 2; i++) {
            scatters[i] = operation_new((struct plan){.comm = comms[i],
                                                      .collective = SCATTER,
                                                      .count = trial->count,
                                                      .seed = job_random(trial->seed, i, round),
                                                      .call = trial->call});
        }
        job_barrier(trial->comm);
        operation_start(scatters[0]);
        operation_start(scatters[1]);
        for (size_t i = 0; i < 2; i++) {
            operation_finish(scatters[i]);
            operation_free(scatters[i]);
        }
    }
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

/* Rank 0 reduces for both, and stops with its kernel in the queue until rank 1 has timed out. */
static int stalling(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                    MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int status = MPI_Iallreduce(send, receive, count, type, op, comm, &request);
    for (int done = 0; !done && status == MPI_SUCCESS;) {
        if (STAND_IN(fake_unfinished_steps)() > 0) {
            usleep(1000 * job_number("stall_ms", 0));
            return MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        status = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    return status;
}

/* The stand-in aborts if rank 1 returns and frees its buffers while rank 0 has them mapped. */
static void check_stalled_kernel(const struct trial *trial)
{
    struct trial stalled = *trial;
    MPI_Comm comm = duplicate_returning_errors(trial->comm);
    int status = try_sum(*trial, comm, 0);
    stalled.call.allreduce = trial->rank == 0 ? stalling : NULL;
    for (uint64_t round = 1; status == MPI_SUCCESS; round++) {
        REQUIRE(round < 100, "no call timed out");
        status = try_sum(stalled, comm, round);
    }
    MPI_Comm_free(&comm);
}

/* Each failed call leaves a device buffer that a peer may still use. */
static void check_after_failures(const struct trial *trial)
{
    for (uint64_t round = 0; round < 8; round++) {
        MPI_Comm comm = duplicate_returning_errors(trial->comm);
        check_sum(trial, comm, round);
        meet(trial);
        STAND_IN(fake_fail_once)("cuLaunchKernel", trial->rank == 0);
        REQUIRE(try_sum(*trial, comm, round) != MPI_SUCCESS, "a call succeeded without its kernel");
        MPI_Comm_free(&comm);
    }
}

static int leaving_no_work(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                           MPI_Comm comm)
{
    const int status = MPI_Allreduce(send, receive, count, type, op, comm);
    REQUIRE(STAND_IN(fake_unfinished_steps)() == 0, "a call left work on the GPU");
    return status;
}

/* Fails each use that rank 0 makes of the driver's `function` in turn. A call that succeeds must be
 * right, and none may leave work on the GPU. */
static void check_each_failure(const struct trial *trial)
{
    struct trial watched = *trial;
    watched.call.allreduce = leaving_no_work;
    int missed = 0;
    for (long nth = 1; !missed; nth++) {
        MPI_Comm comm = duplicate_returning_errors(trial->comm);
        check_sum(trial, comm, 0);
        meet(trial);
        STAND_IN(fake_fail_once)(job_option("function", ""), trial->rank == 0 ? nth : 0);
        try_sum(watched, comm, (uint64_t)nth);
        missed = STAND_IN(fake_fail_once)("", 0) > 0;
        MPI_Comm_free(&comm);
        if (trial->rank == 0) {
            MPI_Send(&missed, 1, MPI_INT, 1, 0, trial->comm);
        } else {
            MPI_Recv(&missed, 1, MPI_INT, 0, 0, trial->comm, MPI_STATUS_IGNORE);
        }
    }
}

/* Device buffers follow the segment size, which a communicator may have for itself. */
static void check_segment_sizes(const struct trial *trial)
{
    static const int64_t sizes[] = {4096, 8192, 16384, 32768, 65536, 4096, 32768};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        MPI_Comm comm = duplicate_returning_errors(trial->comm);
        REQUIRE(plugin_find()->configure(comm, &(xhd_setting_t){"segment_size", sizes[i]}, 1),
                "the segment size was refused");
        check_sum(trial, comm, i);
        MPI_Comm_free(&comm);
    }
}

/* Two calls that first copy their input to the host: the maximum of one int, which Open MPI does,
 * and an allgather whose buffers overlap. With failing=1 that copy fails. */
static void check_copied_input(const struct trial *trial)
{
    const bool failing = job_number("failing", 0);
    for (int gathers = 0; gathers < 2; gathers++) {
        MPI_Comm comm = duplicate_returning_errors(trial->comm);
        MPI_Request request = MPI_REQUEST_NULL;
        struct buffer buffer = buffer_new(trial->call.receive, sizeof(int[2]), (int[]){0, 0});
        for (int step = 0; step < 400; step++) {
            CU(cuMemsetD8Async, (uintptr_t)buffer.data, step < 399 ? 0 : 5 + trial->rank, 1, NULL);
        }
        STAND_IN(fake_fail_once)("cuMemcpyAsync", failing && (!gathers || trial->rank == 1));
        int status = gathers ? MPI_Allgather(buffer.data, 1, MPI_INT, buffer.data, 1, MPI_INT, comm)
                             : MPI_Iallreduce(MPI_IN_PLACE, buffer.data, 1, MPI_INT, MPI_MAX, comm,
                                              &request);
        if (status == MPI_SUCCESS) {
            status = MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        REQUIRE((status != MPI_SUCCESS) == failing, "call %d gave status %d", gathers, status);
        STAND_IN(fake_fail_once)("", 0);
        if (!failing) {
            buffer_expect(&buffer, gathers ? (int[]){5, 6} : (int[]){6, 0}, "result");
        }
        buffer_free(&buffer);
        MPI_Comm_free(&comm);
    }
}

int main(int argc, char **argv)
{
    static const struct check checks[] = {
        {"slow_peer", check_slow_peer},           {"stalled_kernel", check_stalled_kernel},
        {"after_failures", check_after_failures}, {"segment_sizes", check_segment_sizes},
        {"copied_input", check_copied_input},     {"each_failure", check_each_failure},
        {"late_receiver", check_late_receiver},
    };
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
