/* SPDX-License-Identifier: BSD-3-Clause */
/* What xhd plans and keeps for a communicator, from its first call on. setup.c fills it in. */
#ifndef XHD_ENGINE_TEAM_H
#define XHD_ENGINE_TEAM_H

#include "mca/coll/xhd/engine/relay.h"
#include "mca/coll/xhd/engine/settings.h"
#include "mca/coll/xhd/node/node.h"
#include "mca/coll/xhd/schedule/plans.h"

typedef struct {
    xhd_node_t node;
    const xhd_settings_t *settings;
    struct ompi_communicator_t *comm;
    int size, rank;
    bool has[XHD_MEMORY_COUNT]; /* in every group of several ranks */
    int status;                 /* after an error the ranks are out of step, so it is final */

    /* On-node vectors below this go through the mailboxes. */
    size_t mailbox_limits[XHD_FLOW_COUNT];

    /* An allreduce below this is one exchange of whole vectors between the groups' first members. 0
     * until the team is warm. */
    size_t exchange_limit;

    xhd_placement_t placement;
    xhd_plans_t plans;
    size_t *offsets; /* room for those of uneven blocks, from the first call that has them */
    xhd_wiring_t wiring;
} xhd_team_t;

/* Local. Returns false when out of memory. */
bool xhd_team_plan(xhd_team_t *team, xhd_layout_t layout, size_t slot_bytes);

/* Sets mailbox_limits, once every group of several ranks has its regions. */
void xhd_team_open_mailboxes(xhd_team_t *team);

/* Fails the team, which keeps an earlier status, and tells its group and its link. */
void xhd_team_fail(xhd_team_t *team, int status);

/* A member of this rank's group that has failed, or -1. What it did before is visible, so a caller
 * that asks first and then finds itself stuck is stuck for good. */
static inline int xhd_team_failed_member(const xhd_team_t *team)
{
    return team->node.regions != NULL ? xhd_node_failed_rank(&team->node) : -1;
}

/* Fails the team because of that rank. */
void xhd_team_give_up(xhd_team_t *team, const char *collective, int rank);

/* Says why a call fails that begins on a team that has failed. */
void xhd_team_report_past_failure(const xhd_team_t *team, const char *collective);

/* Local. Accepts a team that is set up in part, or all zeroes. */
void xhd_team_close(xhd_team_t *team);

/* Frees what closed teams have left for later ones. */
void xhd_teams_trim(void);

#endif
