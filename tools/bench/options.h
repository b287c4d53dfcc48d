/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The command line of xhd-bench.
 */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

#include "buffer.h"
#include "collective.h"
#include "distance.h"
#include "gap.h"
#include "pattern.h"

typedef struct {
    uint64_t chosen;  /* a bit for each index into `collectives` */
    const char *skip; /* the rows to leave out, as --skip lists them */
    size_t min_bytes, max_bytes, factor;
    long iterations, warmup; /* negative: chosen by the size */
    long least_calls;        /* under the time cap */
    double time_cap;         /* seconds per size, or 0 for none */
    const element_type_t *type;
    const operation_t *operation;
    memory_kind_t memory;
    distance_t distance;
    gap_kind_t overlap;
    const char *gaps; /* as --gap lists them */
    bool in_place, fresh, floor, csv, list;
    const char *answer; /* to --help or --version, which is printed in place of a run */
    char error[2048];
} options_t;

/* Needs no MPI_Init. On failure `error` names the option and what it accepts. */
bool options_parse(options_t *options, int argc, char **argv);

typedef struct {
    const collective_t *collective;
    size_t bytes;
    size_t asked; /* before it was rounded down to whole elements */
} row_t;

/* Steps from a zeroed row through all that the options ask for. False after the last. */
bool options_next_row(const options_t *options, row_t *row);

/* The microseconds that --gap gives that row, or 0. */
double options_gap(const options_t *options, const row_t *row);

#endif
