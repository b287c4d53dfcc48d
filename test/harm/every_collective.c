/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: every_collective COUNT...
 *
 * A correct program: each collective in each mode, with each of these counts of ints, on
 * MPI_COMM_WORLD and on a new communicator.
 */
#include "call.h"

static void call_all(int count, MPI_Comm comm)
{
    for (enum collective which = 0; which < COLLECTIVES; which++) {
        for (enum mode mode = 0; mode < MODES; mode++) {
            const int root = (int)mode % size_of(comm);
            call_check((struct arguments){which, count, root, SUM, mode}, count + which, comm);
        }
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm fresh = duplicate(MPI_COMM_WORLD);
    for (int i = 1; i < argc; i++) {
        call_all(number(argv[i]), MPI_COMM_WORLD);
        call_all(number(argv[i]), fresh);
    }
    MPI_Comm_free(&fresh);
    return MPI_Finalize();
}
