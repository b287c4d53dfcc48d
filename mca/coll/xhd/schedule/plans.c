/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/schedule/plans.h"

#include <stdlib.h>

bool xhd_plans_make(xhd_plans_t *plans, const xhd_placement_t *placement)
{
    const xhd_party_t alone = {.size = 1};
    const xhd_party_t parties[XHD_PLAN_COUNT][2] = {
        [XHD_ACROSS] = {{.size = placement->groups, .rank = placement->group}, alone},
        [XHD_NESTED] = {xhd_placement_group(placement),
                        {placement->groups, placement->group, .leading = placement}},
        [XHD_FLAT] = {{.size = placement->size, .rank = placement->own[placement->member]}, alone},
    };
    int width = 1;

    for (xhd_flow_t flow = 0; flow < XHD_FLOW_COUNT; flow++) {
        for (int i = 0; i < XHD_PLAN_COUNT * XHD_ALGORITHM_COUNT; i++) {
            const xhd_plan_t plan = i / XHD_ALGORITHM_COUNT;
            const xhd_algorithm_t algorithm = i % XHD_ALGORITHM_COUNT;
            xhd_schedule_t *schedule = &plans->schedules[flow][plan][algorithm];

            if ((plan != XHD_NESTED || flow == XHD_TO_ALL) &&
                !xhd_schedule_plan(schedule, flow, algorithm, parties[plan][0], parties[plan][1])) {
                return false;
            }
            width = schedule->width > width ? schedule->width : width;
        }
    }
    plans->width = width;
    return true;
}

void xhd_plans_free(xhd_plans_t *plans)
{
    for (xhd_flow_t flow = 0; flow < XHD_FLOW_COUNT; flow++) {
        for (xhd_plan_t plan = 0; plan < XHD_PLAN_COUNT; plan++) {
            for (xhd_algorithm_t algorithm = 0; algorithm < XHD_ALGORITHM_COUNT; algorithm++) {
                xhd_schedule_free(&plans->schedules[flow][plan][algorithm]);
            }
        }
    }
}

/* Counts the peers of all transfers, and unless `peers` is NULL lists them, with repeats. */
static int gather_peers(const xhd_plans_t *plans, const xhd_placement_t *placement, int *peers)
{
    const xhd_party_t group = xhd_placement_group(placement);
    const int first_lane = xhd_first_lane(group.rank, group.size, placement->lanes);
    const int lanes = xhd_first_lane(group.rank + 1, group.size, placement->lanes) - first_lane;
    int count = 0;

    for (int i = 0; i < XHD_PLAN_COUNT * XHD_ALGORITHM_COUNT; i++) {
        const xhd_plan_t plan = i / XHD_ALGORITHM_COUNT;
        const xhd_schedule_t *schedule =
            &plans->schedules[XHD_TO_ALL][plan][i % XHD_ALGORITHM_COUNT];

        for (int next = 0; next < schedule->length * lanes; next++) {
            const xhd_action_t *action = &schedule->actions[next / lanes];
            const bool has_peer = action->verb == XHD_SEND || action->verb == XHD_RECEIVE;

            if (has_peer && peers != NULL) {
                peers[count] = plan == XHD_ACROSS ? xhd_lane_owner(placement, action->peer,
                                                                   first_lane + next % lanes)
                                                  : action->peer;
            }
            count += has_peer;
        }
    }
    return count;
}

static int compare_ranks(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

int *xhd_plans_list_peers(const xhd_plans_t *plans, const xhd_placement_t *placement, int *count)
{
    const int listed = gather_peers(plans, placement, NULL);
    int *peers = calloc(listed + 1, sizeof *peers);

    if (peers == NULL) {
        return NULL;
    }
    gather_peers(plans, placement, peers);
    qsort(peers, listed, sizeof *peers, compare_ranks);
    *count = 0;
    for (int i = 0; i < listed; i++) {
        if (i == 0 || peers[i] != peers[i - 1]) {
            peers[(*count)++] = peers[i];
        }
    }
    return peers;
}
