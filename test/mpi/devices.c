/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Float sums amid what a CUDA program does around them: contexts, resets, streams, threads and
 * driver errors. Every scenario is a sweep (support/sweep.h).
 *
 *   cuda_first=1  as the first word, starts CUDA before MPI
 *   rounds=N      the calls that churn, threads and until_failure make (default 100)
 *   resetting=R   the one rank that resets its GPU (default: all)
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/gpu.h"
#include "support/job.h"
#include "support/sweep.h"

typedef int allreduce_t(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);

static void check_through(const struct trial *trial, allreduce_t *allreduce)
{
    struct trial changed = *trial;
    changed.call.allreduce = allreduce;
    trial_check_float_sum(&changed);
}

static int keeping_context(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                           MPI_Comm comm)
{
    void *before = gpu_current_context();
    int status = MPI_Allreduce(send, receive, count, type, op, comm);
    REQUIRE(gpu_current_context() == before, "the call changed the current context");
    return status;
}

static void check_sum(const struct trial *trial)
{
    check_through(trial, keeping_context);
}

static void check_with_idle_driver(const struct trial *trial)
{
    gpu_function("cuInit");
    trial_check_float_sum(trial);
}

struct arguments {
    const void *send;
    void *receive;
    int count;
    MPI_Comm comm;
};

static void *call_without_context(void *pointer)
{
    const struct arguments *call = pointer;
    job_describe("a call of count %d from a new thread", call->count);
    REQUIRE(!gpu_current_context(), "a new thread has a context");
    keeping_context(call->send, call->receive, call->count, MPI_FLOAT, MPI_SUM, call->comm);
    return NULL;
}

static int on_new_thread(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                         MPI_Comm comm)
{
    REQUIRE(type == MPI_FLOAT && op == MPI_SUM, "this is for float sums");
    pthread_t thread;
    struct arguments call = {send, receive, count, comm};
    REQUIRE(pthread_create(&thread, NULL, call_without_context, &call) == 0, "no thread");
    return pthread_join(thread, NULL);
}

static void check_no_context(const struct trial *trial)
{
    check_through(trial, on_new_thread);
}

/* A second context on GPU 0: first only current, then owning the buffers, then destroyed. */
static void check_context_switch(const struct trial *trial)
{
    /* cuda.h binds cuCtxCreate to a version that older drivers lack. */
    typedef CUresult create_t(CUcontext *, unsigned, CUdevice);
    CUcontext primary = gpu_context(0);
    CUcontext own = NULL;
    CU(cuCtxSetCurrent, primary);
    gpu_require(((create_t *)gpu_function("cuCtxCreate_v2"))(&own, 0, 0), "cuCtxCreate");

    struct trial next = *trial;
    check_sum(&next);
    gpu_replace_context(0, own);
    next.seed = job_random(trial->seed, 0, 1);
    check_sum(&next);
    gpu_replace_context(0, primary);
    job_barrier(trial->comm);
    CU(cuCtxDestroy, own);
    REQUIRE(gpu_current_context() == primary, "the calls changed the stack of contexts");
    next.seed = job_random(trial->seed, 0, 2);
    check_sum(&next);
}

static void check_then_reset(const struct trial *trial)
{
    check_sum(trial);
    if (job_number("resetting", trial->rank) == trial->rank) {
        gpu_reset(trial->call.receive.gpu);
    }
}

/* As after cudaSetDevice(1) and cudaDeviceReset(), which leave a dead context current. */
static int in_dead_context(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                           MPI_Comm comm)
{
    CUdevice other = 0;
    CU(cuDeviceGet, &other, 1);
    CU(cuCtxSetCurrent, gpu_context(1));
    CU(cuDevicePrimaryCtxReset, other);
    gpu_replace_context(1, NULL);
    int status = keeping_context(send, receive, count, type, op, comm);
    CU(cuCtxSetCurrent, gpu_context(0));
    return status;
}

static void check_dead_context(const struct trial *trial)
{
    check_through(trial, in_dead_context);
}

/* Wipes the input, and leaves it to the default stream to put it back after some slow work. */
static int after_default_stream(const void *send, void *receive, int count, MPI_Datatype type,
                                MPI_Op op, MPI_Comm comm)
{
    /* A real GPU must still be busy when xhd starts. The stand-in runs everything late anyway. */
    size_t ballast = getenv("FAKE_CUDA") ? 4096 : (size_t)512 << 20;
    size_t bytes = (size_t)count * sizeof(float);
    CUdeviceptr input = (uintptr_t)(send == MPI_IN_PLACE ? receive : send);
    CUdeviceptr saved = 0;
    CU(cuMemAlloc, &saved, bytes + ballast);
    CU(cuMemcpyDtoDAsync, saved, input, bytes, NULL);
    CU(cuMemsetD8Async, input, 0, bytes, NULL);
    CU(cuStreamSynchronize, NULL);
    job_barrier(comm);
    for (int i = 0; i < 32; i++) {
        CU(cuMemsetD8Async, saved + bytes, 0, ballast, NULL);
    }
    CU(cuMemcpyDtoDAsync, input, saved, bytes, NULL);
    int status = MPI_Allreduce(send, receive, count, type, op, comm);
    CU(cuMemFree, saved);
    return status;
}

static void check_default_stream(const struct trial *trial)
{
    check_through(trial, after_default_stream);
}

