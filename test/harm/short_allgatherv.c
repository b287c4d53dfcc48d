/* SPDX-License-Identifier: BSD-3-Clause
 *
 * In an Allgatherv, one rank sends less than its block holds. MPI forbids that, but Open MPI
 * forgives it. Under xhd the rest of the block is zeroes, and nothing else is written.
 */
#include "call.h"

enum {
    MOST_RANKS = 8,
    GAP = 16
};

static void trial(int sent, int room, int odd_rank, MPI_Comm comm)
{
    const int rank = rank_in(comm), length = size_of(comm) * (room + GAP);
    int *send = allocate(room, sizeof(int)), *receive = allocate(length, sizeof(int));
    int counts[MOST_RANKS], displacements[MOST_RANKS];

    for (int peer = 0; peer < MOST_RANKS; peer++) {
        counts[peer] = room;
        displacements[peer] = peer * (room + GAP);
    }
    for (int i = 0; i < room; i++) {
        send[i] = 1 + i * MOST_RANKS + rank;
    }
    memset(receive, -1, length * sizeof(int));
    MPI_Allgatherv(send, rank == odd_rank ? sent : room, MPI_INT, receive, counts, displacements,
                   MPI_INT, comm);
    for (int i = 0; i < length; i++) {
        const int peer = i / (room + GAP), index = i % (room + GAP);
        const int in_block = peer == odd_rank && index >= sent ? 0 : 1 + index * MOST_RANKS + peer;

        REQUIRE(receive[i] == (index < room ? in_block : -1),
                "rank %d sent %d ints of %d, and element %d of block %d is %d", odd_rank, sent,
                room, index, peer, receive[i]);
    }
    free(send);
    free(receive);
}

int main(int argc, char **argv)
{
    static const int lengths[][2] = {{0, SHORT}, {SHORT, 40}, {SHORT, LONG}, {200000, 300000}};

    MPI_Init(&argc, &argv);
    REQUIRE(size_of(MPI_COMM_WORLD) <= MOST_RANKS, "at most %d ranks", MOST_RANKS);
    for (int i = 0; i < LENGTH(lengths); i++) {
        MPI_Comm cold = duplicate(MPI_COMM_WORLD);

        trial(lengths[i][0], lengths[i][1], i % size_of(cold), cold);
        trial(lengths[i][0], lengths[i][1], (i + 1) % size_of(cold), MPI_COMM_WORLD);
        MPI_Comm_free(&cold);
    }
    return MPI_Finalize();
}
