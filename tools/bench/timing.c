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
    /* A library may learn from the last few calls whether the program waits at once. */
    LEAST_WARMUP_OF_OVERLAP = 4,
};

typedef struct {
    long calls;
    double seconds;   /* from the starts of the calls to their ends */
    double in_gaps;   /* the part of that between start and wait */
    double idle_gaps; /* as many gaps with no call pending */
} tally_t;

static void run(const timing_t *timing)
{
    if (timing->floor) {
        floor_run(timing->floor);
    } else {
        call_run(timing->call);
    }
}

static double time_gap(const gap_t *gap)
{
    double start = world_time();
    gap_pass(gap);
    return world_time() - start;
}

/* Adds to the tally. `gap` may be NULL. */
static void time_calls(const timing_t *timing, const gap_t *gap, long calls, tally_t *tally)
{
    bool fresh = timing->options->fresh;
    tally->calls += calls;
    for (long i = 0; i < calls; i++) {
        /* The two kinds of gap take turns, so that a change in the core's speed affects both. */
        if (gap) {
            world_barrier(timing->world);
            tally->idle_gaps += time_gap(gap);
        }
        /* Writing and reading come between barriers, so that they overlap no rank's call. */
        if (fresh) {
            call_write_input(timing->call);
        }
        if (fresh || gap || i == 0) {
            world_barrier(timing->world);
        }
        double start = world_time();
        if (gap) {
            call_start(timing->call);
            tally->in_gaps += time_gap(gap);
            call_wait(timing->call);
        } else {
            run(timing);
        }
        tally->seconds += world_time() - start;
        world_barrier(timing->world);
        if (fresh) {
            call_read_result(timing->call);
        }
    }
}

static long smaller(long one, long other)
{
    return one < other ? one : other;
}

/* Makes `calls` calls or, under a cap, as many as fit but at least `least`. The calls then run in
 * growing batches whose lengths rank 0 decides, so that all ranks stop together. */
static tally_t time_within(const timing_t *timing, const gap_t *gap, long least, long calls,
                           double cap)
{
    tally_t tally = {0};
    if (cap == 0) {
        time_calls(timing, gap, calls, &tally);
        return tally;
    }
    double start = world_time();
    for (long batch = smaller(least, calls); batch > 0;) {
        time_calls(timing, gap, batch, &tally);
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

static tally_t warm_up_and_time(const timing_t *timing, const gap_t *gap)
{
    const options_t *options = timing->options;
    long calls = options->iterations;
    if (calls < 0) {
        size_t bytes = call_bytes_of(timing->call, timing->call->count);
        calls = bytes > SHORT_VECTOR_BYTES ? LONG_VECTOR_CALLS : SHORT_VECTOR_CALLS;
    }
    long least_warmup = options->overlap == GAP_NONE ? 1 : LEAST_WARMUP_OF_OVERLAP;
    long warmup = options->warmup;
    if (warmup < 0) {
        warmup = (calls + CALLS_PER_WARMUP - 1) / CALLS_PER_WARMUP;
        warmup = warmup < least_warmup ? least_warmup : warmup;
    }
    double warmup_cap = options->time_cap / CALLS_PER_WARMUP;
    call_prepare(timing->call);
    /* A library may set itself up in a first call, which must not use up the warm-up's time. */
    if (warmup > 0) {
        time_calls(timing, gap, 1, &(tally_t){0});
        time_within(timing, gap, least_warmup, warmup - 1, warmup_cap);
    }
    return time_within(timing, gap, options->least_calls, calls, options->time_cap - warmup_cap);
}

static summary_t microseconds_per_call(const timing_t *timing, double seconds, long calls)
{
    return world_summarize(timing->world, seconds * 1e6 / (double)calls);
}

static void measure(timing_t *timing)
{
    tally_t tally = warm_up_and_time(timing, NULL);
    timing->calls = tally.calls;
    timing->microseconds = microseconds_per_call(timing, tally.seconds, tally.calls);
}

static bool last_result_is_right(const timing_t *timing)
{
    return timing->options->in_place || call_result_is_right(timing->call);
}

static void measure_overlap(timing_t *timing)
{
    measure(timing);
    timing->wrong_alone = !last_result_is_right(timing);
    if (timing->gap.seconds == 0) {
        timing->gap.seconds = 2 * timing->microseconds.most / 1e6;
    }
    tally_t tally = warm_up_and_time(timing, &timing->gap);
    /* What a pending call adds to a gap is the library's time. It earns nothing by shortening one,
     * as it does if its thread keeps the core of a sleeping rank awake. */
    double gaps = tally.idle_gaps < tally.in_gaps ? tally.idle_gaps : tally.in_gaps;
    timing->calls = tally.calls;
    timing->total_microseconds = microseconds_per_call(timing, tally.seconds, tally.calls);
    timing->gap_microseconds = microseconds_per_call(timing, gaps, tally.calls);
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
    } else if (timing->gap.kind != GAP_NONE) {
        measure_overlap(timing);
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
    bool own = !timing->wrong_alone && last_result_is_right(timing);
    call_prepare(call);
    time_calls(timing, timing->gap.kind == GAP_NONE ? NULL : &timing->gap, 1, &(tally_t){0});
    own = own && call_result_is_right(call);
    return world_summarize(timing->world, own).least > 0;
}
