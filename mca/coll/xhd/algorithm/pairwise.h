/* SPDX-License-Identifier: BSD-3-Clause */
/* The two halves of a pairwise exchange, for algorithms that run them among some of the ranks. */
#ifndef XHD_ALGORITHM_PAIRWISE_H
#define XHD_ALGORITHM_PAIRWISE_H

#include "mca/coll/xhd/algorithm/algorithm.h"

/* `count` ranks that lie `distance` apart and hold the same range. Each owns one piece of it. */
typedef struct {
    xhd_flow_t flow;
    int rank, distance, count;
    xhd_range_t range;
    int root; /* as in xhd_parts_t. A root owns no piece, and with blocks the pieces are those */
} xhd_pairwise_t;

/* The rounds that each half takes. */
int xhd_pairwise_rounds(int count);

/* This rank's piece, unless the pieces are blocks. */
xhd_range_t xhd_own_piece(const xhd_pairwise_t *ranks);

/* After the last round, OUTPUT has this rank's piece of the tree over all their `source`s. */
void xhd_pairwise_reduce_scatter(const xhd_pairwise_t *ranks, xhd_buffer_t source, int index,
                                 xhd_round_t *round);

/* After the last round, OUTPUT has all the pieces. */
void xhd_pairwise_allgather(const xhd_pairwise_t *ranks, int index, xhd_round_t *round);

#endif
