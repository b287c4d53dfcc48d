/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Several threads call collectives on MPI_COMM_SELF at once, as a threaded program's serial
 * libraries do. Open MPI only copies there, so it needs no order among the calls.
 */
#include <pthread.h>

#include "common.h"

enum {
    THREADS = 4,
    ROUNDS = 20000,
    MOST = 5000
};

static pthread_barrier_t all_started;

static void *call_many(void *argument)
{
    const int thread = (int)(intptr_t)argument;
    int *send = allocate(MOST, sizeof(int)), *receive = allocate(MOST, sizeof(int));

    pthread_barrier_wait(&all_started);
    for (int round = 0; round < ROUNDS; round++) {
        const int count = round % 7 == 0 ? MOST : 2;

        send[0] = send[count - 1] = round * THREADS + thread + 1;
        switch (round % 8) {
        case 0:
            MPI_Allreduce(send, receive, count, MPI_INT, MPI_SUM, MPI_COMM_SELF);
            break;
        case 1:
            MPI_Reduce(send, receive, count, MPI_INT, MPI_MAX, 0, MPI_COMM_SELF);
            break;
        case 2:
            MPI_Allgather(send, count, MPI_INT, receive, count, MPI_INT, MPI_COMM_SELF);
            break;
        case 3:
            MPI_Alltoall(send, count, MPI_INT, receive, count, MPI_INT, MPI_COMM_SELF);
            break;
        case 4:
            MPI_Scan(send, receive, count, MPI_INT, MPI_SUM, MPI_COMM_SELF);
            break;
        case 5:
            MPI_Gather(send, count, MPI_INT, receive, count, MPI_INT, 0, MPI_COMM_SELF);
            break;
        case 6:
            MPI_Alltoallv(send, &count, &(int){0}, MPI_INT, receive, &count, &(int){0}, MPI_INT,
                          MPI_COMM_SELF);
            break;
        default:
            MPI_Reduce_scatter(send, receive, &count, MPI_INT, MPI_SUM, MPI_COMM_SELF);
        }
        MPI_Bcast(receive, count, MPI_INT, 0, MPI_COMM_SELF);
        MPI_Barrier(MPI_COMM_SELF);
        REQUIRE(receive[0] == send[0] && receive[count - 1] == send[0],
                "thread %d got another result than its input in round %d", thread, round);
    }
    free(send);
    free(receive);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    int provided = 0;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    REQUIRE(provided == MPI_THREAD_MULTIPLE, "this MPI has no MPI_THREAD_MULTIPLE");
    pthread_barrier_init(&all_started, NULL, THREADS);
    for (intptr_t i = 0; i < THREADS; i++) {
        REQUIRE(pthread_create(&threads[i], NULL, call_many, (void *)i) == 0, "no thread");
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    return MPI_Finalize();
}
