/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The levels through which a large on-node group reduces a short vector. Each level's blocks are
 * whole subtrees, and stay within one L3 cache, NUMA node or socket where the ranks' order allows.
 */
#ifndef XHD_ALGORITHM_LEVELS_H
#define XHD_ALGORITHM_LEVELS_H

#include "mca/common/xhd/hosts.h"

/* Most partial results that one rank reads at one level. */
#define XHD_LEVEL_WIDTH 8
#define XHD_MAX_LEVELS 8

/* Level l combines the results of blocks of block[l] ranks into blocks of block[l + 1].
 * block[0] is 1, and block[count] covers the group. */
typedef struct {
    int count;
    int block[XHD_MAX_LEVELS + 1];
} xhd_levels_t;

/* domains[d * ranks + m] labels rank m's domain of kind d. It is read only for groups of more
 * than XHD_LEVEL_WIDTH ranks. A group has at most XHD_MAX_GROUP. */
xhd_levels_t xhd_levels_plan(const int *domains, int ranks);

#endif
