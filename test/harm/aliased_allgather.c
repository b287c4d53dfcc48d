/* SPDX-License-Identifier: BSD-3-Clause
 *
 * An Allgather whose send buffer is its receive buffer. MPI forbids that, but Open MPI copies a
 * rank's own block first, so programs that do it get the right blocks.
 */
#include "call.h"

static void gather(int count, MPI_Comm comm)
{
    const int total = count * size_of(comm);
    int *buffer = allocate(total, sizeof(int));

    for (int i = 0; i < count; i++) {
        buffer[i] = 1 + rank_in(comm) * count + i;
    }
    MPI_Allgather(buffer, count, MPI_INT, buffer, count, MPI_INT, comm);
    for (int i = 0; i < total; i++) {
        REQUIRE(buffer[i] == 1 + i, "with blocks of %d, element %d is %d", count, i, buffer[i]);
    }
    free(buffer);
}

int main(int argc, char **argv)
{
    static const int counts[] = {1, 100, LONG, 700000, 1, 100};

    MPI_Init(&argc, &argv);
    MPI_Comm fresh = duplicate(MPI_COMM_WORLD);
    for (int i = 0; i < LENGTH(counts); i++) {
        gather(counts[i], MPI_COMM_WORLD);
        gather(counts[i], fresh);
    }
    MPI_Comm_free(&fresh);
    return MPI_Finalize();
}
