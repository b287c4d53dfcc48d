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

#include "distance.h"
#include "options.h"
#include "probe.h"
#include "timing.h"

enum {
    EXIT_USAGE = 2,
    EXIT_NO_DISTANCE = 3,
};

typedef struct {
    const options_t *options;
    world_t world;
    probe_t probe;
    distances_t distances;
    double steps_per_second; /* of the arithmetic in a gap, the same on all ranks */
    uint64_t rows;           /* so far, which seeds the inputs so that no stale result is right */
    bool wrong;              /* some result was */
} bench_t;

static bool waits_for_distance(const options_t *options)
{
    return options->distance == DISTANCE_NEAR || options->distance == DISTANCE_FAR;
}

static void print_preamble(const bench_t *bench, const char *gpu)
{
    const options_t *options = bench->options;
    if (options->csv) {
        printf("bytes,latency_us,min_us,max_us,calls,check,collective,algbw_gb_s,busbw_gb_s%s%s\n",
               options->overlap == GAP_NONE ? "" : ",gap_us,total_us,max_total_us,hidden",
               options->distance == DISTANCE_MEASURED ? ",line_ns" : "");
        (void)fflush(stdout);
        return;
    }
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(library, &length);
    printf("# Library: %.*s\n", (int)strcspn(library, ",\n"), library);
    if (options->floor) {
        puts("# Floor: the calls are made without the library");
    }
    if (options->overlap != GAP_NONE) {
        printf("# Overlap: the ranks %s between start and wait; the latency is without that gap\n",
               gap_names[options->overlap]);
    }
    if (gpu) {
        printf("# GPU: %s\n", gpu);
    }
    if (waits_for_distance(options)) {
        printf("# Distance: %s; a cache line takes %.0f ns near and %.0f ns far\n",
               distance_names[options->distance], bench->distances.near, bench->distances.far);
    }
}

static void print_header(const bench_t *bench, const collective_t *collective)
{
    const options_t *options = bench->options;
    bool reduces = collective_reduces(collective);
    printf("# %s%c%s: ", collective_is_plain(collective) ? "MPI_" : "",
           toupper(collective->name[0]), collective->name + 1);
    if (collective->kind != BARRIER) {
        printf("%s%s%s%s, %s memory, %s", options->type->name, reduces ? " " : "",
               reduces ? options->operation->name : "",
               options->in_place && collective->kind != BCAST ? " in place" : "",
               memory_names[options->memory], options->fresh ? "fresh data, " : "");
    }
    printf("%d ranks\n", bench->world.ranks);
    printf("#%11s %14s %14s %14s %8s  %-5s %10s %10s", "bytes", "latency (us)", "fastest rank",
           "slowest rank", "calls", "check", "algbw", "busbw");
    if (options->overlap != GAP_NONE) {
        printf(" %14s %14s %14s %8s", "gap (us)", "total (us)", "slowest total", "hidden");
    }
    puts(options->distance == DISTANCE_MEASURED ? "  line (ns)" : "");
}

static void print_overlap(const timing_t *timing)
{
    summary_t gap = timing->gap_microseconds, total = timing->total_microseconds;
    double hidden = 1 - (total.sum - gap.sum) / timing->microseconds.sum;
    int ranks = timing->world->ranks;
    bool csv = timing->options->csv;
    printf(csv ? ",%.3f,%.3f,%.3f,%.4f" : " %14.3f %14.3f %14.3f %7.1f%%", gap.sum / ranks,
           total.sum / ranks, total.most, csv ? hidden : 100 * hidden);
}

static void print_row(const timing_t *timing, bool right, double distance)
{
    const call_t *call = timing->call;
    bool csv = timing->options->csv;
    summary_t latency = timing->microseconds;
    double microseconds = latency.sum / timing->world->ranks;
    double algbw = (double)call_bytes(call) / (microseconds * 1e3);
    printf(csv ? "%zu,%.3f,%.3f,%.3f,%ld,%s,%s,%.6f,%.6f"
               : "%12zu %14.3f %14.3f %14.3f %8ld  %-5s%s %10.3f %10.3f",
           call_bytes_of(call, call->count), microseconds, latency.least, latency.most,
           timing->calls, right ? "ok" : "WRONG", csv ? call->collective->name : "", algbw,
           algbw * call_bus_factor(call));
    if (timing->gap.kind != GAP_NONE) {
        print_overlap(timing);
    }
    if (distance > 0) {
        printf(csv ? ",%.0f" : " %10.0f", distance);
    }
    putchar('\n');
    (void)fflush(stdout);
}

