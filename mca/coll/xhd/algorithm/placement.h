/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which ranks form on-node groups, and which of them carries which part of the vector between
 * groups. The vector is cut into as many lanes as the largest group has ranks; a rank of a
 * smaller group owns several neighbouring lanes.
 */
#ifndef XHD_ALGORITHM_PLACEMENT_H
#define XHD_ALGORITHM_PLACEMENT_H

#include <stdbool.h>
#include <stddef.h>

#define XHD_MAX_GROUP 1024

/* The ranks of one group, in tree order, as one of them sees it. */
typedef struct {
    int size, rank;
    int *ranks; /* theirs in the communicator; NULL where that is the group itself */
} xhd_group_t;

typedef struct {
    int size;
    int groups;       /* ordered by their lowest rank */
    int lanes;        /* the size of the largest */
    bool consecutive; /* listing the groups' ranks gives rank order */
    int group;        /* this rank's */
    xhd_group_t own;

    /* Where hosts hold `per_host` consecutive ranks each, cut into groups of `run`, arithmetic does
     * without the tables, whose length is that of the communicator. */
    int per_host, run;
    int *listed, *start, *group_of; /* group g is listed[start[g]] up to listed[start[g + 1]] */
} xhd_placement_t;

/* hosts[r] is below `size`, and equal for ranks that share memory. If it is NULL, the host of rank
 * r is r / per_host. */
typedef struct {
    int size, per_host;
    const int *hosts;
} xhd_layout_t;

/*
 * Groups the ranks of each host in runs of at most `limit`. With `flat_tree`, groups are cut down
 * to subtrees of the flat tree. Returns false when out of memory; it is to be freed either way.
 */
bool xhd_placement_init(xhd_placement_t *placement, xhd_layout_t layout, int rank, int limit,
                        bool flat_tree);

/* One in which each rank is a group. It lacks `own`, and need not be freed. */
static inline xhd_placement_t xhd_placement_flat(int size, int rank)
{
    return (xhd_placement_t){size, size, 1, true, rank, .per_host = 1, .run = 1};
}

void xhd_placement_free(xhd_placement_t *placement);

/* How many ranks are in the groups before this one. */
int xhd_group_start(const xhd_placement_t *placement, int group);

/* The group that a rank is in. */
int xhd_placement_group_of(const xhd_placement_t *placement, int rank);

static inline int xhd_group_size(const xhd_placement_t *placement, int group)
{
    return xhd_group_start(placement, group + 1) - xhd_group_start(placement, group);
}

/* The communicator's rank for a rank of a group. */
static inline int xhd_group_rank(const xhd_placement_t *placement, int group, int rank)
{
    const int place = xhd_group_start(placement, group) + rank;

    return placement->listed != NULL ? placement->listed[place] : place;
}

/* Rank r of a group owns lanes xhd_first_lane(r) up to xhd_first_lane(r + 1). */
static inline int xhd_first_lane(int rank, int ranks, int lanes)
{
    return rank * lanes / ranks;
}

/* The rank that owns `lane` in `group`. */
static inline int xhd_lane_owner(const xhd_placement_t *placement, int group, int lane)
{
    return xhd_group_rank(placement, group,
                          ((lane + 1) * xhd_group_size(placement, group) - 1) / placement->lanes);
}

#endif
