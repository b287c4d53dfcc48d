/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Calls for the report to time, of which xhd leaves most to Open MPI.
 */
#include <stdio.h>
#include <unistd.h>

#include "support/job.h"

enum {
    MOST_RANKS = 8,
    ROUNDS = 5,
    LATE_MICROSECONDS = 40000
};

static void sum(MPI_Request *request)
{
    static int total;
    total = 1;
    (void)(request
               ? MPI_Iallreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, request)
               : MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    MPI_Wait(request ? request : &(MPI_Request){MPI_REQUEST_NULL}, MPI_STATUS_IGNORE);
    REQUIRE(total == job_size, "the sum is %d", total);
}

/* With a derived type, Open MPI hangs a callback of its own on the request. */
static void gather(MPI_Request *request)
{
    int ranks[MOST_RANKS] = {0};
    MPI_Datatype one = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(1, MPI_INT, &one);
    MPI_Type_commit(&one);
    (void)(request ? MPI_Igather(&job_rank, 1, one, ranks, 1, one, 0, MPI_COMM_WORLD, request)
                   : MPI_Gather(&job_rank, 1, one, ranks, 1, one, 0, MPI_COMM_WORLD));
    MPI_Wait(request ? request : &(MPI_Request){MPI_REQUEST_NULL}, MPI_STATUS_IGNORE);
    MPI_Type_free(&one);
    for (int rank = 0; job_rank == 0 && rank < job_size; rank++) {
        REQUIRE(ranks[rank] == rank, "rank %d's block is %d", rank, ranks[rank]);
    }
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
    time_call("iallreduce", sum, &request);
    time_call("gather", gather, NULL);
    time_call("igather", gather, &request);
}

/* One call of each shape of parameters, on a ring. Rank r sends 10 r + p to rank p. */
static void shapes(void)
{
    int out[MOST_RANKS], in[MOST_RANKS], ones[MOST_RANKS], places[MOST_RANKS], bytes[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
    MPI_Comm ring = MPI_COMM_NULL;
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
