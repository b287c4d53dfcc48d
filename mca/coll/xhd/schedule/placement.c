/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/schedule/placement.h"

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

bool xhd_placement_init(xhd_placement_t *placement, const int *hosts, int size, int rank, int limit,
                        bool flat_tree)
{
    int *work = calloc(3 * (size_t)size, sizeof *work);
    if (work == NULL) {
        return false;
    }
    int *group_of = work, *members = group_of + size, *open = members + size;
    const int groups = assign_groups(hosts, size, limit, flat_tree, group_of, members, open);

    int *tables = calloc((size_t)size + 2 * (size_t)groups + 1, sizeof *tables);
    if (tables == NULL) {
        free(work);
        return false;
    }
    *placement = (xhd_placement_t){.groups = groups,
                                   .consecutive = true,
                                   .group = group_of[rank],
                                   .ranks = tables,
                                   .leaders = tables + size,
                                   .start = tables + size + groups};

    for (int group = 0; group < groups; group++) {
        placement->start[group + 1] = placement->start[group] + members[group];
        if (members[group] > placement->lanes) {
            placement->lanes = members[group];
        }
    }
    for (int other = size - 1; other >= 0; other--) {
        const int group = group_of[other], member = --members[group];

        placement->ranks[placement->start[group] + member] = other;
        placement->leaders[group] = other;
        placement->consecutive &= placement->start[group] + member == other;
        if (other == rank) {
            placement->member = member;
        }
    }
    free(work);
    return true;
}

int xhd_placement_group_of(const xhd_placement_t *placement, int rank)
{
    int place = placement->consecutive ? rank : 0, low = 0, high = placement->groups;

    while (placement->ranks[place] != rank) {
        place++;
    }
    while (high - low > 1) {
        const int middle = low + (high - low) / 2;

        *(placement->start[middle] <= place ? &low : &high) = middle;
    }
    return low;
}

void xhd_placement_free(xhd_placement_t *placement)
{
    free(placement->ranks);
    *placement = (xhd_placement_t){0};
}
