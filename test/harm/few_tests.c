/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: few_tests bcast|allreduce COUNT cold|warm
 *
 * Counts the calls of MPI_Test that a nonblocking call needs, in a program that computes between
 * them. The ranks take turns, and pass the turn through memory and not through MPI, so the count
 * does not depend on timing. For each order of the turns, each rank prints:
 *
 *   needed: tests=N
 */
#include <sched.h>
#include <stdatomic.h>

#include "call.h"

struct turns {
    atomic_long taken;
    atomic_int unfinished; /* ranks */
    atomic_bool is_over;
};

static struct turns *turns;
static long rounds;

static void await_turn(int place)
{
    while (turns->taken != rounds * size_of(MPI_COMM_WORLD) + place) {
        sched_yield();
    }
}

static void pass_turn(void)
{
    rounds++;
    turns->taken++;
}

/* A rank whose request is complete makes no further call, since it would be computing. */
static int count_tests(struct call *call, int place)
{
    int tests = 0;

    await_turn(place);
    turns->unfinished++;
    call_start(call);
    pass_turn();
    for (int done = 0, is_over = 0; !is_over; pass_turn()) {
        await_turn(place);
        /* The first rank decides for the round, so that all take as many turns. */
        if (place == 0) {
            turns->is_over = turns->unfinished == 0;
        }
        is_over = turns->is_over;
        if (!done) {
            MPI_Test(&call->request, &done, MPI_STATUS_IGNORE);
            turns->unfinished -= done;
            REQUIRE(++tests < 1000, "%s does not end", describe(call->arguments));
        }
    }
    return tests;
}

int main(int argc, char **argv)
{
    MPI_Win window = MPI_WIN_NULL;
    MPI_Aint bytes = 0;
    int unit = 0;

    MPI_Init(&argc, &argv);
    REQUIRE(argc == 4, "usage: few_tests bcast|allreduce COUNT cold|warm");
    const int rank = rank_in(MPI_COMM_WORLD), ranks = size_of(MPI_COMM_WORLD);
    const struct arguments arguments = {strcmp(argv[1], "bcast") == 0 ? BCAST : ALLREDUCE,
                                        number(argv[2]), .mode = NONBLOCKING};

    MPI_Win_allocate_shared(rank == 0 ? sizeof *turns : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                            (void *)&turns, &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, (void *)&turns);
    if (rank == 0) {
        memset(turns, 0, sizeof *turns);
    }
    for (int backwards = 0; backwards < 2; backwards++) {
        MPI_Comm comm = duplicate(MPI_COMM_WORLD);

        if (strcmp(argv[3], "warm") == 0) {
            warm_up(comm);
        }
        struct call call = call_prepare(arguments, backwards, comm);

        MPI_Barrier(MPI_COMM_WORLD);
        printf("needed: tests=%d\n", count_tests(&call, backwards ? ranks - 1 - rank : rank));
        REQUIRE(call_finish(&call) == MPI_SUCCESS, "%s failed", describe(arguments));
        MPI_Comm_free(&comm);
    }
    MPI_Win_free(&window);
    return MPI_Finalize();
}
