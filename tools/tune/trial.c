/* SPDX-License-Identifier: BSD-3-Clause */
#include "trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_SIZES 12
#define ROUNDS 7
#define LEAST_ROUNDS 3 /* where single calls use the time up */
#define MOST_CALLS 2000

/* What a value must gain on the whole, and may lose at any size. */
#define LEAST_GAIN 1.02
#define NOISE 1.07

typedef struct {
    MPI_Comm comm;
    double times[MOST_SIZES][ROUNDS];
} runner_t;

typedef struct {
    const tuning_t *tuning;
    const trial_t *trial;
    int sizes, rounds;
    buffer_t send, receive;
    runner_t runners[MOST_VALUES + 1]; /* the present value is the last */
} race_t;

static _Noreturn void give_up(const char *name, const char *cause)
{
    fprintf(stderr, "xhd-tune: coll_xhd_%s: %s\n", name, cause);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static MPI_Comm open_runner(const race_t *race, int index)
{
    const tuning_t *tuning = race->tuning;
    xhd_setting_t settings[MOST_SETTINGS + 2] = {{"cold_calls", 0}};
    int count = 1 + tuning->chosen_count;
    MPI_Comm comm = MPI_COMM_NULL;

    memcpy(settings + 1, tuning->chosen, sizeof tuning->chosen);
    if (index < race->trial->value_count) {
        settings[count++] = (xhd_setting_t){race->trial->name, race->trial->values[index]};
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (!tuning->plugin->configure(comm, settings, count)) {
        give_up(race->trial->name, "the plugin refuses to try a value");
    }
    return comm;
}

/* Seconds per call on the slowest rank. As in the OSU benchmarks, barriers keep calls apart. */
static double time_calls(const race_t *race, MPI_Comm comm, size_t bytes, long calls)
{
    double seconds = 0;

    for (long i = 0; i < calls; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();

        MPI_Allreduce(race->send.data, race->receive.data, (int)(bytes / sizeof(float)), MPI_FLOAT,
                      MPI_SUM, comm);
        seconds += MPI_Wtime() - start;
    }
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds / (double)calls;
}

/* Also warms every runner up. */
static void compare_bits(const race_t *race, size_t bytes)
{
    const int present = race->trial->value_count;
    char *expected = memory_zeroed(bytes);

    for (int index = present; index >= 0; index--) {
        memset(race->receive.view, 0, bytes);
        buffer_upload(&race->receive, bytes);
        time_calls(race, race->runners[index].comm, bytes, 1);
        buffer_download(&race->receive, bytes);
        if (index == present) {
            memcpy(expected, race->receive.view, bytes);
        } else if (memcmp(expected, race->receive.view, bytes) != 0) {
            give_up(race->trial->name, "a value changes the result, which is a fault in xhd");
        }
    }
    free(expected);
}

/* The runners take turns, so that a noisy moment hits them alike. */
static void run(race_t *race, const int *entrants, int count, double seconds)
{
    const double each = seconds / (ROUNDS * race->sizes * count);
    MPI_Comm present = race->runners[race->trial->value_count].comm;
    const double start = MPI_Wtime();
    double elapsed = 0;

    for (int round = 0; round < LEAST_ROUNDS || (round < ROUNDS && elapsed < seconds); round++) {
        for (int size = 0; size < race->sizes; size++) {
            const size_t bytes = race->trial->shortest << size;
            const double fitting = each / 2 / time_calls(race, present, bytes, 1);
            const long calls = (long)fmin(fmax(fitting, 1), MOST_CALLS);

            for (int turn = 0; turn < count; turn++) {
                runner_t *runner = &race->runners[entrants[(round + turn) % count]];

                time_calls(race, runner->comm, bytes, 1 + calls / 8);
                runner->times[size][round] = time_calls(race, runner->comm, bytes, calls);
            }
        }
        race->rounds = round + 1;
        race->tuning->tick();
        elapsed = MPI_Wtime() - start;
        MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    }
}

static int compare(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

/* Over the present value, or 0 if it loses at some size. */
static double gain_of(const race_t *race, int index)
{
    const runner_t *present = &race->runners[race->trial->value_count];
    double product = 1;

    for (int size = 0; size < race->sizes; size++) {
        double ratios[ROUNDS];

        for (int round = 0; round < race->rounds; round++) {
            ratios[round] = present->times[size][round] / race->runners[index].times[size][round];
        }
        qsort(ratios, race->rounds, sizeof *ratios, compare);

        const double median = ratios[(race->rounds - 1) / 2];

        product *= median * NOISE < 1 ? 0 : median;
    }
    return pow(product, 1.0 / race->sizes);
}

static verdict_t judge(race_t *race)
{
    const int present = race->trial->value_count;
    verdict_t verdict = {-1, LEAST_GAIN};
    int entrants[MOST_VALUES + 1];

    for (int index = 0; index <= MOST_VALUES; index++) {
        entrants[index] = index;
    }
    run(race, entrants, present + 1, 0.7 * race->trial->seconds);
    for (int index = 0; index < present; index++) {
        if (gain_of(race, index) >= verdict.gain) {
            verdict = (verdict_t){index, gain_of(race, index)};
        }
    }
    /* The best of many may only have been lucky. */
    if (verdict.winner >= 0) {
        run(race, (int[]){verdict.winner, present}, 2, 0.3 * race->trial->seconds);
        verdict.gain = gain_of(race, verdict.winner);
    }
    return verdict.gain >= LEAST_GAIN ? verdict : (verdict_t){-1, 1};
}

/* Sums of these round, so another order would show. */
static void fill(const buffer_t *buffer, size_t bytes)
{
    int rank = 0;

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (size_t i = 0; i < bytes / sizeof(float); i++) {
        ((float *)buffer->view)[i] = 1 / (float)(1 + (i + 7 * (size_t)rank) % 1021);
    }
    buffer_upload(buffer, bytes);
}

verdict_t trial_run(const tuning_t *tuning, const trial_t *trial)
{
    race_t race = {tuning, trial, .send = buffer_allocate(trial->memory, trial->longest),
                   .receive = buffer_allocate(trial->memory, trial->longest)};

    fill(&race.send, trial->longest);
    for (int index = 0; index <= trial->value_count; index++) {
        race.runners[index].comm = open_runner(&race, index);
    }
    for (; race.sizes < MOST_SIZES && trial->shortest << race.sizes <= trial->longest;
         race.sizes++) {
        compare_bits(&race, trial->shortest << race.sizes);
    }
    const verdict_t verdict = judge(&race);

    for (int index = 0; index <= trial->value_count; index++) {
        MPI_Comm_free(&race.runners[index].comm);
    }
    buffer_free(&race.send);
    buffer_free(&race.receive);
    return verdict;
}
