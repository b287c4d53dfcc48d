/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Calls for the report to time, whether xhd or Open MPI runs them.
 */
#include <stdio.h>
#include <unistd.h>

#include "support/job.h"

enum {
    MOST_RANKS = 8,
    ROUNDS = 5,
    LATE_MICROSECONDS = 40000
};

/* Not by MPI_Iallreduce, which Open MPI calls too when it makes a communicator. */
static void sum(MPI_Request *request)
{
    static const int one = 1;
    int total = 0;
    (void)(request ? MPI_Ireduce(&one, &total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD, request)
                   : MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    MPI_Wait(request ? request : &(MPI_Request){MPI_REQUEST_NULL}, MPI_STATUS_IGNORE);
    REQUIRE(total == job_size || (request && job_rank > 0), "the sum is %d", total);
}

/* Each rank's neighbours are those before and after it. */
static MPI_Comm ring;

/* With a derived type, Open MPI hangs a callback of its own on the request. */
static void meet_neighbours(MPI_Request *request)
{
    int ranks[2] = {0};
    MPI_Datatype one = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(1, MPI_INT, &one);
    MPI_Type_commit(&one);
    (void)(request ? MPI_Ineighbor_allgather(&job_rank, 1, one, ranks, 1, one, ring, request)
                   : MPI_Neighbor_allgather(&job_rank, 1, one, ranks, 1, one, ring));
    MPI_Wait(request ? request : &(MPI_Request){MPI_REQUEST_NULL}, MPI_STATUS_IGNORE);
    MPI_Type_free(&one);
    REQUIRE(ranks[1] == (job_rank + 1) % job_size, "the next rank sent %d", ranks[1]);
}

/* Rank 0 waits in each call for the late rank 1, and says how long that took by its own clock. */
static void time_call(const char *name, void (*call)(MPI_Request *), MPI_Request *request)
{
    double seconds = 0;
    for (int round = 0; round < ROUNDS; round++) {
        job_barrier(MPI_COMM_WORLD);
        usleep(job_rank == 1 ? LATE_MICROSECONDS : 0);
        seconds -= MPI_Wtime();
        call(request);
        seconds += MPI_Wtime();
    }
    if (job_rank == 0) {
        printf("%s: calls=%d microseconds=%.0f\n", name, ROUNDS, seconds * 1e6);
    }
}

static void late(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    time_call("allreduce", sum, NULL);
    time_call("ireduce", sum, &request);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &job_size, &(int){1}, 0, &ring);
    time_call("neighbor_allgather", meet_neighbours, NULL);
    time_call("ineighbor_allgather", meet_neighbours, &request);
    MPI_Comm_free(&ring);
}

/* One call of each shape of parameters, on a ring. Rank r sends 10 r + p to rank p. */
static void shapes(void)
{
    int out[MOST_RANKS], in[MOST_RANKS], ones[MOST_RANKS], places[MOST_RANKS], bytes[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
    const int last = job_size - 1;
    for (int p = 0; p < MOST_RANKS; p++) {
        out[p] = 10 * job_rank + p, ones[p] = 1, places[p] = last - p, types[p] = MPI_INT;
        bytes[p] = p * (int)sizeof(int);
    }
    MPI_Cart_create(MPI_COMM_WORLD, 1, &job_size, ones, 0, &ring);

    MPI_Allgatherv(out, 1, MPI_INT, in, ones, places, MPI_INT, ring);
    REQUIRE(in[0] == 10 * last, "MPI_Allgatherv gave %d", in[0]);
    MPI_Gatherv(out + 1, 1, MPI_INT, in, ones, places, MPI_INT, 1, ring);
    REQUIRE(job_rank != 1 || in[0] == 10 * last + 1, "MPI_Gatherv gave %d", in[0]);
    MPI_Scatterv(out, ones, places, MPI_INT, in, 1, MPI_INT, 1, ring);
    REQUIRE(in[0] == 10 + last - job_rank, "MPI_Scatterv gave %d", in[0]);
    MPI_Alltoallv(out, ones, places, MPI_INT, in, ones, places, MPI_INT, ring);
    REQUIRE(in[0] == 11 * last - job_rank, "MPI_Alltoallv gave %d", in[0]);
    MPI_Alltoallw(out, ones, bytes, types, in, ones, bytes, types, ring);
    REQUIRE(in[last] == 10 * last + job_rank, "MPI_Alltoallw gave %d", in[last]);
    MPI_Scan(ones, in, 1, MPI_INT, MPI_SUM, ring);
    REQUIRE(in[0] == job_rank + 1, "MPI_Scan gave %d", in[0]);

    const MPI_Aint sides[] = {0, sizeof(int)};
    MPI_Neighbor_alltoallw(out, ones, sides, types, in, ones, sides, types, ring);
    REQUIRE(in[1] == 10 * ((job_rank + 1) % job_size), "MPI_Neighbor_alltoallw gave %d", in[1]);
    MPI_Comm_free(&ring);
}

/* The nonblocking call would hang if only some ranks' modules had reserved tags. */
static void intercommunicator(void)
{
    MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    int others = 0, remote_size = 0;
    MPI_Comm_split(MPI_COMM_WORLD, job_rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, job_rank == 0, 1, &inter);
    MPI_Comm_remote_size(inter, &remote_size);
    MPI_Iallreduce(&(int){1}, &others, 1, MPI_INT, MPI_SUM, inter, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(others == remote_size, "the other group's sum is %d", others);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"late", late}, {"shapes", shapes}, {"intercommunicator", intercommunicator}};
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
