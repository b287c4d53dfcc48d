/* SPDX-License-Identifier: BSD-3-Clause */
#include "trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MOST_SIZES 12
#define MOST_CASES (MOST_SIZES * BARRIER)
#define ROUNDS 7
#define LEAST_ROUNDS 3 /* where single calls use the time up */
#define MOST_CALLS 2000
#define TICKS 7

/* What a value must gain on the whole, and may lose in any collective or at any size. */
#define LEAST_GAIN 1.02
#define NOISE 1.07

typedef struct {
    const collective_t *collective;
    int size; /* how often the shortest is doubled */
} case_t;

typedef struct {
    MPI_Comm comm;
    double gains[MOST_CASES]; /* over the present value */
} runner_t;

typedef struct {
    const tuning_t *tuning;
    const trial_t *trial;
    case_t cases[MOST_CASES];
    int case_count;
    runner_t runners[MOST_VALUES + 1]; /* the present value is the last */
} race_t;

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
        fail("coll_xhd_%s: the plugin refuses to try a value", race->trial->name);
    }
    return comm;
}

static call_t open_case(const race_t *race, case_t which)
{
    const collective_t *collective = which.collective;
    pattern_t pattern = {.type = &element_types[0], .operation = &operations[0]};
    size_t count = (race->trial->shortest << which.size) / sizeof(float);

    MPI_Comm_size(MPI_COMM_WORLD, &pattern.ranks);
    if (!collective_reduces(collective) && collective->kind != BCAST) {
        count = (count + pattern.ranks - 1) / pattern.ranks;
    }
    return call_create(collective, pattern, count, race->trial->memory, false);
}

/* Always the same input. Its sums round, so another order would show. */
static void fill(call_t *call)
{
    call->pattern.seed = 0;
    call_prepare(call);
    if (collective_reduces(call->collective)) {
        for (size_t i = 0; i < call->layout.inputs; i++) {
            ((float *)call->send.view)[i] = 1 / (float)(1 + (i + 7 * (size_t)call->rank) % 1021);
        }
        buffer_upload(&call->send, call_bytes_of(call, call->layout.inputs));
    }
}

/* Seconds per call on the slowest rank. As in the OSU benchmarks, barriers keep calls apart. Host
 * data is fresh, since the best settings differ for data that stays in the receiver's cache. */
