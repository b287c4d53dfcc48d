/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sets a team up without waiting for anyone. All ranks take the same steps, and between two steps
 * they gossip or vote, so that they succeed, fall back or fail together.
 */
#ifndef XHD_ENGINE_SETUP_H
#define XHD_ENGINE_SETUP_H

#include "mca/coll/xhd/engine/claims.h"
#include "mca/coll/xhd/engine/team.h"
#include "mca/coll/xhd/link/gossip.h"

typedef struct {
    int objector; /* the lowest rank that is not willing, or INT_MAX */
    xhd_reason_t why_not;
} xhd_vote_t;

typedef union {
    xhd_vote_t vote;
    xhd_invitation_t invitation;
    xhd_claims_t claims;
} xhd_news_t;

typedef struct xhd_setup {
    xhd_team_t *team;
    void (*next)(struct xhd_setup *setup); /* NULL once there is nothing to do */
    bool failed;                           /* on all ranks, so no call can even drain */
    int refusal; /* of the next call alone, by coll_xhd_check_args; the engine clears it */

    const char *checked; /* the name of the next call, once its arguments have been compared */
    bool cold;           /* it has neither shared memory nor xgdr yet */
    int64_t cold_calls;  /* that may still run so */
    bool rings_pending;
    size_t slot_bytes;

    xhd_link_t link; /* its own, which works also after the team has failed */
    xhd_link_t xgdr; /* until all ranks have it */
    xhd_gossip_t gossip;
    xhd_news_t known, heard;
    int outstanding;
    xhd_node_memory_t memory;
    xhd_shared_t *unsettled; /* that memory, while its file may be open */
} xhd_setup_t;

/* Local; `setup` is all zeroes, and so is `team` but for its settings and communicator. A team for
 * `persistent` requests works beside the communicator's other one. */
void xhd_setup_begin(xhd_setup_t *setup, xhd_team_t *team, bool persistent);

/* Before each call, until it returns false: begins whatever else that call needs first. */
bool xhd_setup_extend(xhd_setup_t *setup, const xhd_arguments_t *arguments);

/* Returns whether anything moved. Errors are left in the team's status. */
bool xhd_setup_advance(xhd_setup_t *setup);

#endif
