/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What only calls with a request can get wrong: waiting at the start, mixing up calls in flight,
 * and losing their arguments. Every scenario is a sweep (support/sweep.h) that also takes the
 * options of support/plan.h, and:
 *
 *   overtaking=1   new communicators have the hint mpi_assert_allow_overtaking
 *   rounds=N       the calls of each kind that until_failure makes (default 20)
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/job.h"
#include "support/operation.h"

static MPI_Comm duplicate(MPI_Comm comm)
{
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    if (job_number("overtaking", 0)) {
        MPI_Info_set(info, "mpi_assert_allow_overtaking", "true");
    }
    MPI_Comm_dup_with_info(comm, info, &copy);
    MPI_Info_free(&info);
    return copy;
}

static struct operation *new_on(MPI_Comm comm, const struct trial *trial, size_t turn)
{
    struct plan plan = plan_with_request(trial, turn);
    plan.comm = comm;
    return operation_new(plan);
}

static void finish_and_free(struct operation *operation)
{
    operation_finish(operation);
    operation_free(operation);
}

static void finish_in_own_order(struct operation **operations, size_t count, uint64_t seed)
{
    size_t *order = job_shuffled(count, seed);
    for (size_t i = 0; i < count; i++) {
        finish_and_free(operations[order[i]]);
    }
    free(order);
}

/* Each rank starts only when its neighbour's start has returned. */
static void start_in_a_chain(const struct trial *trial, struct operation *operation, int step)
{
    int before = trial->rank - step;
    int after = trial->rank + step;
    if (before >= 0 && before < trial->ranks) {
        MPI_Recv(NULL, 0, MPI_BYTE, before, 0, trial->comm, MPI_STATUS_IGNORE);
    }
    operation_start(operation);
    if (after >= 0 && after < trial->ranks) {
        MPI_Send(NULL, 0, MPI_BYTE, after, 0, trial->comm);
    }
}

/* As a communicator's first call, and as its first after a short one. */
static void check_late_peers(const struct trial *trial)
{
    for (size_t turn = 0; turn < 2 * plan_choices(); turn++) {
        MPI_Comm comm = duplicate(trial->comm);
        if (turn >= plan_choices()) {
            struct plan plan = plan_with_request(trial, turn + 1);
            plan.comm = comm;
            plan.count = 1;
            operation_run(plan);
        }
        struct operation *operation = new_on(comm, trial, turn);
        start_in_a_chain(trial, operation, job_random(trial->seed, 1, turn) % 2 ? 1 : -1);
        finish_and_free(operation);
        MPI_Comm_free(&comm);
    }
}

/* A duplicate in which each rank has two neighbours. */
static MPI_Comm ring_of(const struct trial *trial)
{
    MPI_Comm ring = MPI_COMM_NULL;
    MPI_Cart_create(trial->comm, 1, &trial->ranks, &(int){true}, false, &ring);
    MPI_Comm copy = duplicate(ring);
    MPI_Comm_free(&ring);
    return copy;
}

/* Collectives that xhd leaves to Open MPI. */
static void check_stock_calls(const struct trial *trial, MPI_Comm ring, int salt)
{
    const int own = salt + trial->rank;
    int found[2][2] = {{0}};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ineighbor_allgather(&own, 1, MPI_INT, found[0], 1, MPI_INT, ring, &request);
    MPI_Neighbor_allgather(&own, 1, MPI_INT, found[1], 1, MPI_INT, ring);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < LENGTH(found); i++) {
        REQUIRE(found[i][0] == salt + (trial->rank + trial->ranks - 1) % trial->ranks &&
                    found[i][1] == salt + (trial->rank + 1) % trial->ranks,
                "the neighbours sent %d and %d", found[i][0], found[i][1]);
    }
}

/* Calls of all lengths up to the trial's, blocking ones among them, on so many communicators. The
 * first is a ring. */
static void keep_many_in_flight(const struct trial *trial, MPI_Comm *comms, size_t comm_count)
{
    struct operation *operations[65];
    for (size_t i = 0; i < LENGTH(operations); i++) {
        uint64_t bits = job_random(trial->seed, 1, i);
        struct plan plan = bits % 4 ? plan_with_request(trial, i) : plan_of(trial, i);
        plan.comm = comms[(bits >> 8) % comm_count];
        plan.count = 1 + (trial->count >> (bits >> 16) % 12);
        operations[i] = operation_new(plan);
        operation_start(operations[i]);
        if (i % 24 == 23) {
            check_stock_calls(trial, comms[0], (int)i);
        }
    }
    finish_in_own_order(operations, LENGTH(operations), trial->seed);
}

