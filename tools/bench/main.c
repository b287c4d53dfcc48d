/* SPDX-License-Identifier: BSD-3-Clause
 *
 * xhd-bench: times collectives by the method of the OSU micro-benchmarks and checks the results.
 * It is a plain MPI program. Its own bookkeeping uses none of the calls that it can time, so a
 * broken one cannot hide a failure, and a library's statistics show the measured calls alone.
 */
#include <ctype.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"
#include "collective.h"
#include "options.h"
#include "pattern.h"

enum {
    EXIT_USAGE = 2,
    SHORT_VECTOR_BYTES = 8192,
    SHORT_VECTOR_CALLS = 1000,
    LONG_VECTOR_CALLS = 100,
    CALLS_PER_WARMUP = 10,
};

typedef struct {
    const options_t *options;
    int rank, ranks;
    size_t bytes; /* the size being measured */
    call_t call;
} bench_t;

typedef struct {
    long calls;
    double seconds; /* spent inside the calls */
} timing_t;

typedef struct {
    double sum, least, most;
} summary_t;

/* Collective; the answer is for rank 0 alone. */
static summary_t summarize(const bench_t *bench, double own)
{
    double *all = memory_zeroed((size_t)bench->ranks * sizeof *all);
    MPI_Gather(&own, 1, MPI_DOUBLE, all, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    summary_t summary = {0, own, own};
    for (int rank = 0; rank < bench->ranks; rank++) {
        summary.sum += all[rank];
        summary.least = all[rank] < summary.least ? all[rank] : summary.least;
        summary.most = all[rank] > summary.most ? all[rank] : summary.most;
    }
    free(all);
    return summary;
}

/* Collective; gives every rank the value that rank 0 passes. */
static long decide(const bench_t *bench, long value)
{
    long *copies = memory_zeroed((size_t)bench->ranks * sizeof *copies);
    for (int rank = 0; rank < bench->ranks; rank++) {
        copies[rank] = value;
    }
    MPI_Scatter(copies, 1, MPI_LONG, &value, 1, MPI_LONG, 0, MPI_COMM_WORLD);
    free(copies);
    return value;
}

static double time_calls(bench_t *bench, long calls)
{
    double seconds = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    for (long i = 0; i < calls; i++) {
        double start = MPI_Wtime();
        call_run(&bench->call);
        seconds += MPI_Wtime() - start;
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return seconds;
}

/* Makes `calls` calls or, under a cap, as many as fit but at least one. The calls then run in
 * growing batches whose lengths rank 0 decides, so that all ranks stop together. */
static timing_t time_within(bench_t *bench, long calls, double cap)
{
    if (cap == 0 || calls == 0) {
        return (timing_t){calls, time_calls(bench, calls)};
    }
    timing_t timing = {0, 0};
    double start = MPI_Wtime();
    for (long batch = 1; batch > 0;) {
        timing.seconds += time_calls(bench, batch);
        timing.calls += batch;
        double elapsed = MPI_Wtime() - start;
        double affordable = (cap - elapsed) / elapsed * (double)timing.calls;
        batch = calls - timing.calls < 4 * timing.calls ? calls - timing.calls : 4 * timing.calls;
        if (affordable < (double)batch) {
            batch = affordable > 0 ? (long)affordable : 0;
        }
        batch = decide(bench, batch);
    }
    return timing;
}

static timing_t measure(bench_t *bench)
{
    const options_t *options = bench->options;
    long calls = options->iterations;
    if (calls < 0) {
        calls = bench->bytes > SHORT_VECTOR_BYTES ? LONG_VECTOR_CALLS : SHORT_VECTOR_CALLS;
    }
    long warmup = options->warmup;
    if (warmup < 0) {
        warmup = (calls + CALLS_PER_WARMUP - 1) / CALLS_PER_WARMUP;
    }
    double warmup_cap = options->time_cap / CALLS_PER_WARMUP;
    call_prepare(&bench->call);
    time_within(bench, warmup, warmup_cap);
    return time_within(bench, calls, options->time_cap - warmup_cap);
}

/* Checks what the timed calls left, unless they fed on their own output, and then one more call
 * on fresh input, which exposes stale data. All ranks return the same. */
static bool results_are_right(bench_t *bench)
{
    call_t *call = &bench->call;
    bool own = bench->options->in_place || call_result_is_right(call, bench->bytes);
    call_prepare(call);
    time_calls(bench, 1);
    own = own && call_result_is_right(call, bench->bytes);
    return decide(bench, summarize(bench, own).least > 0);
}

static void print_preamble(const options_t *options, const char *gpu)
{
    if (options->csv) {
        puts("bytes,latency_us,min_us,max_us,calls,check,collective");
        return;
    }
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(library, &length);
    printf("# Library: %.*s\n", (int)strcspn(library, ",\n"), library);
    if (gpu) {
        printf("# GPU: %s\n", gpu);
    }
}

static void print_header(const bench_t *bench, const collective_t *collective)
{
    const options_t *options = bench->options;
    bool reduces = collective->kind < ALLGATHER;
    printf("# %s%c%s: %s%s%s%s, %s memory, %d ranks\n",
           collective_is_plain(collective) ? "MPI_" : "", toupper(collective->name[0]),
           collective->name + 1, options->type->name, reduces ? " " : "",
           reduces ? options->operation->name : "",
           options->in_place && collective->kind != BCAST ? " in place" : "",
           memory_names[options->memory], bench->ranks);
    printf("#%11s %14s %14s %14s %8s  %s\n", "bytes", "latency (us)", "fastest rank",
           "slowest rank", "calls", "check");
}

/* Collective. */
static void print_row(const bench_t *bench, timing_t timing, bool right)
{
    summary_t latency = summarize(bench, timing.seconds * 1e6 / (double)timing.calls);
    if (bench->rank != 0) {
        return;
    }
    bool csv = bench->options->csv;
    printf(csv ? "%zu,%.3f,%.3f,%.3f,%ld,%s,%s\n" : "%12zu %14.3f %14.3f %14.3f %8ld  %s%s\n",
           bench->bytes, latency.sum / bench->ranks, latency.least, latency.most, timing.calls,
           right ? "ok" : "WRONG", csv ? bench->call.collective->name : "");
    (void)fflush(stdout);
}

/* Whether all results were right. */
static bool run_sizes(bench_t *bench, const collective_t *collective)
{
    const options_t *options = bench->options;
    if (bench->rank == 0 && !options->csv) {
        print_header(bench, collective);
    }
    bool all_right = true;
    for (size_t bytes = options->min_bytes;; bytes *= options->factor) {
        pattern_t pattern = {.type = options->type,
                             .operation = options->operation,
                             .ranks = bench->ranks,
                             .count = bytes / options->type->size,
                             .seed = bench->call.pattern.seed};
        bench->bytes = pattern.count * options->type->size;
        bench->call = call_create(collective, pattern, options->memory, options->in_place);
        timing_t timing = measure(bench);
        bool right = results_are_right(bench);
        print_row(bench, timing, right);
        call_destroy(&bench->call);
        all_right = all_right && right;
        if (bytes > options->max_bytes / options->factor) {
            return all_right;
        }
    }
}

static int run(const options_t *options, int rank, const char *gpu)
{
    bench_t bench = {.options = options, .rank = rank};
    MPI_Comm_size(MPI_COMM_WORLD, &bench.ranks);
    if (rank == 0) {
        print_preamble(options, gpu);
    }
    int status = EXIT_SUCCESS;
    for (const collective_t *collective = collectives; collective->name; collective++) {
        bool chosen = options->collective ? options->collective == collective
                                          : collective_is_plain(collective);
        if (chosen && !run_sizes(&bench, collective)) {
            status = EXIT_FAILURE;
        }
    }
    return status;
}

int main(int argc, char **argv)
{
    options_t options;
    bool valid = options_parse(&options, argc, argv);
    bool runs = valid && !options.help;
    const char *gpu = runs && options.memory != MEMORY_HOST ? memory_start_gpu() : NULL;

    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int status = valid ? EXIT_SUCCESS : EXIT_USAGE;
    if (runs) {
        status = run(&options, rank, gpu);
    } else if (rank == 0 && valid) {
        (void)fputs(options_help, stdout);
    } else if (rank == 0) {
        (void)fprintf(stderr, "xhd-bench: %s (see --help)\n", options.error);
    }
    MPI_Finalize();
    return status;
}
