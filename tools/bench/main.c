/* SPDX-License-Identifier: BSD-3-Clause
 *
 * xhd-bench: times MPI_Allreduce by the method of the OSU micro-benchmarks and checks the results.
 * It is a plain MPI program. Its own bookkeeping avoids MPI_Allreduce, so a broken allreduce
 * cannot hide a failure, and a library's statistics show the measured calls alone.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"
#include "options.h"
#include "pattern.h"

enum {
    EXIT_USAGE = 2,
    SHORT_VECTOR_BYTES = 8192,
    SHORT_VECTOR_CALLS = 1000,
    LONG_VECTOR_CALLS = 100,
    CALLS_PER_WARMUP = 10,
    GUARD_BYTES = 64,
};

typedef struct {
    const options_t *options;
    int rank;
    pattern_t pattern;
    buffer_t send, receive; /* in place, `send` is unused */
} bench_t;

typedef struct {
    long calls;
    double seconds; /* spent inside the calls */
} timing_t;

static size_t vector_bytes(const bench_t *bench)
{
    return bench->pattern.count * bench->pattern.type->size;
}

/* Gives the next call an input that no earlier one had, and poisons its output. */
static void prepare_buffers(bench_t *bench)
{
    size_t bytes = vector_bytes(bench);
    bench->pattern.seed++;
    memset(bench->receive.view, PATTERN_POISON, bytes + GUARD_BYTES);
    if (bench->options->in_place) {
        pattern_write_input(&bench->pattern, bench->rank, bench->receive.view);
    } else {
        pattern_write_input(&bench->pattern, bench->rank, bench->send.view);
        buffer_upload(&bench->send, bytes);
    }
    buffer_upload(&bench->receive, bytes + GUARD_BYTES);
}

static double time_calls(const bench_t *bench, long calls)
{
    const pattern_t *pattern = &bench->pattern;
    const void *send = bench->options->in_place ? MPI_IN_PLACE : bench->send.data;
    double seconds = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    for (long i = 0; i < calls; i++) {
        double start = MPI_Wtime();
        MPI_Allreduce(send, bench->receive.data, (int)pattern->count, pattern->type->handle,
                      pattern->operation->handle, MPI_COMM_WORLD);
        seconds += MPI_Wtime() - start;
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return seconds;
}

/* Makes `calls` calls or, under a cap, as many as fit but at least one. The calls then run in
 * growing batches whose lengths rank 0 decides, so that all ranks stop together. */
static timing_t time_within(const bench_t *bench, long calls, double cap)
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
        MPI_Bcast(&batch, 1, MPI_LONG, 0, MPI_COMM_WORLD);
    }
    return timing;
}

static timing_t measure(bench_t *bench)
{
    const options_t *options = bench->options;
    long calls = options->iterations;
    if (calls < 0) {
        calls = vector_bytes(bench) > SHORT_VECTOR_BYTES ? LONG_VECTOR_CALLS : SHORT_VECTOR_CALLS;
    }
    long warmup = options->warmup;
    if (warmup < 0) {
        warmup = (calls + CALLS_PER_WARMUP - 1) / CALLS_PER_WARMUP;
    }
    double warmup_cap = options->time_cap / CALLS_PER_WARMUP;
    prepare_buffers(bench);
    time_within(bench, warmup, warmup_cap);
    return time_within(bench, calls, options->time_cap - warmup_cap);
}

static bool own_result_is_right(const bench_t *bench)
{
    size_t bytes = vector_bytes(bench);
    buffer_download(&bench->receive, bytes + GUARD_BYTES);
    size_t wrong = pattern_first_wrong(&bench->pattern, bench->receive.view);
    if (wrong < bench->pattern.count) {
        (void)fprintf(stderr, "xhd-bench: rank %d: wrong result at %zu bytes, from element %zu\n",
                      bench->rank, bytes, wrong);
        return false;
    }
    const unsigned char *guard = (const unsigned char *)bench->receive.view + bytes;
    for (size_t i = 0; i < GUARD_BYTES; i++) {
        if (guard[i] != PATTERN_POISON) {
            (void)fprintf(stderr, "xhd-bench: rank %d: write past the end at %zu bytes\n",
                          bench->rank, bytes);
            return false;
        }
    }
    return true;
}

/* Checks what the timed calls left, unless they fed on their own output, and then one more call
 * on fresh input, which exposes stale data. All ranks return the same. */
static bool results_are_right(bench_t *bench)
{
    int own = bench->options->in_place || own_result_is_right(bench);
    prepare_buffers(bench);
    time_calls(bench, 1);
    own = own && own_result_is_right(bench);
    int all = 0;
    MPI_Reduce(&own, &all, 1, MPI_INT, MPI_MIN, 0, MPI_COMM_WORLD);
    MPI_Bcast(&all, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return all;
}

static void print_header(const bench_t *bench, const char *gpu)
{
    const options_t *options = bench->options;
    if (options->csv) {
        puts("bytes,latency_us,min_us,max_us,calls,check");
        return;
    }
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(library, &length);
    printf("# MPI_Allreduce: %s %s%s, %s memory, %d ranks\n", options->type->name,
           options->operation->name, options->in_place ? " in place" : "",
           memory_names[options->memory], bench->pattern.ranks);
    printf("# Library: %.*s\n", (int)strcspn(library, ",\n"), library);
    if (gpu) {
        printf("# GPU: %s\n", gpu);
    }
    printf("#%11s %14s %14s %14s %8s  %s\n", "bytes", "latency (us)", "fastest rank",
           "slowest rank", "calls", "check");
}

/* Collective. */
static void print_row(const bench_t *bench, timing_t timing, bool right)
{
    double own = timing.seconds * 1e6 / (double)timing.calls;
    double sum = 0;
    double least = 0;
    double most = 0;
    MPI_Reduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Reduce(&own, &least, 1, MPI_DOUBLE, MPI_MIN, 0, MPI_COMM_WORLD);
    MPI_Reduce(&own, &most, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (bench->rank == 0) {
        printf(bench->options->csv ? "%zu,%.3f,%.3f,%.3f,%ld,%s\n"
                                   : "%12zu %14.3f %14.3f %14.3f %8ld  %s\n",
               vector_bytes(bench), sum / bench->pattern.ranks, least, most, timing.calls,
               right ? "ok" : "WRONG");
        (void)fflush(stdout);
    }
}

static int run(const options_t *options, int rank, const char *gpu)
{
    bench_t bench = {
        .options = options,
        .rank = rank,
        .pattern = {.type = options->type, .operation = options->operation},
        .receive = buffer_allocate(options->memory, options->max_bytes + GUARD_BYTES),
    };
    if (!options->in_place) {
        bench.send = buffer_allocate(options->memory, options->max_bytes);
    }
    MPI_Comm_size(MPI_COMM_WORLD, &bench.pattern.ranks);
    if (rank == 0) {
        print_header(&bench, gpu);
    }
    int status = EXIT_SUCCESS;
    for (size_t bytes = options->min_bytes;; bytes *= options->factor) {
        bench.pattern.count = bytes / options->type->size;
        timing_t timing = measure(&bench);
        bool right = results_are_right(&bench);
        print_row(&bench, timing, right);
        if (!right) {
            status = EXIT_FAILURE;
        }
        if (bytes > options->max_bytes / options->factor) {
            break;
        }
    }
    buffer_free(&bench.send);
    buffer_free(&bench.receive);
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
