/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/team.h"

#include <stdlib.h>
#include <string.h>

#include "mca/common/xhd/shim.h"

/* Returns the greatest width, or -1 when out of memory. */
static int plan_schedules(xhd_team_t *team)
{
    const xhd_placement_t *placement = &team->placement;
    const xhd_party_t alone = {.size = 1};
    const xhd_party_t parties[XHD_PLAN_COUNT][2] = {
        [XHD_ACROSS] = {{placement->groups, placement->group, NULL}, alone},
        [XHD_NESTED] = {xhd_placement_group(placement),
                        {placement->groups, placement->group, placement->leaders}},
        [XHD_FLAT] = {{team->size, team->rank, NULL}, alone},
    };
    int width = 1;

    for (xhd_flow_t flow = 0; flow < XHD_FLOW_COUNT; flow++) {
        for (int i = 0; i < XHD_PLAN_COUNT * XHD_ALGORITHM_COUNT; i++) {
            const xhd_plan_t plan = i / XHD_ALGORITHM_COUNT;
            const xhd_algorithm_t algorithm = i % XHD_ALGORITHM_COUNT;
            xhd_schedule_t *schedule = &team->schedules[flow][plan][algorithm];

            if ((plan != XHD_NESTED || flow == XHD_TO_ALL) &&
                !xhd_schedule_plan(schedule, flow, algorithm, parties[plan][0], parties[plan][1])) {
                return -1;
            }
            width = schedule->width > width ? schedule->width : width;
        }
    }
    return width;
}

static bool plan_wiring(xhd_team_t *team, int width)
{
    const xhd_placement_t *placement = &team->placement;

    /* Enough for this rank's lanes across groups, and for the one lane of links alone. */
    const size_t segment = team->settings->segment_size, chunk = team->settings->link_chunk_size;
    const size_t tracks =
        xhd_max(xhd_divide_up(placement->lanes, xhd_placement_group(placement).size) *
                    xhd_relay_chunks(xhd_divide_up(segment, placement->lanes), chunk),
                xhd_relay_chunks(segment, chunk));

    team->wiring.tracks = calloc(tracks, sizeof *team->wiring.tracks);
    team->wiring.transfer_count = tracks * width;
    team->wiring.transfers = calloc(tracks * width, sizeof *team->wiring.transfers);
    return team->wiring.tracks != NULL && team->wiring.transfers != NULL;
}

bool xhd_team_plan(xhd_team_t *team, const int *hosts, size_t slot_bytes)
{
    team->offsets = calloc(team->size + 1, sizeof *team->offsets);
    if (team->offsets == NULL ||
        !xhd_placement_init(&team->placement, hosts, team->size, team->rank,
                            (int)team->settings->node_size, team->settings->reproducible)) {
        return false;
    }
    const int width = plan_schedules(team);

    return width > 0 && plan_wiring(team, width) &&
           xhd_node_init(&team->node, xhd_placement_group(&team->placement), slot_bytes);
}

int xhd_team_list_peers(const xhd_team_t *team, int *peers)
{
    const xhd_placement_t *placement = &team->placement;
    const xhd_party_t group = xhd_placement_group(placement);
    const int end_lane = xhd_first_lane(group.rank + 1, group.size, placement->lanes);
    int count = 0;

    memset(peers, 0, team->size * sizeof *peers);
    for (int i = 0; i < XHD_PLAN_COUNT * XHD_ALGORITHM_COUNT; i++) {
        const xhd_plan_t plan = i / XHD_ALGORITHM_COUNT;
        const xhd_schedule_t *schedule =
            &team->schedules[XHD_TO_ALL][plan][i % XHD_ALGORITHM_COUNT];

        for (int next = 0; next < schedule->length; next++) {
            const xhd_action_t *action = &schedule->actions[next];

            for (int lane = xhd_first_lane(group.rank, group.size, placement->lanes);
                 lane < end_lane && (action->verb == XHD_SEND || action->verb == XHD_RECEIVE);
                 lane++) {
                peers[plan == XHD_ACROSS ? xhd_lane_owner(placement, action->peer, lane)
                                         : action->peer] = true;
            }
        }
    }
    for (int rank = 0; rank < team->size; rank++) {
        if (peers[rank]) {
            peers[count++] = rank;
        }
    }
    return count;
}

void xhd_team_fail(xhd_team_t *team, int status)
{
    if (team->status == OMPI_SUCCESS) {
        team->status = team->wiring.link.status = status;
        if (team->node.regions != NULL) {
            xhd_node_fail(&team->node);
        }
    }
}

void xhd_team_give_up(xhd_team_t *team, const char *collective, int rank)
{
    if (team->status == OMPI_SUCCESS) {
        xhd_team_fail(team, xhd_error(OMPI_ERROR, "%s needs rank %d, which has failed", collective,
                                      xhd_world_rank_of(team->comm, rank)));
    }
}

void xhd_team_report_past_failure(const xhd_team_t *team, const char *collective)
{
    xhd_error(team->status, "%s cannot run: a collective has failed on this communicator before",
              collective);
}

void xhd_team_close(xhd_team_t *team)
{
    xhd_link_close(&team->wiring.link);
    xhd_node_close(&team->node);
    free(team->wiring.transfers);
    free(team->wiring.tracks);
    for (xhd_flow_t flow = 0; flow < XHD_FLOW_COUNT; flow++) {
        for (xhd_plan_t plan = 0; plan < XHD_PLAN_COUNT; plan++) {
            for (xhd_algorithm_t algorithm = 0; algorithm < XHD_ALGORITHM_COUNT; algorithm++) {
                xhd_schedule_free(&team->schedules[flow][plan][algorithm]);
            }
        }
    }
    xhd_placement_free(&team->placement);
    free(team->offsets);
}
