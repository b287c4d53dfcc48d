/* SPDX-License-Identifier: BSD-3-Clause
 *
 * xhd-scale: what the long-vector allreduce costs on 2 to 65,536 ranks, one to a node, from the
 * plugin's own algorithm and beside two others. It needs no MPI. Its times come from a model.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mca/coll/xhd/algorithm/tree.h"
#include "model.h"

/* The model's network, and its vector. */
#define LATENCY_US 2.0
#define BYTES_PER_US 25000.0
#define VECTOR_BYTES (16.0 * (1 << 20))

typedef struct {
    double hops, bytes; /* the latter in vectors, of the busiest rank */
    double time_us;
    int peers;
} cost_t;

static cost_t cost_of_xhd(int ranks)
{
    model_result_t hops, timed;

    if (!model_run(xhd_halving_doubling, ranks, 1, 0, &hops) ||
        !model_run(xhd_halving_doubling, ranks, LATENCY_US, VECTOR_BYTES / BYTES_PER_US, &timed)) {
        fputs("xhd-scale: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return (cost_t){hops.time, timed.vectors_sent, timed.time, timed.peers};
}

static cost_t in_series(double hops, double bytes, double bytes_in_series)
{
    return (cost_t){hops, bytes,
                    .time_us = hops * LATENCY_US + bytes_in_series * VECTOR_BYTES / BYTES_PER_US};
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

    printf("| %d | %.0f / %.0f / %.0f | %.2f / %.2f / %.2f | %d | %.2f / %.2f / %.2f |\n", ranks,
           xhd.hops, folded.hops, ring.hops, xhd.bytes, folded.bytes, ring.bytes, xhd.peers,
           xhd.time_us / 1000, folded.time_us / 1000, ring.time_us / 1000);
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
           "| Ranks | Hops | Vectors sent by the busiest | Peers | Model, ms |\n"
           "|---:|---|---|---:|---|\n",
           VECTOR_BYTES / (1 << 20), LATENCY_US, BYTES_PER_US / 1000);
    for (size_t i = 0; i < (argc > 1 ? (size_t)argc - 1 : sizeof usual / sizeof *usual); i++) {
        print_row(argc > 1 ? (int)strtol(argv[i + 1], NULL, 10) : usual[i]);
    }
    return EXIT_SUCCESS;
}
