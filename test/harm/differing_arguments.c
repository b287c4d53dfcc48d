/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: differing_arguments counts|ops|roots|collectives|deadlocks|last_call cold|warm
 *
 * One rank makes another call than the rest, on a communicator whose errors return. Every rank
 * whose result needs a rank that disagrees with it must get an error. Once any rank has, so must
 * all ranks in later calls. Each trial has a new communicator, which must work.
 */
#include <unistd.h>

#include "call.h"

static bool warm;
static int trials;

static bool needs_a_rank_that_differs(struct arguments own, int odd_rank)
{
    const int rank = rank_in(MPI_COMM_WORLD);

    if (comes_from_root(own.collective)) {
        return rank != own.root && (rank == odd_rank || own.root == odd_rank);
    }
    if (own.collective == SCAN || own.collective == EXSCAN) {
        return rank > 0 && rank >= odd_rank;
    }
    return !goes_to_root(own.collective) || rank == own.root;
}

static void trial(struct arguments usual, struct arguments odd, int odd_rank)
{
    const struct arguments own = rank_in(MPI_COMM_WORLD) == odd_rank ? odd : usual;
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);

    if (rank_in(comm) == odd_rank) {
        printf("trial %d: rank %d calls %s, ", trials, odd_rank, describe(odd));
        printf("the rest %s\n", describe(usual));
        fflush(stdout);
    }
    trials++;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (warm) {
        warm_up(comm);
    }
    int failed = call_try(own, trials, comm) != MPI_SUCCESS;
    REQUIRE(failed || !needs_a_rank_that_differs(own, odd_rank), "%s succeeded", describe(own));

    for (int i = 0; i < 2; i++) {
        const struct arguments later = {.collective = ALLREDUCE, .count = i ? LONG : SHORT};
        const bool later_failed = call_try(later, trials + i, comm) != MPI_SUCCESS;

        MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
        REQUIRE(later_failed || !failed, "a call succeeded after an error on its communicator");
        failed = later_failed;
    }
    MPI_Comm_free(&comm);
}

/* An allreduce is tried in each mode, and any other call in the next two. The odd rank changes from
 * trial to trial. */
static void in_some_modes(struct arguments usual, struct arguments odd)
{
    static int turn;
    const bool both_allreduce = usual.collective == ALLREDUCE && odd.collective == ALLREDUCE;

    for (int left = both_allreduce ? MODES : MODES - 1; left > 0; left--) {
        usual.mode = odd.mode = turn++ % MODES;
        trial(usual, odd, (trials + trials / 4) % size_of(MPI_COMM_WORLD));
    }
}

/* unequal_blocks.c has the collectives in which no rank knows all the counts. */
static void counts(void)
{
    static const int pairs[][2] = {{SHORT, 40},   {40, SHORT},      {SHORT, LONG},
                                   {LONG, SHORT}, {LONG, LONG + 1}, {600000, 300000}};

    for (enum collective which = 0; which < BARRIER; which++) {
        for (int i = 0; i < LENGTH(pairs); i++) {
            in_some_modes((struct arguments){.collective = which, .count = pairs[i][0]},
                          (struct arguments){.collective = which, .count = pairs[i][1]});
        }
    }
    /* On a new communicator, only some ranks begin to set up. */
    for (int i = 0; i < 4; i++) {
        const enum collective which = i < 2 ? ALLREDUCE : BCAST;

        in_some_modes((struct arguments){.collective = which, .count = i % 2 ? SHORT : WARMING},
                      (struct arguments){.collective = which, .count = i % 2 ? WARMING : SHORT});
    }
}

static void ops(void)
{
    for (enum collective which = ALLREDUCE; which <= EXSCAN; which++) {
        for (int count = SHORT; count <= LONG; count += LONG - SHORT) {
            in_some_modes((struct arguments){.collective = which, .count = count, .op = SUM},
                          (struct arguments){.collective = which, .count = count, .op = MAX});
        }
    }
}

