/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Sorts the probe's answers into near and far, and decides when to give up.
 */
#include "distance.h"

#include <stdlib.h>

enum {
    MOST_PROBES = 250,   /* for finding the distances, and for each wait */
    MOST_DISTURBED = 40, /* probes in a row */
    MOST_RUNS = 20,
    LEAST_SIGHTINGS = 3, /* of a distance, so that a stray answer is not taken for one */
    LEAST_RATIO = 2,     /* of far to near */
};

/* The factor by which answers at one distance may differ from it. Its square is below LEAST_RATIO,
 * so no answer is both near and far. */
static const double leeway = 1.4;

const char *const distance_names[] = {"any", "near", "far", "measured", NULL};

/* The next undisturbed answer after a sleep, or 0 if the machine is too busy to give one. */
static double probe_after_sleep(const distances_t *distances)
{
    double time = 0;
    for (int i = 0; i < MOST_DISTURBED && time == 0; i++) {
        time = distances->probe(distances->context, true);
    }
    return time;
}

static int ascending(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

/* The distances are the medians on either side of the widest gap between the sorted times. */
static bool split(distances_t *distances, const double *times, int count)
{
    int cut = LEAST_SIGHTINGS;
    if (count < 2 * LEAST_SIGHTINGS) {
        return false;
    }
    for (int i = cut + 1; i <= count - LEAST_SIGHTINGS; i++) {
        if (times[i] / times[i - 1] > times[cut] / times[cut - 1]) {
            cut = i;
        }
    }
    distances->near = times[cut / 2];
    distances->far = times[(cut + count) / 2];
    return times[cut] > leeway * times[cut - 1] && distances->far >= LEAST_RATIO * distances->near;
}

distance_status_t distance_find(distances_t *distances)
{
    double times[MOST_PROBES];
    for (int count = 1; count <= MOST_PROBES; count++) {
        times[count - 1] = probe_after_sleep(distances);
        if (times[count - 1] == 0) {
            return DISTANCE_BUSY;
        }
        qsort(times, (size_t)count, sizeof *times, ascending);
        if (split(distances, times, count)) {
            return DISTANCE_HELD;
        }
    }
    distances->near = distances->far = times[MOST_PROBES / 2];
    return DISTANCE_ONLY_ONE;
}

static bool is_at(double time, double distance)
{
    return time > distance / leeway && time < distance * leeway;
}

static distance_status_t await(const distances_t *distances, double distance)
{
    double time = distances->probe(distances->context, false);
    for (int probes = 0; !is_at(time, distance); probes++) {
        if (probes == MOST_PROBES) {
            return DISTANCE_UNSTEADY;
        }
        time = probe_after_sleep(distances);
        if (time == 0) {
            return DISTANCE_BUSY;
        }
    }
    return DISTANCE_HELD;
}

distance_status_t distance_hold(const distances_t *distances, distance_t wanted,
                                void (*work)(void *context), void *context)
{
    double distance = wanted == DISTANCE_NEAR ? distances->near : distances->far;
    double after = 0;
    for (int run = 0; run < MOST_RUNS; run++) {
        distance_status_t status = await(distances, distance);
        if (status != DISTANCE_HELD) {
            return status;
        }
        work(context);
        after = distances->probe(distances->context, false);
        if (is_at(after, distance)) {
            return DISTANCE_HELD;
        }
    }
    return after == 0 ? DISTANCE_BUSY : DISTANCE_UNSTEADY;
}

distance_status_t distance_measure(const distances_t *distances, void (*work)(void *context),
                                   void *context, double *nanoseconds)
{
    double after = 0;
    for (int run = 0; run < MOST_RUNS; run++) {
        double before = distances->probe(distances->context, false);
        before = before > 0 ? before : probe_after_sleep(distances);
        if (before == 0) {
            return DISTANCE_BUSY;
        }
        work(context);
        after = distances->probe(distances->context, false);
        if (after < LEAST_RATIO * before && before < LEAST_RATIO * after) {
            *nanoseconds = (before + after) / 2;
            return DISTANCE_HELD;
        }
    }
    return after == 0 ? DISTANCE_BUSY : DISTANCE_UNSTEADY;
}