static void check_in_flight(const struct trial *trial)
{
    MPI_Comm comms[] = {ring_of(trial), duplicate(trial->comm), trial->comm};
    keep_many_in_flight(trial, comms, 1);
    keep_many_in_flight(trial, comms, LENGTH(comms));
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

/* Calls on different communicators need not start in the same order. */
static void check_crossed_communicators(const struct trial *trial)
{
    MPI_Comm comms[7];
    struct operation *operations[LENGTH(comms)];
    for (size_t i = 0; i < LENGTH(comms); i++) {
        comms[i] = duplicate(trial->comm);
    }
    for (size_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < LENGTH(comms); i++) {
            operations[i] = new_on(comms[i], trial, round * LENGTH(comms) + i);
        }
        /* The others finish the last call before they start any that rank 0 has begun earlier. */
        for (size_t i = 0; trial->rank == 0 && i < LENGTH(comms); i++) {
            operation_start(operations[i]);
        }
        for (size_t i = LENGTH(comms); i-- > 0;) {
            if (trial->rank > 0) {
                operation_start(operations[i]);
            }
            finish_and_free(operations[i]);
        }
    }
    for (size_t i = 0; i < LENGTH(comms); i++) {
        MPI_Comm_free(&comms[i]);
    }
}

/* MPI_Comm_idup reduces one int by MPI_MAX and MPI_MIN, at moments that differ between ranks. */
static void check_idup(const struct trial *trial)
{
    for (size_t round = 0; round < 6; round++) {
        MPI_Comm copy = MPI_COMM_NULL;
        MPI_Request request = MPI_REQUEST_NULL;
        struct operation *operations[9];
        int done = 0;
        MPI_Comm_idup(trial->comm, &copy, &request);
        for (size_t i = 0; i < LENGTH(operations); i++) {
            struct plan plan = plan_with_request(trial, round * LENGTH(operations) + i);
            if (i % 3 != 2) {
                plan.collective = ALLREDUCE;
                plan.form = NONBLOCKING;
                plan.arithmetic = i % 3 ? INT_MINIMUM : INT_MAXIMUM;
                plan.count = 1;
            }
            operations[i] = operation_new(plan);
            job_dawdle(plan.seed, 300);
            for (size_t n = job_random(plan.seed, (uint64_t)trial->rank, 0) % 20; n > 0; n--) {
                MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            }
            operation_start(operations[i]);
        }
        if ((round + (size_t)trial->rank) % 2) {
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        finish_in_own_order(operations, LENGTH(operations), trial->seed + round);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        struct operation *on_copy = new_on(copy, trial, 100 + round);
        operation_start(on_copy);
        finish_and_free(on_copy);
        MPI_Comm_free(&copy);
    }
}

static void check_test_alone(const struct trial *trial)
{
    MPI_Comm comm = duplicate(trial->comm);
    for (size_t turn = 0; turn < plan_choices(); turn++) {
        struct operation *operation = new_on(comm, trial, turn);
        operation_start(operation);
        for (int done = 0; !done;) {
            MPI_Test(operation_request(operation), &done, MPI_STATUS_IGNORE);
        }
        finish_and_free(operation);
    }
    MPI_Comm_free(&comm);
}

/* One rank sits in MPI_Recv until all the others have finished the call. */
static void check_blocked_in_recv(const struct trial *trial)
{
    MPI_Comm comm = duplicate(trial->comm);
    for (size_t turn = 0; turn < plan_choices(); turn++) {
        int blocked = (int)(job_random(trial->seed, 1, turn) % (uint64_t)trial->ranks);
        struct operation *operation = new_on(comm, trial, turn);
        operation_start(operation);
        for (int i = 1; trial->rank == blocked && i < trial->ranks; i++) {
            MPI_Status status;
            MPI_Recv(NULL, 0, MPI_BYTE, (blocked + i) % trial->ranks, MPI_ANY_TAG, comm, &status);
            REQUIRE(status.MPI_TAG == (int)turn, "received the tag %d", status.MPI_TAG);
        }
        finish_and_free(operation);
        if (trial->rank != blocked) {
            MPI_Send(NULL, 0, MPI_BYTE, blocked, (int)turn, comm);
        }
    }
    MPI_Comm_free(&comm);
}

/* The lower ranks let go of everything before the higher ones have so much as started. */
static void free_in_flight(const struct trial *trial, bool communicator_too)
{
    MPI_Comm comm = duplicate(trial->comm);
    struct operation *operations[COLLECTIVE_COUNT * FORM_COUNT];
    for (size_t i = 0; i < LENGTH(operations); i++) {
        operations[i] = new_on(comm, trial, i);
    }
    if (trial->rank > 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, trial->rank - 1, 0, trial->comm, MPI_STATUS_IGNORE);
    }
    for (size_t i = 0; i < LENGTH(operations); i++) {
        operation_start(operations[i]);
        operation_drop_arguments(operations[i]);
    }
    if (communicator_too) {
        MPI_Comm_free(&comm);
    }
    if (trial->rank + 1 < trial->ranks) {
        MPI_Send(NULL, 0, MPI_BYTE, trial->rank + 1, 0, trial->comm);
    }
    finish_in_own_order(operations, LENGTH(operations), trial->seed);
    if (!communicator_too) {
        MPI_Comm_free(&comm);
    }
}

