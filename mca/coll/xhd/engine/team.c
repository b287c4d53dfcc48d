/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/team.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "mca/common/xhd/shim.h"

#define KEY_LENGTH 4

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

/* The plans of the team that was closed last. Libraries make one duplicate after another, and
 * planning would take half of such a communicator's life. */
static struct {
    pthread_mutex_t lock;
    xhd_plans_t plans;
    int key[KEY_LENGTH];
} spare = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Swaps the team's plans with the spare ones: to take them if they fit, or to leave its own. */
static void swap_with_spare(xhd_team_t *team, bool taking)
{
    const xhd_placement_t *placement = &team->placement;
    const int key[KEY_LENGTH] = {team->size, team->rank, placement->per_host, placement->run};

    pthread_mutex_lock(&spare.lock);
    if (placement->listed == NULL && (!taking || memcmp(key, spare.key, sizeof key) == 0)) {
        const xhd_plans_t other = spare.plans;

        spare.plans = team->plans;
        team->plans = other;
        memcpy(spare.key, key, sizeof key);
    }
    pthread_mutex_unlock(&spare.lock);
}

void xhd_teams_trim(void)
{
    xhd_plans_free(&spare.plans);
    spare.plans.width = 0;
}

bool xhd_team_plan(xhd_team_t *team, xhd_layout_t layout, size_t slot_bytes)
{
    if (!xhd_placement_init(&team->placement, layout, team->rank, (int)team->settings->node_size,
                            team->settings->reproducible)) {
        return false;
    }
    swap_with_spare(team, true);
    return (team->plans.width > 0 || xhd_plans_make(&team->plans, &team->placement)) &&
           plan_wiring(team, team->plans.width) &&
           xhd_node_init(&team->node, xhd_placement_group(&team->placement), slot_bytes);
}

void xhd_team_open_mailboxes(xhd_team_t *team)
{
    const size_t peers_read = xhd_min(team->placement.lanes, XHD_LEVEL_WIDTH) - 1;

    for (xhd_flow_t flow = 0; flow < XHD_FLOW_COUNT; flow++) {
        const size_t vectors_read = flow == XHD_FROM_OWNERS ? 1 : peers_read;

        team->mailbox_limits[flow] = xhd_min(team->settings->node_short_size / vectors_read + 1,
                                             xhd_device_threshold(team->settings, 1, false));
        if (team->size == 2 && flow != XHD_TO_ALL && team->settings->single_copy_size > 0) {
            team->mailbox_limits[flow] =
                xhd_min(team->mailbox_limits[flow], team->settings->single_copy_size);
        }
    }
}

void xhd_team_fail(xhd_team_t *team, int status)
{
    if (team->status == OMPI_SUCCESS) {
        team->status = status;
    }
    xhd_link_fail(&team->wiring.link, team->status);
    if (team->node.regions != NULL) {
        xhd_node_fail(&team->node);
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
    if (team->plans.width > 0) {
        swap_with_spare(team, false);
    }
    xhd_plans_free(&team->plans);
    xhd_placement_free(&team->placement);
    free(team->offsets);
}
