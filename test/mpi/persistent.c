/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Persistent calls, whose requests are matched by the order of their making and not of their
 * starts. Every scenario is a sweep (support/sweep.h) on a new communicator, and takes the options
 * of support/plan.h. Of the names in `calls`, only the collective counts.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/job.h"
#include "support/operation.h"

enum {
    ROUNDS = 3
};

static struct plan draw_plan(const struct trial *trial, size_t turn, enum form form)
{
    struct plan plan = plan_of(trial, job_random(trial->seed, 1, turn));
    plan.form = form;
    return plan;
}

static void make(const struct trial *trial, struct operation **operations, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        operations[i] = operation_new(draw_plan(trial, i, PERSISTENT));
    }
}

static void free_in_own_order(struct operation **operations, size_t count)
{
    size_t *order = job_shuffled(count, count);
    for (size_t i = 0; i < count; i++) {
        operation_free(operations[order[i]]);
    }
    free(order);
}

static void finish_and_refill(struct operation *operation)
{
    operation_finish(operation);
    operation_refill(operation);
}

static void run_rounds(struct operation *operation, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        operation_start(operation);
        finish_and_refill(operation);
    }
}

static void check_restarted(const struct trial *trial)
{
    struct operation *operation = operation_new(draw_plan(trial, 0, PERSISTENT));
    run_rounds(operation, 12);
    operation_free(operation);
}

static void start_in_own_order(struct operation **operations, size_t count, uint64_t seed,
                               bool at_once)
{
    struct operation **shuffled = (struct operation **)job_alloc(count * sizeof(void *));
    size_t *order = job_shuffled(count, seed);
    for (size_t i = 0; i < count; i++) {
        shuffled[i] = operations[order[i]];
        if (!at_once) {
            operation_start(shuffled[i]);
        }
    }
    if (at_once) {
        operation_start_all(shuffled, count);
    }
    free(order);
    order = job_shuffled(count, ~seed);
    for (size_t i = 0; i < count; i++) {
        finish_and_refill(operations[order[i]]);
    }
    free(order);
    free((void *)shuffled);
}

static void check_any_order(const struct trial *trial)
{
    struct operation *operations[9];
    make(trial, operations, LENGTH(operations));
    for (int round = 0; round < ROUNDS; round++) {
        bool at_once = (round + trial->rank) % 2;
        start_in_own_order(operations, LENGTH(operations), trial->seed + (uint64_t)round, at_once);
    }
    free_in_own_order(operations, LENGTH(operations));
}

/* B must finish on every rank while A has started on one alone. */
static void check_overtaken(const struct trial *trial)
{
    struct operation *pair[2];
    make(trial, pair, LENGTH(pair));
    for (int round = 0; round < 2 * trial->ranks; round++) {
        struct operation *a = pair[round % 2], *b = pair[1 - round % 2];
        bool early = trial->rank == round / 2;
        if (early) {
            operation_start(a);
        }
        run_rounds(b, 1);
        if (!early) {
            operation_start(a);
        }
        finish_and_refill(a);
    }
    free_in_own_order(pair, LENGTH(pair));
}

static void check_around_other_calls(const struct trial *trial)
{
    struct operation *operation = operation_new(draw_plan(trial, 0, PERSISTENT));
    for (int round = 0; round < 4; round++) {
        bool early = (round + trial->rank) % 2;
        if (early) {
            operation_start(operation);
        }
        operation_run(draw_plan(trial, (size_t)round + 1, round < 2 ? BLOCKING : NONBLOCKING));
        if (!early) {
            operation_start(operation);
        }
        finish_and_refill(operation);
    }
    operation_free(operation);
}

static void check_freed_unstarted(const struct trial *trial)
{
    struct operation *operations[5];
    make(trial, operations, LENGTH(operations));
    int done = 0;
    MPI_Test(operation_request(operations[1]), &done, MPI_STATUS_IGNORE);
    REQUIRE(done, "an inactive request counts as complete");
    free_in_own_order(operations + 1, LENGTH(operations) - 1);
    struct operation *later = operation_new(draw_plan(trial, LENGTH(operations), PERSISTENT));
    run_rounds(later, 1);
    run_rounds(operations[0], 1);
    operation_free(later);
    operation_free(operations[0]);
}

static void check_arguments_freed_after_init(const struct trial *trial)
{
    for (enum arithmetic arithmetic = AFFINE; arithmetic <= SLICED; arithmetic++) {
        struct plan plan = draw_plan(trial, arithmetic, PERSISTENT);
        plan.arithmetic = arithmetic;
        struct operation *operation = operation_new(plan);
        operation_drop_arguments(operation);
        run_rounds(operation, ROUNDS);
        operation_free(operation);
    }
}

static size_t shared_bytes(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    REQUIRE(maps, "cannot open /proc/self/maps");
    size_t bytes = 0;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        char *rest = NULL;
        size_t start = strtoul(line, &rest, 16);
        size_t end = strtoul(rest + 1, &rest, 16);
        bytes += strncmp(rest, " rw-s", strlen(" rw-s")) == 0 ? end - start : 0;
    }
    free(line);
    fclose(maps);
    return bytes;
}

/* Prints the shared memory that they made this rank map. */
static void check_a_hundred(const struct trial *trial)
{
    struct operation *operations[100];
    size_t before = shared_bytes();
    make(trial, operations, LENGTH(operations));
    start_in_own_order(operations, LENGTH(operations), trial->seed, true);
    start_in_own_order(operations, LENGTH(operations), trial->seed + 1, false);
    printf("mapped: rank=%d shared=%zu\n", trial->rank, shared_bytes() - before);
    free_in_own_order(operations, LENGTH(operations));
}

static const struct check cases[] = {
    {"restarted", check_restarted},
    {"any_order", check_any_order},
    {"overtaken", check_overtaken},
    {"around_other_calls", check_around_other_calls},
    {"freed_unstarted", check_freed_unstarted},
    {"arguments_freed_after_init", check_arguments_freed_after_init},
    {"a_hundred", check_a_hundred},
};

static void check_on_new_communicator(const struct trial *trial)
{
    struct trial own = *trial;
    MPI_Comm_dup(trial->comm, &own.comm);
    cases[job_scenario].run(&own);
    MPI_Comm_free(&own.comm);
}

int main(int argc, char **argv)
{
    struct check checks[LENGTH(cases)];
    for (size_t i = 0; i < LENGTH(cases); i++) {
        checks[i] = (struct check){cases[i].name, check_on_new_communicator};
    }
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
