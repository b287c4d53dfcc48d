/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Seeded cases of collective calls, with every byte of every buffer checked. A case draws a
 * communicator, new or much used, of some of the ranks in a random order. It then makes up to four
 * calls at once, with one rank late. Options, beside `ops` and `shapes` of support/plan.h:
 *
 *   seed=N            (1)
 *   cases=N           (200)
 *   first=N           the number of the first case; a failure names its case (0)
 *   collectives=LIST  names of blocking calls, which the cases take in turn (see below)
 *   forms=LIST        blocking, nonblocking or persistent (all three)
 *   beside=LIST       other collectives, which are mixed in (allreduce,bcast,reduce,allgather)
 *   ranks=LIST        sizes of the communicator (1 to the job's size)
 *   ages=LIST         cold for a new communicator, or warm (both)
 *   in_place=LIST     0 or 1 (0,0,1)
 *   kinds=LIST        places as for place_parse (host)
 *   largest=N         the most records in a block; each power of two below it is as likely (20000)
 *   smallest=N        the least (0)
 *   together=N        the most calls in a case (4)
 *   freeing=0         keeps types and ops until their call is over; else half are freed in it
 *   verbose=1         prints each call's arguments
 *
 * support/movement.h and support/side.h say how counts and displacements are drawn.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/job.h"
#include "support/operation.h"

#define COLLECTIVES \
    "alltoall,alltoallv,alltoallw,allgatherv,gather,gatherv,scatter,scatterv,scan,exscan,barrier"

enum {
    COLD_CALLS = 32,
    MOST_TOGETHER = 8,
    PERSISTENT_ROUNDS = 3,
    LATE_MICROSECONDS = 1500,
};

static uint64_t seed, draws;

/* All ranks of a case draw the same numbers. */
static uint64_t draw(uint64_t bound)
{
    return job_random(seed, 0, draws++) % bound;
}

static const char *draw_item(const char *option, const char *fallback)
{
    return job_list_item(option, fallback, draw(UINT32_MAX));
}

/* MPI_COMM_NULL on the ranks that are left out. Unlike MPI_Comm_split, MPI_Comm_create adds no call
 * to the report. */
static MPI_Comm new_communicator(int ranks, uint64_t order)
{
    int *members = job_alloc((size_t)job_size * sizeof *members);
    for (int rank = 0; rank < job_size; rank++) {
        const int place = order ? (int)(job_random(order, 0, rank) % (rank + 1U)) : rank;
        members[rank] = members[place];
        members[place] = rank;
    }
    MPI_Group world = MPI_GROUP_NULL, part = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, ranks, members, &part);
    MPI_Comm_create(MPI_COMM_WORLD, part, &comm);
    MPI_Group_free(&part);
    MPI_Group_free(&world);
    free(members);
    return comm;
}

/* By default, so many calls make a communicator set up its mailboxes, and the long one its rings.
 */
static void warm_up(MPI_Comm comm)
{
    for (int i = 0; i <= COLD_CALLS; i++) {
        operation_run((struct plan){.comm = comm,
                                    .count = i < COLD_CALLS ? 2 : 20000,
                                    .arithmetic = INT_MAXIMUM,
                                    .seed = seed});
    }
}

/* It has the first ranks, and lasts as long as the job. */
static MPI_Comm warm_communicator(MPI_Comm *known, int ranks)
{
    if (known[ranks] == MPI_COMM_SELF) {
        known[ranks] = new_communicator(ranks, 0);
        if (known[ranks] != MPI_COMM_NULL) {
            warm_up(known[ranks]);
        }
    }
    return known[ranks];
}

static size_t draw_count(void)
{
    const uint64_t smallest = job_number("smallest", 0);
    const uint64_t range = job_number("largest", 20000) - smallest;
    const uint64_t bound = range >> draw(65 - __builtin_clzll(range | 1));
    return smallest + bound - draw(bound / 2 + 1);
}

/* Left to chance, all ranks would seldom have their buffers in one kind of memory. */
static void draw_places(struct call *call)
{
    const uint64_t common = draw(UINT32_MAX);
    const bool alike = draw(2);
    call->send = place_parse(
        job_list_item("kinds", "host", alike ? common : job_random(common, job_rank, 0)));
    call->receive = place_parse(
        job_list_item("kinds", "host", alike ? common : job_random(common, job_rank, 1)));
}

