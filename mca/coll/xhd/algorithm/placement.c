/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/algorithm/placement.h"

#include <assert.h>
#include <stdlib.h>

#include "mca/coll/xhd/algorithm/tree.h"

/* Numbers the groups, and counts group g's ranks into sizes[g]. `open` holds zeroes. */
static int assign_groups(const int *hosts, int size, int limit, bool flat_tree, int *group_of,
                         int *sizes, int *open)
{
    const bool one_group = size <= limit && xhd_uniform_block(hosts, size, 2 * size) >= size;
    const int block = flat_tree && !one_group ? xhd_uniform_block(hosts, size, limit) : 0;
    int groups = 0;

    for (int rank = 0; rank < size; rank++) {
        int *newest = &open[hosts[rank]]; /* the host's newest group, plus one */

        if (*newest == 0 || sizes[*newest - 1] == limit || (block > 0 && rank % block == 0)) {
            *newest = ++groups;
        }
        group_of[rank] = *newest - 1;
        sizes[*newest - 1]++;
    }
    return groups;
}

static bool tabulate(xhd_placement_t *placement, const int *hosts, int limit, bool flat_tree)
{
    const int size = placement->size;
    int *sizes = calloc(2 * (size_t)size, sizeof *sizes);

    placement->listed = calloc(3 * (size_t)size + 1, sizeof *placement->listed);
    if (sizes == NULL || placement->listed == NULL) {
        free(sizes);
        return false;
    }
    placement->group_of = placement->listed + size;
    placement->start = placement->group_of + size;
    placement->groups =
        assign_groups(hosts, size, limit, flat_tree, placement->group_of, sizes, sizes + size);

    for (int group = 0; group < placement->groups; group++) {
        placement->start[group + 1] = placement->start[group] + sizes[group];
        if (sizes[group] > placement->lanes) {
            placement->lanes = sizes[group];
        }
    }
    for (int rank = size - 1; rank >= 0; rank--) {
        const int group = placement->group_of[rank];
        const int place = placement->start[group] + --sizes[group];

        placement->listed[place] = rank;
        placement->consecutive &= place == rank;
    }
    free(sizes);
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

    xhd_group_t *own = &placement->own;

    own->size = xhd_group_size(placement, placement->group);
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): the rank itself is in the group */
    own->ranks = calloc(own->size, sizeof *own->ranks);
    for (int i = 0; own->ranks != NULL && i < own->size; i++) {
        own->ranks[i] = xhd_group_rank(placement, placement->group, i);
        own->rank = own->ranks[i] == rank ? i : own->rank;
    }
    return own->ranks != NULL;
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
    free(placement->own.ranks);
    *placement = (xhd_placement_t){0};
}
