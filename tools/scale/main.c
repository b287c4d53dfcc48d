/* SPDX-License-Identifier: BSD-3-Clause
 *
 * xhd-scale: what the long-vector allreduce costs on 2 to 65,536 ranks, one to a node, from the
 * plugin's own schedules and beside two other algorithms. It needs no MPI. Its times on the network
 * come from a model, and only the time to plan is measured.
 */
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "mca/coll/xhd/schedule/plans.h"
#include "mca/coll/xhd/schedule/tree.h"
#include "model.h"

/* The model's network, and its vector. */
#define LATENCY_US 2.0
#define BYTES_PER_US 25000.0
#define VECTOR_BYTES (16.0 * (1 << 20))

#define PLANNING_TRIALS 200

typedef struct {
    double hops, bytes; /* the latter in vectors, of the busiest rank */
    double time_us;
} cost_t;

typedef struct {
    int peers;
    size_t bytes;
    double time_us;
} planning_t;

static void require(bool succeeded)
{
    if (!succeeded) {
        fputs("xhd-scale: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
}

static double now_us(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

/* All that a rank plans for a communicator. */
static planning_t plan(int ranks, int rank)
{
    const double start = now_us();
    xhd_placement_t placement;
    xhd_plans_t plans = {0};
    planning_t planning = {0};

    require(xhd_placement_init(&placement, (xhd_layout_t){ranks, 1, NULL}, rank, 1, false) &&
            xhd_plans_make(&plans, &placement));
    int *peers = xhd_plans_list_peers(&plans, &placement, &planning.peers);

    require(peers != NULL);
    planning.time_us = now_us() - start;
    planning.bytes = sizeof plans + sizeof placement + malloc_usable_size(placement.own) +
                     malloc_usable_size(placement.listed);
    for (size_t i = 0; i < sizeof plans.schedules / sizeof(xhd_schedule_t); i++) {
        planning.bytes += malloc_usable_size(((xhd_schedule_t *)plans.schedules)[i].actions);
    }
    free(peers);
    xhd_plans_free(&plans);
    xhd_placement_free(&placement);
    return planning;
}

/* The most peers and memory of any rank, and the best of many times of the rank with that memory.
 */
static planning_t plan_all(int ranks)
{
    planning_t worst = {.time_us = INFINITY};
    int largest = 0;

    for (int rank = 0; rank < ranks; rank++) {
        const planning_t own = plan(ranks, rank);

        largest = own.bytes > worst.bytes ? rank : largest;
        worst.bytes = own.bytes > worst.bytes ? own.bytes : worst.bytes;
        worst.peers = own.peers > worst.peers ? own.peers : worst.peers;
    }
    for (int trial = 0; trial < PLANNING_TRIALS; trial++) {
        worst.time_us = fmin(worst.time_us, plan(ranks, largest).time_us);
    }
    return worst;
}

static cost_t cost_of_xhd(int ranks)
{
    xhd_schedule_t *schedules = calloc(ranks, sizeof *schedules);
    cost_t cost = {0};

    require(schedules != NULL);
    for (int rank = 0; rank < ranks; rank++) {
        require(xhd_schedule_plan(&schedules[rank], XHD_TO_ALL, XHD_HALVING_DOUBLING,
                                  (xhd_party_t){.size = ranks, .rank = rank},
                                  (xhd_party_t){.size = 1}));
        cost.bytes = fmax(cost.bytes, model_vectors_sent(&schedules[rank]));
    }
    require(model_time(schedules, ranks, 1, 0, &cost.hops) &&
            model_time(schedules, ranks, LATENCY_US, VECTOR_BYTES / BYTES_PER_US, &cost.time_us));
    for (int rank = 0; rank < ranks; rank++) {
        xhd_schedule_free(&schedules[rank]);
    }
    free(schedules);
    return cost;
}

static cost_t in_series(double hops, double bytes, double bytes_in_series)
{
    return (cost_t){hops, bytes, hops * LATENCY_US + bytes_in_series * VECTOR_BYTES / BYTES_PER_US};
}

static double bound(int ranks)
{
    return 2.0 * (ranks - 1) / ranks;
}

/* Surplus ranks first hand their whole vector to a partner, and at last get the result from it. */
static cost_t cost_of_folding(int ranks)
{
    const int core = xhd_power_floor(ranks), folds = core < ranks;

    return in_series(2 * log2(core) + 2 * folds, bound(core) + folds, bound(core) + 2 * folds);
}

static void print_row(int ranks)
{
    const cost_t xhd = cost_of_xhd(ranks), folded = cost_of_folding(ranks);
    const cost_t ring = in_series(2.0 * (ranks - 1), bound(ranks), bound(ranks));
    const planning_t planning = plan_all(ranks);

    printf("| %d | %.0f / %.0f / %.0f | %.2f / %.2f / %.2f | %d | %.1f | %.1f | %.2f / %.2f / %.2f "
           "|\n",
           ranks, xhd.hops, folded.hops, ring.hops, xhd.bytes, folded.bytes, ring.bytes,
           planning.peers, (double)planning.bytes / 1024, planning.time_us, xhd.time_us / 1000,
           folded.time_us / 1000, ring.time_us / 1000);
}

int main(int argc, char **argv)
{
    static const int usual[] = {2, 3, 8, 13, 64, 100, 1024, 1025, 10000, 65535, 65536};

    for (int i = 1; i < argc; i++) {
        const long ranks = strtol(argv[i], NULL, 10);

        if (argv[i][strspn(argv[i], " 0123456789")] != '\0' || ranks < 2 || ranks > 65536) {
            fprintf(stderr, "xhd-scale: '%s': give numbers of ranks from 2 to 65536\n", argv[i]);
            return 2;
        }
    }
    printf("Triples are xhd / folded halving-doubling / ring. Ring meets the bound of 2(P-1)/P "
           "vectors.\n"
           "Model: %.0f MiB, %.0f us a message, %.0f GB/s out of each rank, reducing is free.\n\n"
           "| Ranks | Hops | Vectors sent by the busiest | Peers | Plans, KiB | Planning, us | "
           "Model, ms |\n"
           "|---:|---|---|---:|---:|---:|---|\n",
           VECTOR_BYTES / (1 << 20), LATENCY_US, BYTES_PER_US / 1000);
    for (size_t i = 0; i < (argc > 1 ? (size_t)argc - 1 : sizeof usual / sizeof *usual); i++) {
        print_row(argc > 1 ? (int)strtol(argv[i + 1], NULL, 10) : usual[i]);
    }
    return EXIT_SUCCESS;
}
