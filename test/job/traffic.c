/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Allreduce among a program's other communication: point-to-point messages that need progress,
 * wildcard receives, stock collectives, communicators in the making, and other threads.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sums.h"

static void plain(void)
{
    check_short_and_long(MPI_COMM_WORLD, 1);
}

/* Rank 1 cannot join the allreduce until rank 0, inside it, has taken in the whole message. */
static void receive_during(size_t count)
{
    enum {
        WORDS = 1 << 20
    };
    uint64_t *message = job_alloc(WORDS * sizeof *message);
    MPI_Request request = MPI_REQUEST_NULL;
    if (job_rank == 0) {
        MPI_Irecv(message, WORDS, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD, &request);
        check_sum(MPI_COMM_WORLD, count, 2);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (size_t i = 0; i < WORDS; i++) {
            REQUIRE(message[i] == i * count, "word %zu of the message is wrong", i);
        }
    } else {
        if (job_rank == 1) {
            for (size_t i = 0; i < WORDS; i++) {
                message[i] = i * count;
            }
            MPI_Ssend(message, WORDS, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD);
        }
        check_sum(MPI_COMM_WORLD, count, 2);
    }
    free(message);
}

/* The first call also sets the communicator up, and so waits in other places than the second. */
static void ssend(void)
{
    receive_during(1);
    receive_during(2);
    receive_during(70001);
}

/* Rank 0 is the last in every call and so never waits, yet the send needs its answer. */
static void straggle(bool blocking)
{
    enum {
        SEND_ROUND = 3,
        ROUNDS = 400
    };
    MPI_Request request = MPI_REQUEST_NULL;
    int sent = 0;
    if (job_rank == 0) {
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    }
    for (int round = 0; !sent; round++) {
        REQUIRE(round < ROUNDS, "the send has not finished");
        if (job_rank == 0) {
            usleep(2000);
        } else if (job_rank == 1 && round == SEND_ROUND) {
            MPI_Issend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        } else if (job_rank == 1 && round > SEND_ROUND) {
            MPI_Test(&request, &sent, MPI_STATUS_IGNORE);
        }
        MPI_Request call = MPI_REQUEST_NULL;
        if (blocking) {
            MPI_Allreduce(MPI_IN_PLACE, &sent, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        } else {
            MPI_Iallreduce(MPI_IN_PLACE, &sent, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &call);
            MPI_Wait(&call, MPI_STATUS_IGNORE);
        }
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void straggler(void)
{
    straggle(true);
    straggle(false);
}

static void wildcard(void)
{
    enum {
        TAG = 7
    };
    int previous = (job_rank + job_size - 1) % job_size;
    int received = -1;
    int matched = 0;
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    check_short_and_long(MPI_COMM_WORLD, 3);
    MPI_Request_get_status(request, &matched, MPI_STATUS_IGNORE);
    REQUIRE(!matched, "a wildcard receive took a message of the allreduce");
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(&job_rank, 1, MPI_INT, (job_rank + 1) % job_size, TAG, MPI_COMM_WORLD);
    check_short_and_long(MPI_COMM_WORLD, 4);
    MPI_Wait(&request, &status);
    REQUIRE(received == previous && status.MPI_TAG == TAG, "received %d with tag %d", received,
            status.MPI_TAG);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &matched, MPI_STATUS_IGNORE);
    REQUIRE(!matched, "the allreduce left a message behind");
}

/* Agreeing on the new communicator's id takes several iallreduces on the parent, which the progress
 * loop starts whenever it sees fit: on one rank before the allreduce, on another within it. */
static void idup(void)
{
    MPI_Comm parent = MPI_COMM_WORLD;
    for (int round = 0; round < 10; round++) {
        MPI_Comm child;
        MPI_Request request;
        int done = 0;
        MPI_Comm_idup(parent, &child, &request);
        for (int poll = 0; poll < job_rank * round; poll++) {
            MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
        }
        check_new_communicator(parent, (uint64_t)round);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (parent != MPI_COMM_WORLD) {
            MPI_Comm_free(&parent);
        }
        parent = child;
    }
    MPI_Comm_free(&parent);
}

static void nonblocking(void)
{
    enum {
        COUNT = 50000
    };
    int *sums = job_alloc(COUNT * sizeof *sums);
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < COUNT; i++) {
            sums[i] = i + job_rank;
        }
        int word = job_rank + round;
        MPI_Request requests[2];
        MPI_Iallreduce(MPI_IN_PLACE, sums, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[0]);
        check_sum(MPI_COMM_WORLD, 70001, (uint64_t)round);
        MPI_Ibcast(&word, 1, MPI_INT, job_size - 1, MPI_COMM_WORLD, &requests[1]);
        check_sum(MPI_COMM_WORLD, 3, (uint64_t)round);
        MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
        REQUIRE(word == job_size - 1 + round, "MPI_Ibcast gave %d", word);
        for (int i = 0; i < COUNT; i++) {
            REQUIRE(sums[i] == i * job_size + job_size * (job_size - 1) / 2,
                    "MPI_Iallreduce gave %d at %d", sums[i], i);
        }
    }
    free(sums);
}

