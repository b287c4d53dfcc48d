/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/schedule/placement.h"

#include <assert.h>
#include <stdlib.h>

#include "mca/coll/xhd/schedule/tree.h"

/* Numbers the groups, and counts group g's members into members[g]. `open` holds zeroes. */
static int assign_groups(const int *hosts, int size, int limit, bool flat_tree, int *group_of,
                         int *members, int *open)
{
    const bool one_group = size <= limit && xhd_uniform_block(hosts, size, 2 * size) >= size;
    const int block = flat_tree && !one_group ? xhd_uniform_block(hosts, size, limit) : 0;
    int groups = 0;

    for (int rank = 0; rank < size; rank++) {
        int *newest = &open[hosts[rank]]; /* the host's newest group, plus one */

        if (*newest == 0 || members[*newest - 1] == limit || (block > 0 && rank % block == 0)) {
            *newest = ++groups;
        }
        group_of[rank] = *newest - 1;
        members[*newest - 1]++;
    }
    return groups;
}

static bool tabulate(xhd_placement_t *placement, const int *hosts, int limit, bool flat_tree)
{
    const int size = placement->size;
    int *members = calloc(2 * (size_t)size, sizeof *members);

    placement->listed = calloc(3 * (size_t)size + 1, sizeof *placement->listed);
    if (members == NULL || placement->listed == NULL) {
        free(members);
        return false;
    }
    placement->group_of = placement->listed + size;
    placement->start = placement->group_of + size;
    placement->groups =
        assign_groups(hosts, size, limit, flat_tree, placement->group_of, members, members + size);

    for (int group = 0; group < placement->groups; group++) {
        placement->start[group + 1] = placement->start[group] + members[group];
        if (members[group] > placement->lanes) {
            placement->lanes = members[group];
        }
    }
    for (int rank = size - 1; rank >= 0; rank--) {
        const int group = placement->group_of[rank];
        const int place = placement->start[group] + --members[group];

        placement->listed[place] = rank;
        placement->consecutive &= place == rank;
    }
    free(members);
    return true;
}

static void calculate(xhd_placement_t *placement, int per_host, int limit, bool flat_tree)
{
    const int size = placement->size;

    assert(size > 0 && per_host > 0 && limit > 0);
    if (flat_tree && (size > per_host || size > limit)) {
        limit = xhd_power_floor(limit);
        limit = size > per_host && (per_host & -per_host) < limit ? per_host & -per_host : limit;
    }
    placement->per_host = per_host < size ? per_host : size;
    placement->lanes = placement->run = limit < placement->per_host ? limit : placement->per_host;
    placement->groups = xhd_placement_group_of(placement, size - 1) + 1;
}

bool xhd_placement_init(xhd_placement_t *placement, xhd_layout_t layout, int rank, int limit,
                        bool flat_tree)
{
    *placement = (xhd_placement_t){.size = layout.size, .consecutive = true};
    if (layout.hosts == NULL) {
        calculate(placement, layout.per_host, limit, flat_tree);
    } else if (!tabulate(placement, layout.hosts, limit, flat_tree)) {
        return false;
    }
    placement->group = xhd_placement_group_of(placement, rank);
    placement->own = calloc(placement->lanes, sizeof *placement->own);

    for (int member = 0;
         placement->own != NULL && member < xhd_group_size(placement, placement->group); member++) {
        placement->own[member] = xhd_group_member(placement, placement->group, member);
        placement->member = placement->own[member] == rank ? member : placement->member;
    }
    return placement->own != NULL;
}

static int groups_per_host(const xhd_placement_t *placement)
{
    return (placement->per_host - 1) / placement->run + 1;
}

int xhd_group_start(const xhd_placement_t *placement, int group)
{
    if (placement->listed != NULL) {
        return placement->start[group];
    }
    const int each = groups_per_host(placement);

    return group < placement->groups
               ? group / each * placement->per_host + group % each * placement->run
               : placement->size;
}

int xhd_placement_group_of(const xhd_placement_t *placement, int rank)
{
    if (placement->listed != NULL) {
        return placement->group_of[rank];
    }
    return rank / placement->per_host * groups_per_host(placement) +
           rank % placement->per_host / placement->run;
}

void xhd_placement_free(xhd_placement_t *placement)
{
    free(placement->listed);
    free(placement->own);
    *placement = (xhd_placement_t){0};
}
