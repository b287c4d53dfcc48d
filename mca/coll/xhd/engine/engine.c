/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/engine.h"

#include "mca/common/xhd/idle.h"
#include "mca/common/xhd/lock.h"

/* Guards the engines' lists of operations, and the list of engines that wait to be driven. It is
 * never held while one is driven, since that may come back into Open MPI's progress. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static xhd_engine_t *waiting, **waiting_end = &waiting;
static atomic_int waiting_count;

static void count_waiting(int change)
{
    atomic_store_explicit(&waiting_count,
                          atomic_load_explicit(&waiting_count, memory_order_relaxed) + change,
                          memory_order_relaxed);
}

void xhd_engine_init(xhd_engine_t *engine, struct ompi_communicator_t *comm,
                     const xhd_settings_t *settings, xhd_election_t *election)
{
    memset(engine, 0, offsetof(xhd_engine_t, call));
    engine->team.comm = comm;
    engine->team.settings = settings;
    engine->end = &engine->first;
    engine->election = election;
    engine->careful = settings->timeout_ms > 0 || settings->check_args;
}

void xhd_engine_close(xhd_engine_t *engine)
{
    xhd_team_close(&engine->team);
}

/* Takes the current operation as far as one step goes; *finished tells whether that was the last.
 */
static bool advance(xhd_engine_t *engine, bool *finished)
{
    xhd_operation_t *operation = engine->current;
    const xhd_arguments_t *arguments = &operation->arguments;
    xhd_setup_t *setup = &engine->setup;
    bool moved = true;

    if (setup->team == NULL) {
        xhd_setup_begin(setup, &engine->team, engine->election != NULL);
    } else if (setup->next != NULL) {
        moved = xhd_setup_advance(setup);
        *finished = setup->failed || setup->refusal != OMPI_SUCCESS;
    } else if (setup->failed) {
        xhd_team_report_past_failure(&engine->team, arguments->name);
        *finished = true;
    } else if (engine->calling || !xhd_setup_extend(setup, arguments)) {
        if (!engine->calling) {
            xhd_call_begin(&engine->call, &engine->team, operation);
        }
        moved = xhd_call_advance(&engine->call);
        *finished = engine->call.state == XHD_FINISHED;
        engine->calling = !*finished;
    }
    if (*finished) {
        xhd_operation_drop_fences(operation);
        operation->status = setup->refusal != OMPI_SUCCESS ? setup->refusal : engine->team.status;
        operation->path = engine->call.path;
        setup->refusal = OMPI_SUCCESS;
    }
    if (engine->team.settings->timeout_ms > 0) {
        xhd_watch_look(engine, moved, *finished);
    }
    return moved;
}

static void take_next(xhd_engine_t *engine)
{
    xhd_lock(&lock);
    xhd_operation_t **link = engine->election != NULL && !engine->setup.failed
                                 ? xhd_election_choose(engine->election, &engine->first)
                                 : &engine->first;
    if (link == NULL) {
        engine->current = &engine->election->ballot;
    } else {
        engine->current = *link;
        *link = engine->current->next;
        engine->end = *link == NULL ? link : engine->end;
    }
    xhd_unlock(&lock);
}

/* A ballot needs every rank, so it fails on all. They can then agree on no order in which to drain,
 * and need none. Returns the operation that is over because of that, if any. */
static xhd_operation_t *count_ballot(xhd_engine_t *engine)
{
    if (engine->team.status == OMPI_SUCCESS) {
        xhd_election_count(engine->election);
        return NULL;
    }
    engine->setup.failed = true;
    take_next(engine);

    xhd_operation_t *victim = engine->current;

    xhd_operation_drop_fences(victim);
    victim->status = engine->team.status;
    engine->current = NULL;
    return victim;
}

static void leave_to_progress(xhd_engine_t *engine)
{
    xhd_lock(&lock);
    engine->next = NULL;
    *waiting_end = engine;
    waiting_end = &engine->next;
    count_waiting(1);
    xhd_unlock(&lock);
}