static void require_multiples(const int *found, int step, const char *collective)
{
    for (int rank = 0; rank < job_size; rank++) {
        REQUIRE(found[rank] == step * (rank + 1), "%s gave %d at %d", collective, found[rank],
                rank);
    }
}

/* Rank r gives r + 1 to collectives other than allreduce. */
static void others(void)
{
    MPI_Comm world = MPI_COMM_WORLD;
    int own = job_rank + 1;
    int total = job_size * (job_size + 1) / 2;
    int one = own;
    int *all = job_alloc((size_t)job_size * sizeof *all);

    MPI_Barrier(world);
    MPI_Bcast(&one, 1, MPI_INT, job_size - 1, world);
    REQUIRE(one == job_size, "MPI_Bcast gave %d", one);
    MPI_Reduce(&own, &one, 1, MPI_INT, MPI_SUM, 0, world);
    REQUIRE(job_rank != 0 || one == total, "MPI_Reduce gave %d", one);
    MPI_Scan(&own, &one, 1, MPI_INT, MPI_SUM, world);
    REQUIRE(one == own * (own + 1) / 2, "MPI_Scan gave %d", one);
    MPI_Gather(&own, 1, MPI_INT, all, 1, MPI_INT, 0, world);
    MPI_Scatter(all, 1, MPI_INT, &one, 1, MPI_INT, 0, world);
    REQUIRE(one == own, "MPI_Gather and MPI_Scatter gave %d", one);
    MPI_Allgather(&own, 1, MPI_INT, all, 1, MPI_INT, world);
    require_multiples(all, 1, "MPI_Allgather");
    MPI_Reduce_scatter_block(all, &one, 1, MPI_INT, MPI_SUM, world);
    REQUIRE(one == own * job_size, "MPI_Reduce_scatter_block gave %d", one);
    for (int rank = 0; rank < job_size; rank++) {
        all[rank] *= own;
    }
    MPI_Alltoall(MPI_IN_PLACE, 1, MPI_INT, all, 1, MPI_INT, world);
    require_multiples(all, own, "MPI_Alltoall");
    free(all);
}

struct worker {
    pthread_t thread;
    MPI_Comm comm;
    uint64_t seed;
};

static void *work(void *argument)
{
    const struct worker *worker = argument;
    job_describe("the thread with seed %d", (int)worker->seed);
    check_new_communicator(worker->comm, worker->seed);
    for (long round = 1; round < job_number("rounds", 1); round++) {
        check_short_and_long(worker->comm, worker->seed + (uint64_t)round);
    }
    return NULL;
}

/* Each rank starts its threads in another order, so they also set up in another order. */
static void threads(void)
{
    struct worker workers[4];
    for (size_t i = 0; i < LENGTH(workers); i++) {
        workers[i].seed = 1000 * i;
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
    }
    for (size_t i = 0; i < LENGTH(workers); i++) {
        struct worker *worker = &workers[(i + (size_t)job_rank) % LENGTH(workers)];
        REQUIRE(pthread_create(&worker->thread, NULL, work, worker) == 0, "no thread");
    }
    for (size_t i = 0; i < LENGTH(workers); i++) {
        pthread_join(workers[i].thread, NULL);
        MPI_Comm_free(&workers[i].comm);
    }
}

static void overtaking(void)
{
    MPI_Comm loose = MPI_COMM_NULL;
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_allow_overtaking", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &loose);
    MPI_Comm_set_info(loose, info);
    check_new_communicator(loose, 1);
    check_sum(loose, 1 << 20, 2);
    MPI_Comm_free(&loose);
    MPI_Info_free(&info);
}

/* The last rank has no address space left for scratch memory. Every rank must get an error. */
static void starved(void)
{
    enum {
        COUNT = 1 << 20
    };
    float *vector = job_alloc(COUNT * sizeof *vector);
    MPI_Comm doomed = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &doomed);
    MPI_Comm_set_errhandler(doomed, MPI_ERRORS_RETURN);
    check_short_and_long(doomed, 1); /* so that the PML has made all its connections */

    struct rlimit usual;
    getrlimit(RLIMIT_AS, &usual);
    if (job_rank == job_size - 1) {
        setrlimit(RLIMIT_AS, &(struct rlimit){job_memory("VmSize") + (2 << 20), usual.rlim_max});
    }
    int status = MPI_Reduce_scatter_block(MPI_IN_PLACE, vector, COUNT / job_size, MPI_FLOAT,
                                          MPI_SUM, doomed);
    setrlimit(RLIMIT_AS, &usual);
    REQUIRE(status != MPI_SUCCESS, "a call succeeded without the last rank");
    MPI_Comm_free(&doomed);
    free(vector);
    check_short_and_long(MPI_COMM_WORLD, 2);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"plain", plain},
        {"ssend", ssend},
        {"straggler", straggler},
        {"wildcard", wildcard},
        {"idup", idup},
        {"others", others},
        {"threads", threads},
        {"nonblocking", nonblocking},
        {"overtaking", overtaking},
        {"starved", starved},
    };
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