static double time_calls(call_t *call, MPI_Comm comm, long calls)
{
    const bool on_host = call->receive.kind == MEMORY_HOST;
    double seconds = 0;

    call->comm = comm;
    for (long i = 0; i < calls; i++) {
        if (on_host) {
            call_read_result(call);
            call_write_input(call);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();

        call_run(call);
        seconds += MPI_Wtime() - start;
    }
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds / (double)calls;
}

/* Also warms the entrants up. The present value is the last of them. */
static void compare_bits(const race_t *race, call_t *call, const int *entrants, int count)
{
    const size_t bytes = call_bytes_of(call, layout_results(&call->layout));
    char *expected = memory_zeroed(bytes + 1);

    for (int turn = count - 1; turn >= 0; turn--) {
        fill(call);
        time_calls(call, race->runners[entrants[turn]].comm, 1);
        buffer_download(&call->receive, bytes + GUARD_BYTES);
        if (turn == count - 1) {
            memcpy(expected, call->receive.view, bytes);
        } else if (memcmp(expected, call->receive.view, bytes) != 0) {
            fail("coll_xhd_%s: a value changes the result of %s, which is a fault in xhd",
                 race->trial->name, call->collective->name);
        }
    }
    free(expected);
}

static int compare(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

/* The entrants take turns, so that a noisy moment hits them alike. */
static void run_case(race_t *race, int index, const int *entrants, int count, double seconds)
{
    call_t call = open_case(race, race->cases[index]);
    double times[MOST_VALUES + 1][ROUNDS] = {{0}};
    int rounds = 0;

    compare_bits(race, &call, entrants, count);
    const double fitting =
        seconds / 2 / count / time_calls(&call, race->runners[entrants[count - 1]].comm, 1);
    const long calls = (long)fmin(fmax(fitting / ROUNDS, 1), MOST_CALLS);

    for (; rounds < LEAST_ROUNDS || (rounds < ROUNDS && rounds < fitting); rounds++) {
        for (int turn = 0; turn < count; turn++) {
            const int entrant = (rounds + turn) % count;
            MPI_Comm comm = race->runners[entrants[entrant]].comm;

            time_calls(&call, comm, 1 + calls / 8);
            times[entrant][rounds] = time_calls(&call, comm, calls);
        }
    }
    for (int entrant = 0; entrant < count - 1; entrant++) {
        double ratios[ROUNDS];

        for (int round = 0; round < rounds; round++) {
            ratios[round] = times[count - 1][round] / times[entrant][round];
        }
        qsort(ratios, rounds, sizeof *ratios, compare);
        race->runners[entrants[entrant]].gains[index] = ratios[(rounds - 1) / 2];
    }
    call_destroy(&call);
}

static void run(race_t *race, const int *entrants, int count, double seconds)
{
    for (int index = 0, ticks = 0; index < race->case_count; index++) {
        run_case(race, index, entrants, count, seconds / race->case_count);
        for (; ticks < TICKS * (index + 1) / race->case_count; ticks++) {
            race->tuning->tick();
        }
    }
}

/* By geometric mean over the cases of that collective or that size, or over all if `like` is NULL.
 */
static double mean_gain(const race_t *race, int index, const case_t *like)
{
    double sum = 0;
    int count = 0;

    for (int i = 0; i < race->case_count; i++) {
        const case_t *each = &race->cases[i];

        if (like == NULL || each->collective == like->collective || each->size == like->size) {
            sum += log(race->runners[index].gains[i]);
            count++;
        }
    }
    return exp(sum / count);
}

/* Over the present value, or 0 if it loses in some collective or at some size. */
static double gain_of(const race_t *race, int index)
{
    for (const case_t *each = race->cases; each < race->cases + race->case_count; each++) {
        if (mean_gain(race, index, &(case_t){each->collective, -1}) * NOISE < 1 ||
            mean_gain(race, index, &(case_t){NULL, each->size}) * NOISE < 1) {
            return 0;
        }
    }
    return mean_gain(race, index, NULL);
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

/* The least that it takes to race one collective at all sizes, judging by the allreduce. */
static double seconds_for_one(const race_t *race, int sizes)
{
    const int calls_per_runner = 2 * LEAST_ROUNDS + 1, present = race->trial->value_count;
    call_t call = open_case(race, (case_t){&collectives[0], sizes - 1});

    fill(&call);
    time_calls(&call, race->runners[present].comm, 1);
    const double longest = time_calls(&call, race->runners[present].comm, 1);

    call_destroy(&call);
    /* All shorter sizes together take as long as the longest, and so does touching the data. */
    return 4 * longest * calls_per_runner * (present + 1);
}

/* Where time is short, each collective gets only some of the sizes, and the next one others. */
static void choose_cases(race_t *race)
{
    const trial_t *trial = race->trial;
    int sizes = 1, chosen = 0;

    while (sizes < MOST_SIZES && trial->shortest << sizes <= trial->longest) {
        sizes++;
    }
    const double needed = seconds_for_one(race, sizes) * __builtin_popcount(trial->kinds);
    const int stride = (int)fmin(fmax(round(needed / trial->seconds), 1), sizes);

    for (const collective_t *collective = collectives; collective->name; collective++) {
        if (collective->form == BLOCKING && (trial->kinds >> collective->kind & 1)) {
            for (int size = chosen++ % stride; size < sizes; size += stride) {
                race->cases[race->case_count++] = (case_t){collective, size};
            }
        }
    }
}

verdict_t trial_run(const tuning_t *tuning, const trial_t *trial)
{
    race_t race = {.tuning = tuning, .trial = trial};

    for (int index = 0; index <= trial->value_count; index++) {
        race.runners[index].comm = open_runner(&race, index);
    }
    choose_cases(&race);
    const verdict_t verdict = judge(&race);

    for (int index = 0; index <= trial->value_count; index++) {
        MPI_Comm_free(&race.runners[index].comm);
    }
    return verdict;
}
