/* SPDX-License-Identifier: BSD-3-Clause
 *
 * In an Allgather, one rank's send count differs from its receive count, so its block cannot be
 * delivered. Every rank needs that block and must get an error, also from the sums that follow.
 */
#include "call.h"

static void trial(int count, int odd_rank, bool warm, bool blocking)
{
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    const int send_count = count + (rank_in(comm) == odd_rank);
    int *send = allocate(send_count, sizeof(int));
    int *receive = allocate((size_t)count * size_of(comm), sizeof(int));
    MPI_Request request = MPI_REQUEST_NULL;

    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (warm) {
        warm_up(comm);
    }
    int error = blocking ? MPI_Allgather(send, send_count, MPI_INT, receive, count, MPI_INT, comm)
                         : MPI_Iallgather(send, send_count, MPI_INT, receive, count, MPI_INT, comm,
                                          &request);
    if (error == MPI_SUCCESS) {
        error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    REQUIRE(error != MPI_SUCCESS, "an Allgather of %d ints did without rank %d", count, odd_rank);

    for (int i = 0; i < 3; i++) {
        const struct arguments sum = {.collective = ALLREDUCE, .count = i == 1 ? LONG : SHORT};
        REQUIRE(call_try(sum, i, comm) != MPI_SUCCESS, "a sum succeeded after the error");
    }
    free(send);
    free(receive);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 16; i++) {
        trial(i & 1 ? LONG : SHORT, i & 2 ? 0 : size_of(MPI_COMM_WORLD) - 1, i & 4, i & 8);
    }
    warm_up(MPI_COMM_WORLD);
    return MPI_Finalize();
}