/* Fresh buffers of another size and offset each time, up to the trial's count. */
static void churn(struct trial trial, long rounds)
{
    const uint64_t seed = trial.seed;
    const size_t longest = trial.count;
    for (uint64_t round = 0; round < (uint64_t)rounds; round++) {
        uint64_t mine = job_random(seed, (uint64_t)trial.rank + 1, round);
        trial.seed = job_random(seed, 0, round);
        trial.count = 1 + trial.seed % (round % 3 ? longest : 50);
        trial.call.send.offset = sizeof(float) * (1 + 2 * (mine % 8));
        trial.call.receive.offset = sizeof(float) * (1 + 2 * (mine / 8 % 8));
        job_describe("count %zu in round %d of %s", trial.count, (int)round, trial.description);
        check_sum(&trial);
    }
}

static void check_churn(const struct trial *trial)
{
    churn(*trial, job_number("rounds", 100));
}

static void *churn_on_thread(void *trial)
{
    check_churn(trial);
    return NULL;
}

static void check_threads(const struct trial *trial)
{
    enum {
        THREADS = 6
    }; /* xhd has at most four device buffers */
    pthread_t threads[THREADS];
    struct trial trials[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        trials[i] = *trial;
        trials[i].seed = job_random(trial->seed, 0, i);
        MPI_Comm_dup(trial->comm, &trials[i].comm);
    }
    for (size_t started = 0; started < THREADS; started++) {
        /* In another order on each rank, so that ranks serve different communicators first. */
        size_t i = (started + 3 * (size_t)trial->rank) % THREADS;
        REQUIRE(pthread_create(&threads[i], NULL, churn_on_thread, &trials[i]) == 0, "no thread");
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    for (size_t i = 0; i < THREADS; i++) {
        MPI_Comm_free(&trials[i].comm);
    }
}

enum {
    ARRAY_LENGTH = 1024
};
static MPI_Aint array_addresses[2];

static void add_arrays(void *in, void *inout, int *count, MPI_Datatype *type)
{
    REQUIRE(*count == 1 && *type != MPI_INT, "wrong arguments of the user op");
    for (int array = 0; array < 2; array++) {
        const int *from = (const int *)((uintptr_t)in + array_addresses[array]);
        int *to = (int *)((uintptr_t)inout + array_addresses[array]);
        for (int i = 0; i < ARRAY_LENGTH; i++) {
            to[i] += from[i];
        }
    }
}

/* One element made of two equally long allocations, which looks like a strided one, or like a
 * contiguous one if they touch. */
static void check_two_allocations(const struct trial *trial)
{
    int values[ARRAY_LENGTH];
    CUdeviceptr arrays[2] = {0};
    CU(cuCtxSetCurrent, gpu_context(0));
    for (int array = 0; array < 2; array++) {
        for (int i = 0; i < ARRAY_LENGTH; i++) {
            values[i] = (trial->rank + 1) * (array * ARRAY_LENGTH + i);
        }
        CU(cuMemAlloc, &arrays[array], sizeof values);
        CU(cuMemcpyHtoD, arrays[array], values, sizeof values);
        array_addresses[array] = (MPI_Aint)arrays[array];
    }
    printf("arrays: touching=%d\n", arrays[1] == arrays[0] + sizeof values);
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Op op = MPI_OP_NULL;
    MPI_Type_create_hindexed_block(2, ARRAY_LENGTH, array_addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(add_arrays, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, MPI_BOTTOM, 1, type, op, trial->comm);
    for (int array = 0; array < 2; array++) {
        CU(cuMemcpyDtoH, values, arrays[array], sizeof values);
        for (int i = 0; i < ARRAY_LENGTH; i++) {
            REQUIRE(values[i] == trial->ranks * (trial->ranks + 1) / 2 * (array * ARRAY_LENGTH + i),
                    "wrong result at %d of array %d", i, array);
        }
        CU(cuMemFree, arrays[array]);
    }
    MPI_Op_free(&op);
    MPI_Type_free(&type);
}

static int handler_calls;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    REQUIRE(*comm != MPI_COMM_WORLD && *code != MPI_SUCCESS, "a wrong call of the error handler");
    handler_calls++;
}

/* Sums on a duplicate, for a driver that starts failing. A call that succeeds must be right. Prints
 * which calls failed; then the original communicator must still work on host buffers. */
static void check_until_failure(const struct trial *trial)
{
    struct trial doomed = *trial;
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Comm_dup(trial->comm, &doomed.comm);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(doomed.comm, handler);
    MPI_Errhandler_free(&handler);

    long rounds = job_number("rounds", 100);
    long first_failure = -1;
    long failures = 0;
    for (long round = 0; round < rounds; round++) {
        struct reduction sum = trial_float_sum(&doomed);
        sum.seed = job_random(trial->seed, 0, (uint64_t)round);
        if (tree_try(&sum, doomed.call, doomed.comm) != MPI_SUCCESS && failures++ == 0) {
            first_failure = round;
        }
    }
    printf("outcome: rank=%d first_failure=%ld failures=%ld handler_calls=%d\n", trial->rank,
           first_failure, failures, handler_calls);
    MPI_Comm_free(&doomed.comm);

    struct trial on_host = *trial;
    on_host.call = (struct call){0};
    trial_check_float_sum(&on_host);
}

int main(int argc, char **argv)
{
    static const struct check checks[] = {
        {"sum", check_sum},
        {"idle_driver", check_with_idle_driver},
        {"no_context", check_no_context},
        {"context_switch", check_context_switch},
        {"reset", check_then_reset},
        {"dead_context", check_dead_context},
        {"default_stream", check_default_stream},
        {"two_allocations", check_two_allocations},
        {"churn", check_churn},
        {"threads", check_threads},
        {"until_failure", check_until_failure},
    };
    if (argc > 1 && strcmp(argv[1], "cuda_first=1") == 0) {
        CU(cuCtxSetCurrent, gpu_context(0));
    }
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