/* Goes on until the engine is idle or must wait. Returns how many steps it took. */
static int drive(xhd_engine_t *engine)
{
    for (int steps = 0;; steps++) {
        bool finished = false;

        if (engine->current == NULL) {
            take_next(engine);
        }
        xhd_operation_t *operation = engine->current;

        if (!advance(engine, &finished)) {
            leave_to_progress(engine);
            return steps;
        }
        if (!finished) {
            continue;
        }
        const bool was_ballot = xhd_engine_is_electing(engine);

        engine->current = NULL;
        if (was_ballot) {
            operation = count_ballot(engine);
            /* A ballot that elects nobody may be followed by others until a rank starts more. */
            if (operation == NULL && !engine->election->decided) {
                leave_to_progress(engine);
                return steps;
            }
        }
        if (operation == NULL) {
            continue;
        }
        xhd_lock(&lock);
        const bool idle = engine->first == NULL;
        atomic_store_explicit(&engine->busy, !idle, memory_order_release);
        xhd_unlock(&lock);

        /* With its last operation done, the communicator and the engine may be gone at once. */
        operation->done(operation);
        if (idle) {
            return steps + 1;
        }
    }
}

int xhd_engines_progress(void)
{
    static _Thread_local bool inside; /* a link's probe comes back here through opal_progress() */
    int left = atomic_load_explicit(&waiting_count, memory_order_relaxed), steps = 0;

    if (left == 0 || inside) {
        return 0;
    }
    for (inside = true; left > 0; left--) {
        xhd_lock(&lock);
        xhd_engine_t *engine = waiting;
        if (engine != NULL) {
            waiting = engine->next;
            waiting_end = waiting == NULL ? &waiting : waiting_end;
            count_waiting(-1);
        }
        xhd_unlock(&lock);
        steps += engine != NULL && drive(engine) > 0;
    }
    inside = false;
    return steps;
}

/* A rank that is the last in every call never waits, but its other traffic must move too. */
static bool owes_progress(xhd_engine_t *engine)
{
    return ++engine->calls % XHD_SPINS_PER_PROGRESS == 0;
}

void xhd_engine_start(xhd_engine_t *engine, xhd_operation_t *operation, xhd_stream_t stream)
{
    xhd_gpu_start();
    xhd_operation_prepare(operation, stream);
    operation->next = NULL;

    xhd_lock(&lock);
    const bool was_busy = atomic_load_explicit(&engine->busy, memory_order_relaxed);
    atomic_store_explicit(&engine->busy, true, memory_order_relaxed);
    *engine->end = operation;
    engine->end = &operation->next;
    const bool owes = owes_progress(engine);
    xhd_unlock(&lock);

    if (!was_busy) {
        drive(engine);
    }
    if (owes) {
        opal_progress();
    }
}

typedef struct {
    xhd_operation_t operation; /* first, for the callback */
    atomic_bool done;
} awaited_t;

static void wake(xhd_operation_t *operation)
{
    atomic_store_explicit(&((awaited_t *)operation)->done, true, memory_order_release);
}

static __attribute__((noinline)) int run_in_full(xhd_engine_t *engine, bool busy,
                                                 const xhd_arguments_t *arguments,
                                                 xhd_stream_t stream, xhd_path_t *path)
{
    awaited_t awaited = {.operation = {.arguments = *arguments, .done = wake}};
    unsigned spins = 0;

    if (busy) {
        xhd_engine_start(engine, &awaited.operation, stream);
        while (!atomic_load_explicit(&awaited.done, memory_order_acquire)) {
            xhd_idle(&spins, true);
        }
    } else {
        xhd_gpu_start();
        xhd_operation_prepare(&awaited.operation, stream);
        engine->current = &awaited.operation;
        for (bool finished = false; !finished;) {
            if (advance(engine, &finished)) {
                spins = 0;
            } else {
                xhd_idle(&spins, !engine->calling || engine->team.wiring.link.first != NULL);
            }
        }
        engine->current = NULL;
    }
    *path = awaited.operation.path;
    return awaited.operation.status;
}

/* MPI lets no other thread start anything on this engine meanwhile, so an idle one stays ours. */
int xhd_engine_run(xhd_engine_t *engine, const xhd_arguments_t *arguments, xhd_stream_t stream,
                   xhd_path_t *path)
{
    if (owes_progress(engine)) {
        opal_progress();
    }
    const bool busy = atomic_load_explicit(&engine->busy, memory_order_acquire);

    if (!busy && !stream.attached && !engine->careful &&
        xhd_shortcut_try(&engine->team, arguments, path)) {
        return engine->team.status;
    }
    return run_in_full(engine, busy, arguments, stream, path);
}
