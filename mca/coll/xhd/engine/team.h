/* SPDX-License-Identifier: BSD-3-Clause */
/* What xhd plans and keeps for a communicator, from its first allreduce on. */
#ifndef XHD_ENGINE_TEAM_H
#define XHD_ENGINE_TEAM_H

#include "mca/coll/xhd/engine/relay.h"
#include "mca/coll/xhd/engine/settings.h"
#include "mca/coll/xhd/node/node.h"
#include "mca/coll/xhd/schedule/placement.h"

typedef enum {
    XHD_ACROSS, /* between groups, after the on-node stage */
    XHD_NESTED, /* the same tree with links alone */
    XHD_FLAT,   /* the flat tree with links alone */
    XHD_PLAN_COUNT
} xhd_plan_t;

typedef struct {
    xhd_node_t node;
    const xhd_settings_t *settings;
    struct ompi_communicator_t *comm;
    int size;
    bool has[XHD_MEMORY_COUNT]; /* in every group of several ranks */
    bool rings_pending;
    size_t mailbox_limit; /* on-node vectors below this go through the mailboxes */
    int status;           /* after an error the ranks are out of step, so it is final */

    xhd_placement_t placement;
    xhd_schedule_t schedules[XHD_PLAN_COUNT][XHD_ALGORITHM_COUNT];
    xhd_wiring_t wiring;
} xhd_team_t;

/* Collective and blocking. All ranks succeed, or none. */
int xhd_team_create(struct ompi_communicator_t *comm, const xhd_settings_t *settings,
                    xhd_team_t **created);

/* Collective and blocking: before the first vector of mailbox_limit bytes, if rings_pending. */
int xhd_team_share_rings(xhd_team_t *team);

/* Local. Accepts NULL. */
void xhd_team_destroy(xhd_team_t *team);

#endif