static struct plan draw_plan(MPI_Comm comm, enum collective collective)
{
    struct trial trial = {.comm = comm, .seed = draw(UINT64_MAX), .count = draw_count()};
    trial.call.in_place = strcmp(draw_item("in_place", "0,0,1"), "1") == 0;
    draw_places(&trial.call);
    struct plan plan = plan_of(&trial, 0);
    plan.collective = collective;
    plan.form = plan_parse_form(draw_item("forms", "blocking,nonblocking,persistent"));
    return plan;
}

static enum collective draw_collective(void)
{
    return plan_parse(draw(3) ? draw_item("collectives", COLLECTIVES)
                              : draw_item("beside", "allreduce,bcast,reduce,allgather"))
        .collective;
}

/* Starts the calls in one order, and completes them in an order of this rank's own. Only the
 * persistent ones are left for the next round, with new data. */
static void run_round(struct operation **operations, const struct plan *plans, size_t count,
                      bool is_late)
{
    usleep(is_late ? LATE_MICROSECONDS : 0);
    for (size_t i = 0; i < count; i++) {
        if (operations[i]) {
            operation_start(operations[i]);
        }
        if (operations[i] && job_number("freeing", 1) &&
            job_random(plans[i].seed, job_rank, 11) % 2) {
            operation_drop_arguments(operations[i]);
        }
    }
    size_t *order = job_shuffled(count, draw(UINT64_MAX));
    for (size_t *i = order; i < order + count; i++) {
        if (operations[*i]) {
            operation_finish(operations[*i]);
        }
        if (plans[*i].form == PERSISTENT) {
            operation_refill(operations[*i]);
        } else if (operations[*i]) {
            operation_free(operations[*i]);
            operations[*i] = NULL;
        }
    }
    free(order);
}

static void run_calls(MPI_Comm comm, int ranks, enum collective first)
{
    struct operation *operations[MOST_TOGETHER];
    struct plan plans[MOST_TOGETHER];
    const size_t count = 1 + draw(job_number("together", 4));
    REQUIRE(count <= MOST_TOGETHER, "together is at most %d", MOST_TOGETHER);
    for (size_t i = 0; i < count; i++) {
        plans[i] = draw_plan(comm, i == 0 ? first : draw_collective());
        operations[i] = operation_new(plans[i]);
    }
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    for (int round = 0; round < PERSISTENT_ROUNDS; round++) {
        const bool is_late = draw(2 * ranks) == (uint64_t)rank;
        run_round(operations, plans, count, is_late && round < 2);
    }
    for (size_t i = 0; i < count; i++) {
        if (operations[i]) {
            operation_free(operations[i]);
        }
    }
}

static void run_case(long number, MPI_Comm *warm)
{
    seed = job_random(job_number("seed", 1), 0, number);
    draws = 0;
    const int listed = (int)strtol(draw_item("ranks", "0"), NULL, 10);
    const int ranks = listed > 0 ? listed : 1 + (int)(seed % job_size);
    const bool is_cold = strcmp(draw_item("ages", "cold,warm"), "cold") == 0;
    REQUIRE(ranks <= job_size, "the job has fewer than %d ranks", ranks);
    job_set_heading("case %ld, %s: ", number, is_cold ? "cold" : "warm");

    const uint64_t order = draw(2) * seed;
    MPI_Comm comm = is_cold ? new_communicator(ranks, order) : warm_communicator(warm, ranks);
    if (comm != MPI_COMM_NULL) {
        const struct plan first = plan_parse(job_list_item("collectives", COLLECTIVES, number));
        run_calls(comm, ranks, first.collective);
    }
    if (comm != MPI_COMM_NULL && is_cold) {
        MPI_Comm_free(&comm);
    }
}

int main(int argc, char **argv)
{
    job_start(argc, argv);
    arithmetic_find_hosts();
    /* By size. MPI_COMM_SELF stands for one that is not made yet. */
    MPI_Comm *warm = (MPI_Comm *)job_alloc((job_size + 1U) * sizeof(MPI_Comm));
    for (int ranks = 0; ranks <= job_size; ranks++) {
        warm[ranks] = MPI_COMM_SELF;
    }
    const long first = job_number("first", 0);
    for (long number = first; number < first + job_number("cases", 200); number++) {
        run_case(number, warm);
    }
    free((void *)warm);
    return MPI_Finalize();
}
