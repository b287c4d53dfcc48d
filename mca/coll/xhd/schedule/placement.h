/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which ranks form on-node groups, and which of them carries which part of the vector between
 * groups. The vector is cut into as many lanes as the largest group has members; a member of a
 * smaller group owns several neighbouring lanes.
 */
#ifndef XHD_SCHEDULE_PLACEMENT_H
#define XHD_SCHEDULE_PLACEMENT_H

#include <stdbool.h>

#include "mca/coll/xhd/schedule/schedule.h"

#define XHD_MAX_GROUP 1024

typedef struct {
    int groups;        /* ordered by their lowest rank */
    int lanes;         /* the size of the largest */
    bool consecutive;  /* listing the groups' members gives rank order */
    int group, member; /* this rank's place */
    int *ranks;        /* group g is ranks[start[g]] up to ranks[start[g + 1]] */
    int *start;
    int *leaders; /* each group's lowest rank */
} xhd_placement_t;

/*
 * Groups the ranks of each host in runs of at most `limit`. hosts[r] is below `size`, and equal for
 * ranks that share memory. With `flat_tree`, groups are cut down to subtrees of the flat tree.
 * Returns false when out of memory.
 */
bool xhd_placement_init(xhd_placement_t *placement, const int *hosts, int size, int rank, int limit,
                        bool flat_tree);

void xhd_placement_free(xhd_placement_t *placement);

/* This rank's group. */
static inline xhd_party_t xhd_placement_group(const xhd_placement_t *placement)
{
    const int *start = &placement->start[placement->group];

    return (xhd_party_t){start[1] - start[0], placement->member, &placement->ranks[start[0]]};
}

/* The group that a rank is in. */
int xhd_placement_group_of(const xhd_placement_t *placement, int rank);

/* Member m of a group owns lanes xhd_first_lane(m) up to xhd_first_lane(m + 1). */
static inline int xhd_first_lane(int member, int members, int lanes)
{
    return member * lanes / members;
}

/* The rank that owns `lane` in `group`. */
static inline int xhd_lane_owner(const xhd_placement_t *placement, int group, int lane)
{
    const int *start = &placement->start[group];

    return placement->ranks[start[0] + ((lane + 1) * (start[1] - start[0]) - 1) / placement->lanes];
}

#endif
