/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The engine's face to the MPI layer. An engine runs a communicator's operations one after another:
 * in the order in which they were started or, if it is the one for persistent requests, in an order
 * that the ranks elect. Its first operation sets it up.
 *
 * One thread at a time drives an engine. A blocking call that finds it idle does so itself, and
 * takes no lock; otherwise Open MPI's progress does.
 */
#ifndef XHD_ENGINE_ENGINE_H
#define XHD_ENGINE_ENGINE_H

#include "mca/coll/xhd/engine/call.h"
#include "mca/coll/xhd/engine/election.h"
#include "mca/coll/xhd/engine/setup.h"

/* For coll_xhd_timeout. Times are in seconds. */
typedef struct {
    uint64_t calls; /* that have finished */
    double last_look, waited;
    int reports; /* of this wait */
} xhd_watch_t;

typedef struct xhd_engine {
    xhd_team_t team;
    atomic_bool busy; /* from a start until no operation is left */
    unsigned calls;   /* only persistent ones can start in two threads at once, and hold the lock */

    /* Under the lock in engine.c. */
    xhd_operation_t *first, **end;
    struct xhd_engine *next;

    /* The driving thread's. */
    xhd_election_t *election; /* NULL unless it is for persistent requests */
    xhd_operation_t *current;
    bool calling;
    bool careful; /* calls are watched or checked, which the shortcut cannot do */
    xhd_watch_t watch;
    xhd_setup_t setup;
    xhd_call_t call;
} xhd_engine_t;

/* Local, and takes no resource. `election` is NULL, or all zeroes and the engine's from now on. */
void xhd_engine_init(xhd_engine_t *engine, struct ompi_communicator_t *comm,
                     const xhd_settings_t *settings, xhd_election_t *election);

/* Local. No operation is under way. */
void xhd_engine_close(xhd_engine_t *engine);

/* Never waits for another rank. Needs the arguments, `done`, and the id of a persistent one. */
void xhd_engine_start(xhd_engine_t *engine, xhd_operation_t *operation, xhd_stream_t stream);

/* Starts an operation and waits for it. */
int xhd_engine_run(xhd_engine_t *engine, const xhd_arguments_t *arguments, xhd_stream_t stream,
                   xhd_path_t *path);

/* For opal_progress(): drives every engine that has work and no thread. */
int xhd_engines_progress(void);

/* watch.c: follows each step under coll_xhd_timeout. It may fail the team, or end the job. */
void xhd_watch_look(xhd_engine_t *engine, bool moved, bool finished);

static inline bool xhd_engine_is_electing(const xhd_engine_t *engine)
{
    return engine->election != NULL && engine->current == &engine->election->ballot;
}

/* shortcut.c: runs a short call on host buffers in a straight line, if it is one: any within a
 * node, and an allreduce across nodes. It speaks the engine's protocol, so ranks need not agree on
 * it. */
bool xhd_shortcut_try(xhd_team_t *team, const xhd_arguments_t *arguments, xhd_path_t *path);

#endif
