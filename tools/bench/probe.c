/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Times a few thousand passes of one cache line, in batches. The fastest batch gives the distance,
 * and the time of all shows whether the ranks had their cores to themselves.
 */
#include "probe.h"

#include <float.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

enum {
    SLEEP_MICROSECONDS = 20000,
    SLEEPS_OF_ONE_LENGTH = 25,
    BATCHES = 8,
    ROUND_TRIPS = 250, /* in a batch */
    POLLS_BEFORE_YIELDING = 1 << 15,
    MOST_YIELDS = 16,
    MOST_SLOWDOWN = 2, /* of the mean batch against the fastest */
    ABANDONED = -1,
};

/* Rank 0 makes even counts odd, and rank 1 odd ones even. Returns false, soon on both ranks, if
 * one of them keeps having to wait. */
static bool pass(atomic_long *line, long count, int *yields)
{
    for (long polls = 1;; polls++) {
        long seen = atomic_load_explicit(line, memory_order_acquire);
        if (seen == count) {
            atomic_store_explicit(line, count + 1, memory_order_release);
            return true;
        }
        if (seen == ABANDONED || *yields > MOST_YIELDS) {
            atomic_store(line, ABANDONED);
            return false;
        }
        if (polls % POLLS_BEFORE_YIELDING == 0) {
            ++*yields;
            sched_yield();
        }
    }
}

static double time_passes(const world_t *world)
{
    long count = world->rank;
    int yields = 0;
    double fastest = DBL_MAX;
    double all = 0;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = world_time();
        for (int i = 0; i < ROUND_TRIPS; i++, count += 2) {
            if (!pass(&world->shared->passes.value, count, &yields)) {
                return 0;
            }
        }
        double seconds = world_time() - start;
        fastest = seconds < fastest ? seconds : fastest;
        all += seconds;
    }
    return all > MOST_SLOWDOWN * BATCHES * fastest ? 0 : fastest * 1e9 / (2 * ROUND_TRIPS);
}

/* The share of the time since the last call for which this thread had a core. */
static double share_of_core(probe_t *probe)
{
    struct timespec spent;
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    probe_t last = *probe;
    probe->wall = world_time();
    probe->spent = (double)spent.tv_sec + (double)spent.tv_nsec * 1e-9;
    return (probe->spent - last.spent) / (probe->wall - last.wall);
}

double probe_distance(void *context, bool sleep_first)
{
    const double least_share = 0.9;
    probe_t *probe = context;
    world_t *world = probe->world;
    bool had_core = sleep_first || share_of_core(probe) >= least_share;
    probe->sleeps = sleep_first ? probe->sleeps + 1 : 0;
    if (sleep_first) {
        /* Some hypervisors move a core only every ten seconds or so, however often it sleeps. */
        usleep(SLEEP_MICROSECONDS * (1 + probe->sleeps / SLEEPS_OF_ONE_LENGTH));
    }
    if (world->rank == 0) {
        atomic_store(&world->shared->passes.value, 0);
    }
    world_barrier(world);
    double time = time_passes(world);
    time = world_summarize(world, had_core ? time : 0).least;
    (void)share_of_core(probe);
    return time;
}
