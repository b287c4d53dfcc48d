/* SPDX-License-Identifier: BSD-3-Clause
 *
 * xhd-bench: times collectives by the method of the OSU micro-benchmarks and checks the results.
 * It is a plain MPI program, which any mpicc builds together with libxhd.
 */
#include <ctype.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "buffer.h"
#include "collective.h"
#include "distance.h"
#include "options.h"
#include "pattern.h"
#include "probe.h"
#include "world.h"

enum {
    EXIT_USAGE = 2,
    EXIT_NO_DISTANCE = 3,
    SHORT_VECTOR_BYTES = 8192,
    SHORT_VECTOR_CALLS = 1000,
    LONG_VECTOR_CALLS = 100,
    CALLS_PER_WARMUP = 10,
    LATE_MICROSECONDS = 1000,
};

typedef struct {
    long calls;
    double seconds; /* spent inside the calls */
} timing_t;

typedef struct {
    const options_t *options;
    world_t world;
    probe_t probe;
    distances_t distances;
    size_t bytes; /* the size being measured */
    call_t call;
    timing_t timing;
    bool wrong; /* some result was */
} bench_t;

static double time_calls(bench_t *bench, long calls)
{
    double seconds = 0;
    for (long i = 0; i < calls; i++) {
        /* Writing and reading come between barriers, so that they overlap no rank's call. */
        if (bench->options->fresh) {
            call_write_input(&bench->call);
        }
        if (bench->options->fresh || i == 0) {
            world_barrier(&bench->world);
        }
        double start = MPI_Wtime();
        call_run(&bench->call);
        seconds += MPI_Wtime() - start;
        world_barrier(&bench->world);
        if (bench->options->fresh) {
            call_read_result(&bench->call);
        }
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
        batch = (long)world_decide(&bench->world, (double)batch);
    }
    return timing;
}

static void measure(void *context)
{
    bench_t *bench = context;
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
    bench->timing = time_within(bench, calls, options->time_cap - warmup_cap);
}

/* The last rank enters late, and no other may leave sooner than that. Each rank starts its clock
 * before the last one begins to wait, so the clocks need not agree. */
static bool barrier_holds(bench_t *bench)
{
    double start = MPI_Wtime();
    world_barrier(&bench->world);
    if (bench->world.rank == bench->world.ranks - 1) {
        usleep(2 * LATE_MICROSECONDS);
    }
    call_run(&bench->call);
    bool held = (MPI_Wtime() - start) * 1e6 >= LATE_MICROSECONDS;
    if (!held) {
        (void)fprintf(stderr, "xhd-bench: rank %d: left the barrier before all had entered\n",
                      bench->world.rank);
    }
    return held;
}

/* Checks what the timed calls left, unless they fed on their own output, and then one more call
 * on fresh input, which exposes stale data. All ranks return the same. */
static bool results_are_right(bench_t *bench)
{
    call_t *call = &bench->call;
    if (call->collective->kind == BARRIER) {
        return world_summarize(&bench->world, barrier_holds(bench)).least > 0;
    }
    bool own = bench->options->in_place || call_result_is_right(call, bench->bytes);
    call_prepare(call);
    time_calls(bench, 1);
    own = own && call_result_is_right(call, bench->bytes);
    return world_summarize(&bench->world, own).least > 0;
}

static void print_preamble(const bench_t *bench, const char *gpu)
{
    const options_t *options = bench->options;
    if (options->csv) {
        puts("bytes,latency_us,min_us,max_us,calls,check,collective,algbw_gb_s,busbw_gb_s");
        return;
    }
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(library, &length);
    printf("# Library: %.*s\n", (int)strcspn(library, ",\n"), library);
    if (gpu) {
        printf("# GPU: %s\n", gpu);
    }
    if (options->distance != DISTANCE_ANY) {
        printf("# Distance: %s; a cache line takes %.0f ns near and %.0f ns far\n",
               distance_names[options->distance], bench->distances.near, bench->distances.far);
    }
}

static void print_header(const bench_t *bench, const collective_t *collective)
{
    const options_t *options = bench->options;
    bool reduces = collective->kind < ALLGATHER;
    printf("# %s%c%s: ", collective_is_plain(collective) ? "MPI_" : "",
           toupper(collective->name[0]), collective->name + 1);
    if (collective->kind != BARRIER) {
        printf("%s%s%s%s, %s memory, %s", options->type->name, reduces ? " " : "",
               reduces ? options->operation->name : "",
               options->in_place && collective->kind != BCAST ? " in place" : "",
               memory_names[options->memory], options->fresh ? "fresh data, " : "");
    }
    printf("%d ranks\n", bench->world.ranks);
    printf("#%11s %14s %14s %14s %8s  %-5s %10s %10s\n", "bytes", "latency (us)", "fastest rank",
           "slowest rank", "calls", "check", "algbw", "busbw");
}

