/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Ranks may start persistent operations in different orders, and one must not hold up another that
 * everyone has started. So before each they elect one that all have.
 *
 * Ids lie on a circle. Each rank names the distance from `floor` to the next one that it has
 * started, and a tiny allreduce finds the least and the greatest. If they are equal, that one runs.
 * Either way the floor moves up to the greatest, which passes over none that all have started.
 */
#ifndef XHD_ENGINE_ELECTION_H
#define XHD_ENGINE_ELECTION_H

#include "mca/coll/xhd/engine/operation.h"

typedef struct {
    uint32_t floor;
    bool decided; /* for the one at the floor */
    int64_t extremes[2];
    xhd_operation_t ballot;
} xhd_election_t;

/* Given the list of those started, returns the link to the one that is to run, or NULL if
 * election->ballot must run first. */
xhd_operation_t **xhd_election_choose(xhd_election_t *election, xhd_operation_t **started);

/* After the ballot has run well. */
void xhd_election_count(xhd_election_t *election);

#endif
