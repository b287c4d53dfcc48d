/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs an algorithm on all ranks without MPI, on symbolic values. A transfer finishes only when
 * both ends have started it, which is the least that a channel offers.
 *
 * The vector has one value for each pair of a position and an owner, which stands for an element at
 * that position in that owner's part. So one run covers every way of giving the parts to owners.
 */
#ifndef TEST_UNIT_SIMULATOR_H
#define TEST_UNIT_SIMULATOR_H

#include "mca/coll/xhd/algorithm/algorithm.h"

/* In ascending order. */
typedef struct {
    const uint32_t *values;
    int count;
} samples_t;

typedef struct {
    xhd_algorithm_t *algorithm;
    xhd_flow_t flow;
    int ranks;
    const xhd_placement_t *placements; /* each rank's, for a nested algorithm */
    bool in_place;
    samples_t positions, owners;
    uint64_t expected; /* the result of a reduction */
    int root, radix;   /* as in xhd_algorithm_args_t. A root is the only one of the `owners` */
    const uint64_t *prefixes; /* for a scan: the reduction over the ranks up to each */
} simulation_t;

/* The largest of each over all ranks. Traffic is in vectors, of which each rank owns one
 * block unless there is a root. */
typedef struct {
    double sent, received;
    int peers, hops;
    int messages; /* of all ranks together */
} cost_t;

/* Returns what is wrong, or NULL. */
const char *simulate(const simulation_t *simulation, cost_t *cost);

#endif
