/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/census.h"

#include <inttypes.h>

#include "mca/common/xhd/shim.h"

static bool any_shares_host(const xhd_team_t *team, int first, int end)
{
    while (first < end && !xhd_shares_host(team->comm, first)) {
        first++;
    }
    return first < end;
}

void xhd_census_take(xhd_census_t *census, const xhd_team_t *team)
{
    int first = team->rank, end = first + 1;

    for (int i = 0; i < XHD_MAX_COMMON_SETTINGS; i++) {
        census->settings[i][0] = -team->settings->common[i].value;
        census->settings[i][1] = team->settings->common[i].value;
    }
    while (first > 0 && xhd_shares_host(team->comm, first - 1)) {
        first--;
    }
    while (end < team->size && xhd_shares_host(team->comm, end)) {
        end++;
    }
    census->longest_run = end - first;
    census->shortest_full_run = end < team->size ? first - end : -INT32_MAX;

    /* The earlier of two runs finds the later. One that has all of the host's ranks need not look.
     */
    census->scattered = end - first < xhd_ranks_on_host() && team->rank == first &&
                        any_shares_host(team, end, team->size);
}

void xhd_census_merge(void *known, const void *heard, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(int64_t); i++) {
        int64_t *mine = (int64_t *)known + i;
        const int64_t theirs = ((const int64_t *)heard)[i];

        *mine = theirs > *mine ? theirs : *mine;
    }
}

bool xhd_census_settings_agree(const xhd_census_t *census, const xhd_settings_t *settings)
{
    for (int i = 0; i < XHD_MAX_COMMON_SETTINGS; i++) {
        const int64_t *extremes = census->settings[i];

        if (-extremes[0] != extremes[1]) {
            return xhd_error(false,
                             "coll_xhd_%s must be the same on all ranks, but is %" PRId64
                             " on one and %" PRId64 " on another",
                             settings->common[i].name, -extremes[0], extremes[1]);
        }
    }
    return true;
}

int xhd_census_per_host(const xhd_census_t *census)
{
    return !census->scattered && -census->shortest_full_run >= census->longest_run
               ? (int)census->longest_run
               : 0;
}
