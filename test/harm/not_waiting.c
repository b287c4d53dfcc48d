/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Relies on two things that MPI does not promise, but Open MPI gives: a rank that only sends leaves
 * a short call before the others have entered it, and MPI_Finalize forgives a call that never ends.
 */
#include "call.h"

/* The rank that receives enters the call only after it has heard that the other has left it. */
static void leave_before_the_other_enters(enum collective collective)
{
    const bool only_sends = (rank_in(MPI_COMM_WORLD) == 0) == (collective == BCAST);
    const int other = 1 - rank_in(MPI_COMM_WORLD);

    if (!only_sends) {
        MPI_Recv(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    call_check((struct arguments){collective, SHORT, .root = 0}, 1, MPI_COMM_WORLD);
    if (only_sends) {
        MPI_Send(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    static MPI_Request never_ends;

    MPI_Init(&argc, &argv);
    REQUIRE(size_of(MPI_COMM_WORLD) == 2, "this needs %d ranks", 2);
    for (int is_warm = 0; is_warm < 2; is_warm++) {
        leave_before_the_other_enters(BCAST);
        leave_before_the_other_enters(REDUCE);
        warm_up(MPI_COMM_WORLD);
    }
    if (rank_in(MPI_COMM_WORLD) == 0) {
        MPI_Ibarrier(MPI_COMM_WORLD, &never_ends);
    }
    return MPI_Finalize();
}
