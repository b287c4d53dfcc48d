/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/team.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/communicator/communicator.h"

#include "mca/common/xhd/shim.h"

static int agree_on_memory(ompi_communicator_t *comm, bool have_it)
{
    xhd_reason_t why_not = {"out of memory"};
    int objector;
    const int status = xhd_setup_agree(comm, have_it, &objector, &why_not);

    if (status == OMPI_SUCCESS && objector >= 0) {
        return xhd_error(OMPI_ERR_OUT_OF_RESOURCE, "cannot set up a communicator: rank %d is %s",
                         objector, why_not.text);
    }
    return status;
}

static bool plan_schedules(xhd_team_t *team)
{
    const xhd_placement_t *placement = &team->placement;
    const xhd_party_t alone = {.size = 1};
    const xhd_party_t parties[XHD_PLAN_COUNT][2] = {
        [XHD_ACROSS] = {{placement->groups, placement->group, NULL}, alone},
        [XHD_NESTED] = {xhd_placement_group(placement),
                        {placement->groups, placement->group, placement->leaders}},
        [XHD_FLAT] = {{team->size, ompi_comm_rank(team->comm), NULL}, alone},
    };
    size_t width = 1;

    for (int plan = 0; plan < XHD_PLAN_COUNT; plan++) {
        for (int algorithm = 0; algorithm < XHD_ALGORITHM_COUNT; algorithm++) {
            xhd_schedule_t *schedule = &team->schedules[plan][algorithm];

            if (!xhd_schedule_allreduce(schedule, algorithm, parties[plan][0], parties[plan][1])) {
                return false;
            }
            width = xhd_max(width, schedule->width);
        }
    }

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

/* A host is known by the lowest rank on it. */
static int plan(xhd_team_t *team, int *hosts)
{
    const xhd_settings_t *settings = team->settings;
    int host = 0;

    while (!xhd_shares_host(team->comm, host)) {
        host++;
    }
    const int status = xhd_setup_gather(team->comm, host, hosts);
    if (status != OMPI_SUCCESS) {
        return xhd_error(status, "cannot set up a communicator: %s", opal_strerror(status));
    }
    return agree_on_memory(team->comm,
                           xhd_placement_init(&team->placement, hosts, team->size,
                                              ompi_comm_rank(team->comm), (int)settings->node_size,
                                              settings->reproducible) &&
                               plan_schedules(team) &&
                               xhd_node_init(&team->node, xhd_placement_group(&team->placement)));
}

/* Sets team->has[memory] alike on all ranks. */
static int share(xhd_team_t *team, xhd_node_memory_t memory, size_t part, const char *users)
{
    const char *folder = team->settings->shm_dir;
    xhd_node_t *node = &team->node;
    xhd_reason_t why_not;
    int objector, error = 0;

    if (node->group.size > 1) {
        error = xhd_shared_open(&node->memory[memory], team->comm, node->group, folder, part);
        if (error != 0) {
            xhd_explain(&why_not, "%s", strerror(error));
        } else if (memory == XHD_REGIONS) {
            xhd_node_introduce(node);
        }
    }
    const int status = xhd_setup_agree(team->comm, error == 0, &objector, &why_not);

    team->has[memory] = status == OMPI_SUCCESS && objector < 0;
    if (node->group.size > 1) {
        xhd_shared_settle(&node->memory[memory], team->has[memory]);
    }
    if (status == OMPI_SUCCESS && objector >= 0) {
        xhd_note("shm is not used%s: rank %d cannot share %zu KiB in %s (coll_xhd_shm_dir): %s",
                 users, objector, part >> 10, folder, why_not.text);
    }
    return status;
}

static int share_regions(xhd_team_t *team)
{
    const xhd_settings_t *settings = team->settings;
    const size_t peers_read = xhd_min(team->placement.lanes, XHD_LEVEL_WIDTH) - 1;
    const int status = share(team, XHD_REGIONS, sizeof(xhd_region_t), "");

    if (team->has[XHD_REGIONS]) {
        team->mailbox_limit =
            xhd_min(settings->node_short_size / peers_read + 1, xhd_device_threshold(settings, 1));
        team->rings_pending = true;
        if (team->node.group.size > 1) {
            xhd_node_use_regions(&team->node);
        }
    }
    return status;
}

int xhd_team_share_rings(xhd_team_t *team)
{
    const int status = share(team, XHD_RINGS, XHD_RING_BYTES, " for long vectors");

    team->rings_pending = false;
    if (team->has[XHD_RINGS] && team->node.group.size > 1) {
        xhd_node_use_rings(&team->node);
    }
    return status;
}

/* Lists every rank that any schedule talks to, in ascending order. `peers` has room for all. */
static int list_peers(const xhd_team_t *team, int *peers)
{
    const xhd_placement_t *placement = &team->placement;
    const xhd_party_t group = xhd_placement_group(placement);
    const int end_lane = xhd_first_lane(group.rank + 1, group.size, placement->lanes);
    int count = 0;

    memset(peers, 0, team->size * sizeof *peers);
    for (int i = 0; i < XHD_PLAN_COUNT * XHD_ALGORITHM_COUNT; i++) {
        const xhd_plan_t plan = i / XHD_ALGORITHM_COUNT;
        const xhd_schedule_t *schedule = &team->schedules[plan][i % XHD_ALGORITHM_COUNT];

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

static int choose_link(xhd_team_t *team, int *room)
{
    xhd_reason_t why_not;
    int objector;
    const int status = xhd_link_try_xgdr(&team->wiring.link, room, list_peers(team, room),
                                         team->wiring.transfer_count, &objector, &why_not);

    if (status != OMPI_SUCCESS || objector < 0) {
        return status;
    }
    if (team->settings->link == XHD_LINK_XGDR) {
        return xhd_error(OMPI_ERR_NOT_AVAILABLE,
                         "coll_xhd_link is xgdr, which rank %d cannot use: %s. With auto, the PML "
                         "takes over",
                         objector, why_not.text);
    }
    xhd_note("xgdr is not used because of rank %d: %s", objector, why_not.text);
    return OMPI_SUCCESS;
}

int xhd_team_create(ompi_communicator_t *comm, const xhd_settings_t *settings, xhd_team_t **created)
{
    xhd_team_t *team = calloc(1, sizeof *team);
    int *hosts = calloc(ompi_comm_size(comm), sizeof *hosts);
    int status = agree_on_memory(comm, team != NULL && hosts != NULL);

    xhd_gpu_start();
    if (status == OMPI_SUCCESS && team != NULL) {
        team->settings = settings;
        team->comm = comm;
        team->size = ompi_comm_size(comm);
        xhd_pml_link_init(&team->wiring.link, comm);
        status = plan(team, hosts);
        if (status == OMPI_SUCCESS && team->placement.lanes > 1) {
            status = share_regions(team);
        }
        if (status == OMPI_SUCCESS && team->placement.groups > 1 &&
            settings->link != XHD_LINK_PML) {
            status = choose_link(team, hosts);
        }
    }
    free(hosts);
    if (status != OMPI_SUCCESS) {
        xhd_team_destroy(team);
        return status;
    }
    *created = team;
    return OMPI_SUCCESS;
}

void xhd_team_destroy(xhd_team_t *team)
{
    if (team == NULL) {
        return;
    }
    xhd_link_close(&team->wiring.link);
    xhd_node_close(&team->node);
    free(team->wiring.transfers);
    free(team->wiring.tracks);
    for (int plan = 0; plan < XHD_PLAN_COUNT; plan++) {
        for (int algorithm = 0; algorithm < XHD_ALGORITHM_COUNT; algorithm++) {
            xhd_schedule_free(&team->schedules[plan][algorithm]);
        }
    }
    xhd_placement_free(&team->placement);
    free(team);
}