static void check_freed_arguments(const struct trial *trial)
{
    free_in_flight(trial, false);
}

static void check_freed_communicator(const struct trial *trial)
{
    free_in_flight(trial, true);
}

static void *run_thread(void *pointer)
{
    struct trial *trial = pointer;
    keep_many_in_flight(trial, &trial->comm, 1);
    return NULL;
}

static void check_threads(const struct trial *trial)
{
    pthread_t threads[3];
    struct trial trials[LENGTH(threads)];
    for (size_t i = 0; i < LENGTH(threads); i++) {
        trials[i] = *trial;
        trials[i].comm = ring_of(trial);
        trials[i].seed = job_random(trial->seed, 2, i);
    }
    for (size_t i = 0; i < LENGTH(threads); i++) {
        REQUIRE(pthread_create(&threads[i], NULL, run_thread, &trials[i]) == 0, "no thread");
    }
    for (size_t i = 0; i < LENGTH(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    for (size_t i = 0; i < LENGTH(threads); i++) {
        MPI_Comm_free(&trials[i].comm);
    }
}

static MPI_Comm handled_on;
static int handler_calls;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    REQUIRE(*code != MPI_SUCCESS, "the error handler was called without an error");
    handled_on = *comm;
    handler_calls++;
}

/* Whether the call failed. One that does not must be right. */
static bool fails_at_wait(struct plan plan)
{
    struct operation *operation = operation_new(plan);
    handler_calls = 0;
    operation_start(operation);
    bool failed = MPI_Wait(operation_request(operation), MPI_STATUS_IGNORE) != MPI_SUCCESS;
    REQUIRE(handler_calls == failed, "the error handler ran %d times", handler_calls);
    REQUIRE(!failed || handled_on == plan.comm, "another communicator's error handler ran");
    if (!failed) {
        operation_finish(operation);
    }
    operation_free(operation);
    return failed;
}

/* For a job whose rank 0 loses its GPU on the way. Each kind of call has its own communicator, and
 * every result needs that rank. Prints the rounds in which each kind failed first and last. */
static void check_until_failure(const struct trial *trial)
{
    struct {
        MPI_Comm comm;
        long first, last;
    } kinds[COLLECTIVE_COUNT * FORM_COUNT];
    size_t count = plan_choices();
    REQUIRE(count <= LENGTH(kinds), "too many calls");
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(trial->comm, handler);
    MPI_Errhandler_free(&handler);
    for (size_t i = 0; i < count; i++) {
        kinds[i].comm = duplicate(trial->comm);
        kinds[i].first = kinds[i].last = -1;
    }
    for (size_t turn = 0; turn < count * (size_t)job_number("rounds", 20); turn++) {
        size_t i = turn % count;
        struct plan plan = plan_with_request(trial, turn);
        plan.comm = kinds[i].comm;
        const bool from_root = plan.collective == BCAST || plan.collective == SCATTER;
        plan.root = from_root ? 0 : trial->ranks - 1;
        if (fails_at_wait(plan)) {
            kinds[i].last = (long)(turn / count);
            kinds[i].first = kinds[i].first < 0 ? kinds[i].last : kinds[i].first;
        }
    }
    for (size_t i = 0; i < count; i++) {
        struct plan plan = plan_with_request(trial, i);
        printf("failed %s: rank=%d first=%ld last=%ld\n", plan_name(plan.collective, plan.form),
               trial->rank, kinds[i].first, kinds[i].last);
        MPI_Comm_free(&kinds[i].comm);
    }
}

int main(int argc, char **argv)
{
    static const struct check checks[] = {
        {"late_peers", check_late_peers},
        {"in_flight", check_in_flight},
        {"crossed_communicators", check_crossed_communicators},
        {"idup", check_idup},
        {"test_alone", check_test_alone},
        {"blocked_in_recv", check_blocked_in_recv},
        {"freed_arguments", check_freed_arguments},
        {"freed_communicator", check_freed_communicator},
        {"threads", check_threads},
        {"until_failure", check_until_failure},
    };
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
