/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: gathers_ahead CALLS COUNT
 *
 * A loop of gathers whose root first spends half a second in other MPI calls, where Open MPI stores
 * whatever arrives. Each other rank prints how many calls it left before the root began its first.
 */
#include "call.h"

static bool has_message_from_root(void)
{
    int found = 0;
    MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    return found;
}

int main(int argc, char **argv)
{
    int ahead = 0;

    MPI_Init(&argc, &argv);
    REQUIRE(argc == 3, "usage: gathers_ahead CALLS COUNT");
    const int rank = rank_in(MPI_COMM_WORLD);

    warm_up(MPI_COMM_WORLD);
    for (const double end = MPI_Wtime() + 0.5; rank == 0 && MPI_Wtime() < end;) {
        has_message_from_root();
    }
    /* This reaches each rank before anything that the root sends in a gather. */
    for (int peer = 1; rank == 0 && peer < size_of(MPI_COMM_WORLD); peer++) {
        MPI_Send(NULL, 0, MPI_INT, peer, 0, MPI_COMM_WORLD);
    }
    for (int i = 0; i < number(argv[1]); i++) {
        call_check((struct arguments){GATHER, number(argv[2]), .root = 0}, i, MPI_COMM_WORLD);
        ahead += !has_message_from_root();
    }
    if (rank > 0) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("ahead: calls=%d\n", ahead);
    }
    return MPI_Finalize();
}
