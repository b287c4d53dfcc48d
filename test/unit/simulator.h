/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs all ranks' schedules without MPI, on symbolic values at chosen points of the vector. A
 * transfer finishes only when both ends have started it, which is the least that a link offers.
 */
#ifndef TEST_UNIT_SIMULATOR_H
#define TEST_UNIT_SIMULATOR_H

#include "mca/coll/xhd/schedule/schedule.h"

typedef struct {
    int ranks;
    const xhd_schedule_t *schedules;
    bool in_place;
    const uint32_t *points;
    int point_count;
    uint64_t expected; /* the result of a reduction */
    xhd_flow_t flow;
    const int *owners; /* of each point, unless the flow is to all */
} simulation_t;

/* The largest of each over all ranks. */
typedef struct {
    double vectors_sent;
    int peers, hops;
} cost_t;

/* Returns what is wrong, or NULL. */
const char *simulate(const simulation_t *simulation, cost_t *cost);

#endif
