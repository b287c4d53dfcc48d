/* SPDX-License-Identifier: BSD-3-Clause */
/* coll_xhd_timeout: says what a call that makes no headway is waiting for, and may end it. */
#include "mca/coll/xhd/engine/engine.h"

#include <inttypes.h>
#include <stdio.h>

#include "mca/common/xhd/shim.h"

/* A longer gap between two looks was the program's own work, or a stop in a debugger. */
#define LONGEST_GAP 0.1

/* How long a failed call may take to get its buffers back from the network. */
#define GRACE 2.0

static int awaited_over(const xhd_link_t *link)
{
    for (const xhd_transfer_t *transfer = link->first; transfer != NULL;
         transfer = transfer->next) {
        if (!transfer->sending) {
            return transfer->peer;
        }
    }
    return link->first != NULL ? link->first->peer : -1;
}

static int awaited_rank(const xhd_engine_t *engine)
{
    const xhd_link_t *links[] = {&engine->setup.link, &engine->setup.xgdr,
                                 &engine->team.wiring.link};
    const xhd_node_t *node = &engine->team.node;

    for (size_t i = 0; i < sizeof links / sizeof *links; i++) {
        if (links[i]->first != NULL) {
            return awaited_over(links[i]);
        }
    }
    return node->awaited > 0 ? node->group.names[node->awaited - 1] : -1;
}

static void report(const xhd_engine_t *engine, const char *consequence)
{
    const int rank = awaited_rank(engine);
    const char *others = xhd_engine_is_electing(engine)
                             ? "the other ranks to start the same request"
                             : "work on its own GPU";
    char peer[32];

    snprintf(peer, sizeof peer, "rank %d",
             rank < 0 ? 0 : xhd_world_rank_of(engine->team.comm, rank));
    xhd_error(0, "%s, call %" PRIu64 " on \"%s\", has waited %.1f s for %s%s",
              engine->current->arguments.name, engine->watch.calls + 1,
              xhd_name_of(engine->team.comm), engine->watch.waited, rank < 0 ? others : peer,
              consequence);
}

static void abandon(xhd_engine_t *engine)
{
    xhd_link_t *links[] = {&engine->setup.link, &engine->setup.xgdr, &engine->team.wiring.link};

    xhd_team_fail(&engine->team, MPI_ERR_OTHER);
    for (size_t i = 0; i < sizeof links / sizeof *links; i++) {
        links[i]->status = engine->team.status;
        links[i]->abandoned = true;
    }
}

static void act(xhd_engine_t *engine)
{
    const xhd_settings_t *settings = engine->team.settings;
    const double timeout = (double)settings->timeout_ms / 1000;
    xhd_watch_t *watch = &engine->watch;

    if (engine->setup.link.abandoned) {
        if (watch->waited >= GRACE) {
            xhd_error(0, "%s cannot get its buffer back from a transfer, so the job ends",
                      engine->current->arguments.name);
            xhd_abort_job();
        }
    } else if (watch->waited >= timeout * (double)((uint64_t)1 << watch->reports)) {
        watch->reports++;
        report(engine, settings->timeout_fails ? ", and fails (coll_xhd_timeout)"
                                               : ", and goes on waiting (coll_xhd_timeout)");
        if (settings->timeout_fails) {
            watch->waited = 0;
            abandon(engine);
        }
    }
}

/* Ballots go round and round while ranks start different requests, which is no headway. */
void xhd_watch_look(xhd_engine_t *engine, bool moved, bool finished)
{
    xhd_watch_t *watch = &engine->watch;
    const double now = PMPI_Wtime(), gap = now - watch->last_look;

    watch->last_look = now;
    if (moved && !xhd_engine_is_electing(engine)) {
        watch->calls += finished;
        watch->waited = watch->reports = 0;
    } else {
        watch->waited += gap < LONGEST_GAP ? gap : LONGEST_GAP;
    }
    if (!moved) {
        act(engine);
    }
    /* The peers are somewhere else, so no later call could even drain. */
    engine->setup.failed |= finished && engine->setup.link.abandoned;
    engine->team.node.awaited = 0;
}
