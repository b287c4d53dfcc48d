/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: many_requests communicators|persistent|reversed|shuffled REQUESTS
 *
 * Sums of one int, first one at a time and then all at once, with the last rank late. Prints the
 * processor time of each way. They are alike unless each pending request makes the others dearer.
 *
 *   communicators       an Iallreduce on each of that many communicators
 *   persistent          persistent requests on one communicator, which all ranks start in order
 *   reversed, shuffled  the same, but the last rank starts them in that order
 */
#include <time.h>

#include "common.h"

static int count, *sums, *order;
static MPI_Request *requests;
static MPI_Comm *comms; /* NULL for persistent requests */

static long microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void start(int i)
{
    sums[i] = i + rank_in(MPI_COMM_WORLD);
    if (comms != NULL) {
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, comms[i], &requests[i]);
    } else {
        MPI_Start(&requests[i]);
    }
}

static void one_at_a_time(void)
{
    for (int i = 0; i < count; i++) {
        start(i);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
}

static void all_at_once(void)
{
    const bool late = rank_in(MPI_COMM_WORLD) == size_of(MPI_COMM_WORLD) - 1;

    if (late) {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int i = 0; i < count; i++) {
        start(late ? order[i] : i);
    }
    if (!late) {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static long time_of(void (*way)(void))
{
    const int ranks = size_of(MPI_COMM_WORLD);
    const long before = microseconds();

    way();
    const long spent = microseconds() - before;
    for (int i = 0; i < count; i++) {
        REQUIRE(sums[i] == ranks * i + ranks * (ranks - 1) / 2, "sum %d is %d", i, sums[i]);
    }
    return spent;
}

int main(int argc, char **argv)
{
    uint64_t random = 1;

    MPI_Init(&argc, &argv);
    REQUIRE(argc == 3, "usage: many_requests KIND REQUESTS");
    count = number(argv[2]);
    sums = allocate(count, sizeof *sums);
    order = allocate(count, sizeof *order);
    requests = allocate(count, sizeof(MPI_Request));
    comms = strcmp(argv[1], "communicators") == 0 ? allocate(count, sizeof(MPI_Comm)) : NULL;
    for (int i = 0; i < count; i++) {
        const int place = strcmp(argv[1], "shuffled") == 0 ? random_below(&random, i + 1) : i;

        order[i] = order[place];
        order[place] = strcmp(argv[1], "reversed") == 0 ? count - 1 - i : i;
        if (comms != NULL) {
            comms[i] = duplicate(MPI_COMM_WORLD);
        } else {
            PERSISTENT_FORM(Allreduce)
            (MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
             &requests[i]);
        }
    }
    const long in_turn = time_of(one_at_a_time), at_once = time_of(all_at_once);
    printf("microseconds: one_at_a_time=%ld all_at_once=%ld\n", in_turn, at_once);
    for (int i = 0; comms == NULL && i < count; i++) {
        MPI_Request_free(&requests[i]);
    }
    return MPI_Finalize();
}
