/* SPDX-License-Identifier: BSD-3-Clause
 *
 * One rank enters a new communicator's first call only after all the others have left it. MPI does
 * not promise that they can, but under Open MPI they do, if the call is short and needs nothing
 * from that rank on their behalf. The job hangs if one of them waits.
 */
#include "call.h"

static void trial(struct arguments arguments, int late)
{
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    const int rank = rank_in(comm);

    if (rank == late) {
        printf("rank %d is late for %s\n", late, describe(arguments));
        fflush(stdout);
    }
    for (int others = size_of(comm) - 1; rank == late && others > 0; others--) {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    call_check(arguments, 1, comm);
    if (rank != late) {
        MPI_Send(NULL, 0, MPI_INT, late, 0, MPI_COMM_WORLD);
    }
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    static const enum collective to_root[] = {REDUCE, GATHER, GATHERV};
    static const enum collective from_root[] = {BCAST, SCATTER, SCATTERV};

    MPI_Init(&argc, &argv);
    for (int i = 0; i < LENGTH(to_root); i++) {
        for (enum mode mode = BLOCKING; mode <= NONBLOCKING; mode++) {
            /* In Open MPI's MPI_Ireduce of a longer vector, all ranks wait for each other. */
            for (int count = 1; count <= (mode == BLOCKING ? 200 : 1); count += 199) {
                trial((struct arguments){to_root[i], count, .root = 0, .mode = mode}, 0);
                /* The last rank is a leaf of every tree. */
                trial((struct arguments){from_root[i], count, .root = 0, .mode = mode},
                      size_of(MPI_COMM_WORLD) - 1);
            }
        }
    }
    return MPI_Finalize();
}
