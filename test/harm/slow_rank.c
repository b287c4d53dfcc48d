/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: slow_rank bcast|reduce CALLS COUNT
 *
 * A loop of calls in which the last rank only receives. That rank first spends half a second in
 * other MPI calls, where Open MPI stores whatever arrives. It prints how much its memory grew.
 */
#include "call.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    REQUIRE(argc == 4, "usage: slow_rank bcast|reduce CALLS COUNT");
    const int calls = number(argv[2]), count = number(argv[3]);
    const int rank = rank_in(MPI_COMM_WORLD), slow = size_of(MPI_COMM_WORLD) - 1;
    const bool bcast = strcmp(argv[1], "bcast") == 0;
    int *send = allocate(count, sizeof(int)), *receive = allocate(count, sizeof(int));

    warm_up(MPI_COMM_WORLD);
    const long before = status_bytes("VmHWM:");
    for (const double end = MPI_Wtime() + 0.5; rank == slow && MPI_Wtime() < end;) {
        int found = 0;
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    for (int i = 1; i <= calls; i++) {
        send[count - 1] = i;
        if (bcast) {
            MPI_Bcast(rank == 0 ? send : receive, count, MPI_INT, 0, MPI_COMM_WORLD);
        } else {
            MPI_Reduce(send, receive, count, MPI_INT, MPI_MAX, slow, MPI_COMM_WORLD);
        }
        REQUIRE(rank != slow || receive[count - 1] == i, "call %d gave %d", i, receive[count - 1]);
    }
    printf("grown: rank=%d bytes=%ld\n", rank, status_bytes("VmHWM:") - before);
    free(send);
    free(receive);
    return MPI_Finalize();
}
