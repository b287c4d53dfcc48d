/* SPDX-License-Identifier: BSD-3-Clause */
#include "timing.h"

#include <stdio.h>
#include <unistd.h>

enum {
    SHORT_VECTOR_BYTES = 8192,
    SHORT_VECTOR_CALLS = 1000,
    LONG_VECTOR_CALLS = 100,
    CALLS_PER_WARMUP = 10,
    LATE_MICROSECONDS = 1000,
};

typedef struct {
    long calls;
    double seconds; /* spent inside the calls */
} tally_t;

static void run(const timing_t *timing)
{
    if (timing->floor) {
        floor_run(timing->floor);
    } else {
        call_run(timing->call);
    }
}

static double time_calls(const timing_t *timing, long calls)
{
    bool fresh = timing->options->fresh;
    double seconds = 0;
    for (long i = 0; i < calls; i++) {
        /* Writing and reading come between barriers, so that they overlap no rank's call. */
        if (fresh) {
            call_write_input(timing->call);
        }
        if (fresh || i == 0) {
            world_barrier(timing->world);
        }
        double start = world_time();
        run(timing);
        seconds += world_time() - start;
        world_barrier(timing->world);
        if (fresh) {
            call_read_result(timing->call);
        }
    }
    return seconds;
}

static long smaller(long one, long other)
{
    return one < other ? one : other;
}

/* Makes `calls` calls or, under a cap, as many as fit but at least `least`. The calls then run in
 * growing batches whose lengths rank 0 decides, so that all ranks stop together. */
static tally_t time_within(const timing_t *timing, long least, long calls, double cap)
{
    if (cap == 0) {
        return (tally_t){calls, time_calls(timing, calls)};
    }
    tally_t tally = {0, 0};
    double start = world_time();
    for (long batch = smaller(least, calls); batch > 0;) {
        tally.seconds += time_calls(timing, batch);
        tally.calls += batch;
        double elapsed = world_time() - start;
        double affordable = (cap - elapsed) / elapsed * (double)tally.calls;
        batch = smaller(calls - tally.calls, 4 * tally.calls);
        if (affordable < (double)batch) {
            batch = affordable > 0 ? (long)affordable : 0;
        }
        batch = (long)world_decide(timing->world, (double)batch);
    }
    return tally;
}

static void measure(timing_t *timing)
{
    const options_t *options = timing->options;
    long calls = options->iterations;
    if (calls < 0) {
        size_t bytes = call_bytes_of(timing->call, timing->call->count);
        calls = bytes > SHORT_VECTOR_BYTES ? LONG_VECTOR_CALLS : SHORT_VECTOR_CALLS;
    }
    long warmup = options->warmup;
    if (warmup < 0) {
        warmup = (calls + CALLS_PER_WARMUP - 1) / CALLS_PER_WARMUP;
    }
    double warmup_cap = options->time_cap / CALLS_PER_WARMUP;
    call_prepare(timing->call);
    /* A library may set itself up in a first call, which must not use up the warm-up's time. */
    if (warmup > 0) {
        time_calls(timing, 1);
        time_within(timing, 1, warmup - 1, warmup_cap);
    }
    tally_t tally =
        time_within(timing, options->least_calls, calls, options->time_cap - warmup_cap);
    timing->calls = tally.calls;
    timing->microseconds =
        world_summarize(timing->world, tally.seconds * 1e6 / (double)tally.calls);
}

static void measure_fastest_way(timing_t *timing)
{
    floor_way_t fastest = FLOOR_WAYS;
    for (floor_way_t way = 0; way < FLOOR_WAYS; way++) {
        timing_t trial = *timing;
        if (floor_suits(timing->floor, way)) {
            timing->floor->way = way;
            measure(&trial);
            if (fastest == FLOOR_WAYS || trial.microseconds.sum < timing->microseconds.sum) {
                *timing = trial;
                fastest = way;
            }
        }
    }
    timing->floor->way = fastest;
}

void timing_measure(void *context)
{
    timing_t *timing = context;
    if (timing->floor) {
        measure_fastest_way(timing);
    } else {
        measure(timing);
    }
}

/* The last rank enters late, and no other may leave sooner than that. Each rank starts its clock
 * before the last one begins to wait, so the clocks need not agree. */
static bool barrier_holds(const timing_t *timing)
{
    world_t *world = timing->world;
    double start = world_time();
    world_barrier(world);
    if (world->rank == world->ranks - 1) {
        usleep(2 * LATE_MICROSECONDS);
    }
    run(timing);
    bool held = (world_time() - start) * 1e6 >= LATE_MICROSECONDS;
    if (!held) {
        (void)fprintf(stderr, "xhd-bench: rank %d: left the barrier before all had entered\n",
                      world->rank);
    }
    return held;
}

bool timing_results_are_right(const timing_t *timing)
{
    call_t *call = timing->call;
    if (call->collective->kind == BARRIER) {
        return world_summarize(timing->world, barrier_holds(timing)).least > 0;
    }
    bool own = timing->options->in_place || call_result_is_right(call);
    call_prepare(call);
    time_calls(timing, 1);
    own = own && call_result_is_right(call);
    return world_summarize(timing->world, own).least > 0;
}
