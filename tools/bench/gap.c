/* SPDX-License-Identifier: BSD-3-Clause */
#include "gap.h"

#include <errno.h>
#include <float.h>
#include <stdint.h>
#include <time.h>

#include "world.h"

enum {
    TRIALS = 500,
    STEPS_OF_A_TRIAL = 1 << 15
};

const char *const gap_names[] = {
    [GAP_SLEEP] = "sleep", [GAP_COMPUTE] = "compute", [GAP_NONE] = NULL};

/* Each step needs the one before and touches no memory, so its time depends on the clock alone.
 * The calibration and the gaps must run the same machine code. */
__attribute__((noinline)) static void compute(uint64_t steps)
{
    static volatile uint64_t kept = 1;
    uint64_t value = kept;
    for (uint64_t step = 0; step < steps; step++) {
        value = (value ^ value >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    }
    kept = value;
}

double gap_calibrate(void)
{
    double least = DBL_MAX;
    for (int trial = 0; trial < TRIALS; trial++) {
        double start = world_time();
        compute(STEPS_OF_A_TRIAL);
        double seconds = world_time() - start;
        least = seconds > 0 && seconds < least ? seconds : least;
    }
    return STEPS_OF_A_TRIAL / least;
}

static void sleep_for(double seconds)
{
    time_t whole = (time_t)seconds;
    struct timespec left = {whole, (long)((seconds - (double)whole) * 1e9)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

void gap_pass(const gap_t *gap)
{
    if (gap->kind == GAP_SLEEP) {
        sleep_for(gap->seconds);
    } else {
        compute((uint64_t)(gap->seconds * gap->steps_per_second));
    }
}