/* The last rank takes itself for the root that sends, or the root that receives does not. */
static void roots(void)
{
    const int last = size_of(MPI_COMM_WORLD) - 1;

    for (enum collective which = 0; which < COLLECTIVES; which++) {
        const bool has_root = comes_from_root(which) || goes_to_root(which);

        for (enum mode mode = BLOCKING; has_root && mode <= NONBLOCKING; mode++) {
            for (int count = SHORT; count <= LONG; count += LONG - SHORT) {
                trial((struct arguments){which, count, 0, SUM, mode},
                      (struct arguments){which, count, last, SUM, mode},
                      comes_from_root(which) ? last : 0);
            }
        }
    }
}

static void collectives(void)
{
    static const enum collective pairs[][2] = {
        {ALLREDUCE, ALLGATHER},  {ALLGATHER, ALLTOALL}, {REDUCE_SCATTER_BLOCK, ALLREDUCE},
        {ALLREDUCE, REDUCE},     {BCAST, ALLREDUCE},    {ALLTOALL, REDUCE_SCATTER},
        {ALLREDUCE, BARRIER},    {BARRIER, ALLGATHER},  {ALLTOALLV, ALLTOALL},
        {ALLGATHERV, ALLTOALLW}, {SCAN, EXSCAN},        {GATHER, ALLGATHER},
        {SCATTERV, ALLTOALLV}};

    for (int i = 0; i < LENGTH(pairs); i++) {
        for (int count = SHORT; count <= LONG; count += LONG - SHORT) {
            in_some_modes((struct arguments){.collective = pairs[i][0], .count = count},
                          (struct arguments){.collective = pairs[i][1], .count = count});
        }
    }
}

/* Ranks wait for each other and send nothing, which only shared memory can reveal. */
static void deadlocks(void)
{
    for (enum mode mode = BLOCKING; mode <= NONBLOCKING; mode++) {
        for (int count = SHORT; count <= LONG; count += LONG - SHORT) {
            trial((struct arguments){BCAST, count, 0, SUM, mode},
                  (struct arguments){BCAST, count, 1, SUM, mode}, 0);
            trial((struct arguments){REDUCE, count, 0, SUM, mode},
                  (struct arguments){REDUCE, count, 1, SUM, mode}, 1);
            trial((struct arguments){BCAST, count, 0, SUM, mode},
                  (struct arguments){REDUCE, count, 0, SUM, mode}, 0);
            trial((struct arguments){ALLREDUCE, count, 0, SUM, mode},
                  (struct arguments){BCAST, count, 0, SUM, mode}, size_of(MPI_COMM_WORLD) - 1);
            trial((struct arguments){SCATTERV, count, 0, SUM, mode},
                  (struct arguments){GATHERV, count, 0, SUM, mode}, 0);
            trial((struct arguments){GATHER, count, 0, SUM, mode},
                  (struct arguments){GATHER, count, 1, SUM, mode}, 1);
        }
    }
}

/* Errors are fatal here. The last rank sends its few ints and goes on to wait for a message, so it
 * never takes the long messages that the others have sent to it. */
static void last_call(void)
{
    const bool is_odd = rank_in(MPI_COMM_WORLD) == size_of(MPI_COMM_WORLD) - 1;

    if (warm) {
        warm_up(MPI_COMM_WORLD);
    }
    usleep(is_odd ? 200000 : 0);
    call_try((struct arguments){.collective = REDUCE, .count = is_odd ? SHORT : 300000}, 0,
             MPI_COMM_WORLD);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {{"counts", counts},       {"ops", ops},
                 {"roots", roots},         {"collectives", collectives},
                 {"deadlocks", deadlocks}, {"last_call", last_call}};

    MPI_Init(&argc, &argv);
    REQUIRE(argc == 3, "usage: differing_arguments KIND cold|warm");
    warm = strcmp(argv[2], "warm") == 0;
    for (int i = 0; i < LENGTH(kinds); i++) {
        if (strcmp(argv[1], kinds[i].name) == 0) {
            kinds[i].run();
        }
    }
    REQUIRE(trials > 0, "'%s' is no kind of difference", argv[1]);

    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    warm_up(comm);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