/* Collective. */
static void print_row(const bench_t *bench, bool right)
{
    timing_t timing = bench->timing;
    summary_t latency = world_summarize(&bench->world, timing.seconds * 1e6 / (double)timing.calls);
    if (bench->world.rank != 0) {
        return;
    }
    bool csv = bench->options->csv;
    double microseconds = latency.sum / bench->world.ranks;
    double algbw = (double)call_bytes(&bench->call) / (microseconds * 1e3);
    printf(csv ? "%zu,%.3f,%.3f,%.3f,%ld,%s,%s,%.6f,%.6f\n"
               : "%12zu %14.3f %14.3f %14.3f %8ld  %-5s%s %10.3f %10.3f\n",
           bench->bytes, microseconds, latency.least, latency.most, timing.calls,
           right ? "ok" : "WRONG", csv ? bench->call.collective->name : "", algbw,
           algbw * call_bus_factor(&bench->call));
    (void)fflush(stdout);
}

static distance_status_t run_size(bench_t *bench, const collective_t *collective, size_t bytes)
{
    const options_t *options = bench->options;
    pattern_t pattern = {.type = options->type,
                         .operation = options->operation,
                         .ranks = bench->world.ranks,
                         .count = bytes / options->type->size,
                         .seed = bench->call.pattern.seed};
    bench->bytes = pattern.count * options->type->size;
    bench->call = call_create(collective, pattern, options->memory, options->in_place);
    distance_status_t status = DISTANCE_HELD;
    if (options->distance == DISTANCE_ANY) {
        measure(bench);
    } else {
        status = distance_hold(&bench->distances, options->distance, measure, bench);
    }
    if (status == DISTANCE_HELD) {
        bool right = results_are_right(bench);
        print_row(bench, right);
        bench->wrong = bench->wrong || !right;
    }
    call_destroy(&bench->call);
    return status;
}

static distance_status_t run_sizes(bench_t *bench, const collective_t *collective)
{
    const options_t *options = bench->options;
    if (bench->world.rank == 0 && !options->csv) {
        print_header(bench, collective);
    }
    if (collective->kind == BARRIER) {
        return run_size(bench, collective, 0);
    }
    for (size_t bytes = options->min_bytes;; bytes *= options->factor) {
        distance_status_t status = run_size(bench, collective, bytes);
        if (status != DISTANCE_HELD || bytes > options->max_bytes / options->factor) {
            return status;
        }
    }
}

static distance_status_t run_collectives(bench_t *bench, const char *gpu)
{
    const options_t *options = bench->options;
    distance_status_t status = DISTANCE_HELD;
    if (options->distance != DISTANCE_ANY) {
        bench->probe.world = &bench->world;
        bench->distances = (distances_t){.probe = probe_distance, .context = &bench->probe};
        status = distance_find(&bench->distances);
    }
    if (status == DISTANCE_HELD && bench->world.rank == 0) {
        print_preamble(bench, gpu);
    }
    for (const collective_t *collective = collectives; collective->name; collective++) {
        bool chosen = options->collective ? options->collective == collective
                                          : collective_is_plain(collective);
        if (chosen && status == DISTANCE_HELD) {
            status = run_sizes(bench, collective);
        }
    }
    return status;
}

static int run(const options_t *options, const char *gpu)
{
    static const char *const causes[] = {
        [DISTANCE_ONLY_ONE] = "the cores have only one distance, or are too busy to sleep and move",
        [DISTANCE_BUSY] = "the machine is too busy: other work keeps taking the two cores",
        [DISTANCE_UNSTEADY] = "the two cores do not stay at that distance",
    };
    bench_t bench = {.options = options, .world = world_join()};
    const world_t *world = &bench.world;
    const char *cause = "it needs 2 ranks in one node, with a core each";
    if (options->distance == DISTANCE_ANY ||
        (world->ranks == 2 && world->shared && !world->crowded)) {
        cause = causes[run_collectives(&bench, gpu)];
    }
    if (cause && world->rank == 0) {
        (void)fprintf(stderr, "xhd-bench: cannot keep to --distance %s: %s\n",
                      distance_names[options->distance], cause);
    }
    world_leave(&bench.world);
    return bench.wrong ? EXIT_FAILURE : cause ? EXIT_NO_DISTANCE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    options_t options;
    bool valid = options_parse(&options, argc, argv);
    if (valid && options.answer) {
        (void)fputs(options.answer, stdout);
        return EXIT_SUCCESS;
    }
    const char *gpu = valid && options.memory != MEMORY_HOST ? memory_start_gpu() : NULL;

    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int status = valid ? run(&options, gpu) : EXIT_USAGE;
    if (!valid && rank == 0) {
        (void)fprintf(stderr, "xhd-bench: %s (see --help)\n", options.error);
    }
    MPI_Finalize();
    return status;
}