static distance_status_t run_row(bench_t *bench, row_t row)
{
    const options_t *options = bench->options;
    pattern_t pattern = {options->type, options->operation, bench->world.ranks,
                         ++bench->rows << 32};
    call_t call = call_create(row.collective, pattern, row.bytes / options->type->size,
                              options->memory, options->in_place);
    floor_t floor = options->floor ? floor_create(&call, &bench->world) : (floor_t){0};
    gap_t gap = {options->overlap, options_gap(options, &row) / 1e6, bench->steps_per_second};
    timing_t timing = {options, &bench->world, &call, options->floor ? &floor : NULL, .gap = gap};
    distance_status_t status = DISTANCE_HELD;
    double distance = 0;
    if (options->distance == DISTANCE_ANY) {
        timing_measure(&timing);
    } else if (options->distance == DISTANCE_MEASURED) {
        status = distance_measure(&bench->distances, timing_measure, &timing, &distance);
    } else {
        status = distance_hold(&bench->distances, options->distance, timing_measure, &timing);
    }
    if (status == DISTANCE_HELD) {
        bool right = timing_results_are_right(&timing);
        if (bench->world.rank == 0) {
            print_row(&timing, right, distance);
        }
        bench->wrong = bench->wrong || !right;
    }
    if (options->floor) {
        floor_destroy(&floor);
    }
    call_destroy(&call);
    return status;
}

static distance_status_t run_collectives(bench_t *bench, const char *gpu)
{
    const options_t *options = bench->options;
    distance_status_t status = DISTANCE_HELD;
    bench->probe.world = &bench->world;
    bench->distances = (distances_t){.probe = probe_distance, .context = &bench->probe};
    if (options->overlap == GAP_COMPUTE) {
        bench->steps_per_second = world_summarize(&bench->world, gap_calibrate()).most;
    }
    if (waits_for_distance(options)) {
        status = distance_find(&bench->distances);
    }
    if (status == DISTANCE_HELD && bench->world.rank == 0) {
        print_preamble(bench, gpu);
    }
    const collective_t *headed = NULL;
    for (row_t row = {0}; status == DISTANCE_HELD && options_next_row(options, &row);) {
        if (bench->world.rank == 0 && !options->csv && row.collective != headed) {
            print_header(bench, row.collective);
        }
        headed = row.collective;
        status = run_row(bench, row);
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
    bool is_pair = world->ranks == 2 && world->shared && !world->crowded;
    const char *cause = "it needs 2 ranks in one node, with a core each";
    if (options->floor && !is_pair) {
        if (world->rank == 0) {
            (void)fprintf(stderr, "xhd-bench: --floor: %s\n", cause);
        }
        world_leave(&bench.world);
        return EXIT_USAGE;
    }
    if (options->distance == DISTANCE_ANY || is_pair) {
        cause = causes[run_collectives(&bench, gpu)];
    }
    if (cause && world->rank == 0) {
        (void)fprintf(stderr, "xhd-bench: cannot keep to --distance %s: %s\n",
                      distance_names[options->distance], cause);
    }
    world_leave(&bench.world);
    return bench.wrong ? EXIT_FAILURE : cause ? EXIT_NO_DISTANCE : EXIT_SUCCESS;
}

static int refuse(const options_t *options)
{
    (void)fprintf(stderr, "xhd-bench: %s (see --help)\n", options->error);
    return EXIT_USAGE;
}

static int list_rows(const options_t *options)
{
    for (row_t row = {0}; options_next_row(options, &row);) {
        printf("%s:%zu\n", row.collective->name, row.bytes);
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    options_t options;
    bool valid = options_parse(&options, argc, argv);
    if (valid && options.answer) {
        (void)fputs(options.answer, stdout);
        return EXIT_SUCCESS;
    }
    if (options.list) {
        return valid ? list_rows(&options) : refuse(&options);
    }
    const char *gpu = valid && options.memory != MEMORY_HOST ? memory_start_gpu() : NULL;

    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int status = valid ? run(&options, gpu) : EXIT_USAGE;
    if (!valid && rank == 0) {
        refuse(&options);
    }
    MPI_Finalize();
    return status;
}
