/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Results against the tree, with the groups taken from the host names that the ranks really have.
 * Takes the options of a sweep, and flat=1 to expect the flat tree whatever the placement.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/job.h"
#include "support/sweep.h"

/* For each rank, the lowest rank on its host. For free(). */
static int *groups_by_host(void)
{
    char(*names)[MPI_MAX_PROCESSOR_NAME] = job_alloc((size_t)job_size * sizeof *names);
    int length = 0;
    MPI_Get_processor_name(names[job_rank], &length);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, names, sizeof *names, MPI_CHAR, MPI_COMM_WORLD);
    int *group = job_alloc((size_t)job_size * sizeof *group);
    for (int rank = 0; rank < job_size; rank++) {
        while (strcmp(names[group[rank]], names[rank]) != 0) {
            group[rank]++;
        }
    }
    free(names);
    return group;
}

static void show(void)
{
    int *group = groups_by_host();
    printf("placed: rank=%d group=%d\n", job_rank, group[job_rank]);
    free(group);
}

static void check_sum(const struct trial *trial)
{
    struct reduction reduction = trial_float_sum(trial);
    int *group = groups_by_host();
    reduction.group = job_number("flat", 0) ? NULL : group;
    tree_check(&reduction, trial->call, trial->comm);
    free(group);
}

static void sum(void)
{
    sweep(check_sum);
}

/* Neither commutative nor associative, so the result tells both the order and the tree's shape. */
static uint32_t entangle(uint32_t left, uint32_t right)
{
    return (uint32_t)job_random(0, left, right);
}

static void entangle_for_tree(const struct reduction *self, void *left, const void *right)
{
    for (size_t i = 0; i < self->count; i++) {
        ((uint32_t *)left)[i] = entangle(((uint32_t *)left)[i], ((const uint32_t *)right)[i]);
    }
}

static void entangle_for_mpi(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++) {
        ((uint32_t *)right)[i] = entangle(((uint32_t *)left)[i], ((uint32_t *)right)[i]);
    }
}

static void check_ordered(const struct trial *trial)
{
    int *group = groups_by_host();
    bool consecutive = true;
    for (int rank = 1; rank < job_size; rank++) {
        consecutive = consecutive && group[rank] >= group[rank - 1];
    }
    struct reduction reduction = trial_float_sum(trial);
    reduction.type = MPI_UINT32_T;
    reduction.combine = entangle_for_tree;
    reduction.group = job_number("flat", 0) || !consecutive ? NULL : group;
    MPI_Op_create(entangle_for_mpi, 0, &reduction.op);
    tree_check(&reduction, trial->call, trial->comm);
    MPI_Op_free(&reduction.op);
    free(group);
}

static void ordered(void)
{
    sweep(check_ordered);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"show", show}, {"sum", sum}, {"ordered", ordered}};
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
