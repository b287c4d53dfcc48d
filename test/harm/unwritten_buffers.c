/* SPDX-License-Identifier: BSD-3-Clause
 *
 * A correct program for valgrind. Each result arrives in a buffer fresh from malloc, which valgrind
 * takes for uninitialised unless it sees this process write to it.
 */
#include "common.h"

static int *fresh(int count)
{
    int *buffer = malloc(count * sizeof(int));
    REQUIRE(buffer != NULL, "no memory");
    return buffer;
}

static void check_and_free(const char *name, int *result, int count, int right)
{
    for (int i = 0; i < count; i++) {
        REQUIRE(result[i] == right, "%s gave %d in element %d", name, result[i], i);
    }
    free(result);
}

static void call_v_forms(const int *ones, int count, MPI_Comm comm)
{
    const int ranks = size_of(comm), all = count * ranks;
    int *counts = fresh(ranks), *places = fresh(ranks), *result = NULL;
    MPI_Request request = MPI_REQUEST_NULL;

    for (int rank = 0; rank < ranks; rank++) {
        counts[rank] = count;
        places[rank] = (ranks - 1 - rank) * count;
    }
    MPI_Allgatherv(ones, count, MPI_INT, result = fresh(all), counts, places, MPI_INT, comm);
    check_and_free("Allgatherv", result, all, 1);
    MPI_Ialltoallv(ones, counts, places, MPI_INT, result = fresh(all), counts, places, MPI_INT,
                   comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_and_free("Ialltoallv", result, all, 1);
    MPI_Gatherv(ones, count, MPI_INT, result = fresh(all), counts, places, MPI_INT, 0, comm);
    check_and_free("Gatherv", result, rank_in(comm) == 0 ? all : 0, 1);
    MPI_Scatterv(ones, counts, places, MPI_INT, result = fresh(count), count, MPI_INT, 0, comm);
    check_and_free("Scatterv", result, count, 1);
    free(counts);
    free(places);
}

static void call_all(int count, MPI_Comm comm)
{
    const int ranks = size_of(comm), all = count * ranks;
    const bool is_root = rank_in(comm) == 0;
    int *ones = fresh(all), *result = NULL;
    MPI_Request request = MPI_REQUEST_NULL;

    for (int i = 0; i < all; i++) {
        ones[i] = 1;
    }
    MPI_Allreduce(ones, result = fresh(count), count, MPI_INT, MPI_SUM, comm);
    check_and_free("Allreduce", result, count, ranks);
    MPI_Iallreduce(ones, result = fresh(count), count, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_and_free("Iallreduce", result, count, ranks);
    MPI_Reduce(ones, result = fresh(count), count, MPI_INT, MPI_SUM, 0, comm);
    check_and_free("Reduce", result, is_root ? count : 0, ranks);
    MPI_Reduce_scatter_block(ones, result = fresh(count), count, MPI_INT, MPI_SUM, comm);
    check_and_free("Reduce_scatter_block", result, count, ranks);
    MPI_Allgather(ones, count, MPI_INT, result = fresh(all), count, MPI_INT, comm);
    check_and_free("Allgather", result, all, 1);
    MPI_Alltoall(ones, count, MPI_INT, result = fresh(all), count, MPI_INT, comm);
    check_and_free("Alltoall", result, all, 1);
    result = fresh(count);
    MPI_Bcast(is_root ? ones : result, count, MPI_INT, 0, comm);
    check_and_free("Bcast", result, is_root ? 0 : count, 1);
    MPI_Gather(ones, count, MPI_INT, result = fresh(all), count, MPI_INT, 0, comm);
    check_and_free("Gather", result, is_root ? all : 0, 1);
    MPI_Scatter(ones, count, MPI_INT, result = fresh(count), count, MPI_INT, 0, comm);
    check_and_free("Scatter", result, count, 1);
    MPI_Scan(ones, result = fresh(count), count, MPI_INT, MPI_SUM, comm);
    check_and_free("Scan", result, count, rank_in(comm) + 1);
    MPI_Exscan(ones, result = fresh(count), count, MPI_INT, MPI_SUM, comm);
    check_and_free("Exscan", result, is_root ? 0 : count, rank_in(comm));
    call_v_forms(ones, count, comm);
    MPI_Barrier(comm);
    free(ones);
}

int main(int argc, char **argv)
{
    static const int counts[] = {1, 5, 9001, 100003, 5};

    MPI_Init(&argc, &argv);
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    for (int i = 0; i < LENGTH(counts); i++) {
        call_all(counts[i], comm);
    }
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
