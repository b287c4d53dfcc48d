/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Turns the options into trials. Counts vary fastest, so one communicator keeps changing its path.
 */
#include "sweep.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

static struct call call_of(const char *layout, int rank)
{
    const char *mine = layout;
    for (int i = 0; i < rank; i++) {
        const char *slash = strchr(mine, '/');
        mine = slash ? slash + 1 : layout;
    }
    char send[64];
    snprintf(send, sizeof send, "%.*s", (int)strcspn(mine, "/"), mine);
    char *receive = strchr(send, ':');
    if (receive) {
        *receive++ = '\0';
    }
    return (struct call){.send = place_parse(send),
                         .receive = place_parse(receive ? receive : send)};
}

static void run_count(struct trial *trial, const char *layout, void (*check)(const struct trial *))
{
    for (size_t i = 0; i < job_list_length("in_place", "0,1"); i++) {
        trial->call.in_place = strcmp(job_list_item("in_place", "0,1", i), "1") == 0;
        trial->seed++;
        snprintf(trial->description, sizeof trial->description,
                 "rank %d of %d, %s, count %zu, %s place", trial->rank, trial->ranks, layout,
                 trial->count, trial->call.in_place ? "in" : "out of");
        job_describe("%s", trial->description);
        check(trial);
    }
}

static void run_layout(struct trial *trial, const char *layout, void (*check)(const struct trial *))
{
    trial->call = call_of(layout, trial->rank);
    for (size_t i = 0; i < job_list_length("counts", "1"); i++) {
        char *end = NULL;
        size_t first = strtoul(job_list_item("counts", "1", i), &end, 10);
        size_t last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        REQUIRE(*end == '\0' && first <= last, "item %zu of counts is not N or FIRST-LAST", i);
        for (trial->count = first; trial->count <= last; trial->count++) {
            run_count(trial, layout, check);
        }
    }
}

static void run_communicator(MPI_Comm comm, uint64_t seed, void (*check)(const struct trial *))
{
    struct trial trial = {.comm = comm, .seed = seed};
    MPI_Comm_rank(comm, &trial.rank);
    MPI_Comm_size(comm, &trial.ranks);
    int *group = tree_groups(trial.ranks, (int)job_number("node_size", trial.ranks));
    trial.group = group;
    for (size_t i = 0; i < job_list_length("layouts", "host"); i++) {
        char layout[64];
        snprintf(layout, sizeof layout, "%s", job_list_item("layouts", "host", i));
        run_layout(&trial, layout, check);
    }
    free(group);
}

void sweep(void (*check)(const struct trial *trial))
{
    static uint64_t sweeps;
    if (!job_option("splits", NULL)) {
        run_communicator(MPI_COMM_WORLD, ++sweeps << 32, check);
        return;
    }
    for (size_t i = 0; i < job_list_length("splits", ""); i++) {
        long first_ranks = strtol(job_list_item("splits", "", i), NULL, 10);
        MPI_Comm comm = MPI_COMM_NULL;
        MPI_Comm_split(MPI_COMM_WORLD, job_rank < first_ranks, -job_rank, &comm);
        run_communicator(comm, ++sweeps << 32, check);
        MPI_Comm_free(&comm);
    }
}

static const struct check *main_checks;

static void sweep_running_scenario(void)
{
    sweep(main_checks[job_scenario].run);
}

int sweep_main(int argc, char **argv, const struct check *checks, size_t count)
{
    main_checks = checks;
    struct scenario *scenarios = job_alloc(count * sizeof *scenarios);
    for (size_t i = 0; i < count; i++) {
        scenarios[i] = (struct scenario){checks[i].name, sweep_running_scenario};
    }
    int status = job_main(argc, argv, scenarios, count);
    free(scenarios);
    return status;
}

struct reduction trial_float_sum(const struct trial *trial)
{
    struct reduction sum = tree_float_sum(trial->count, trial->seed);
    sum.group = trial->group;
    return sum;
}

void trial_check_float_sum(const struct trial *trial)
{
    struct reduction sum = trial_float_sum(trial);
    tree_check(&sum, trial->call, trial->comm);
}

struct constants {
    struct reduction reduction; /* first, so that a callback can find the rest */
    const void *mine;
    const void *expected;
};

static void repeat(const struct reduction *reduction, char *elements, const void *element)
{
    for (size_t i = 0; i < reduction->count; i++) {
        memcpy(elements + i * reduction->extent, element, reduction->extent);
    }
}

static void constant_input(const struct reduction *self, int rank, void *elements)
{
    (void)rank;
    repeat(self, elements, ((const struct constants *)self)->mine);
}

static void constant_result(const struct reduction *self, void *left, const void *right)
{
    (void)right;
    repeat(self, left, ((const struct constants *)self)->expected);
}

void trial_check_constant(const struct trial *trial, struct reduction reduction, const void *mine,
                          const void *expected)
{
    REQUIRE(trial->ranks > 1, "this needs two ranks or more");
    reduction.count = trial->count;
    reduction.input = constant_input;
    reduction.combine = constant_result;
    struct constants constants = {reduction, mine, expected};
    tree_check(&constants.reduction, trial->call, trial->comm);
}
