/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/executor.h"

#include <limits.h>

#include "mca/coll/xhd/executor/background.h"
#include "mca/coll/xhd/executor/progress_thread.h"
#include "mca/coll/xhd/executor/table.h"
#include "mca/common/xhd/idle.h"
#include "mca/common/xhd/lock.h"

/* Guards the executors' lists of requests, and the two lists below. It is never held while an
 * executor is driven, since that may come back into Open MPI's progress. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The executors that wait to be driven, and the requests that wait for their `done`. */
static xhd_executor_t *waiting, **waiting_end = &waiting;
static xhd_request_t *finished, **finished_end = &finished;
static atomic_int waiting_count, finished_count;

/* A channel's probe and the progress thread's polls come back through opal_progress(). */
static _Thread_local bool is_driving;

static int value_of(const atomic_int *count)
{
    return atomic_load_explicit(count, memory_order_relaxed);
}

static void add_to(atomic_int *count, int change)
{
    atomic_store_explicit(count, value_of(count) + change, memory_order_relaxed);
}

void xhd_executor_init(xhd_executor_t *executor, xhd_comm_common_t *common,
                       const xhd_settings_t *settings, xhd_start_order_t *order)
{
    *executor = (xhd_executor_t){.careful = settings->timeout_ms > 0 || settings->check_args,
                                 .end = &executor->first,
                                 .order = order};
    xhd_comm_init(&executor->comm, common, settings, order != NULL);
}

void xhd_executor_close(xhd_executor_t *executor)
{
    if (!atomic_load_explicit(&executor->busy, memory_order_acquire)) {
        xhd_comm_close(&executor->comm);
        return;
    }
    xhd_executors_stop();
    xhd_lock(&lock);
    for (waiting_end = &waiting; *waiting_end != NULL;) {
        if (*waiting_end == executor) {
            *waiting_end = executor->next;
            add_to(&waiting_count, -1);
        } else {
            waiting_end = &(*waiting_end)->next;
        }
    }
    xhd_unlock(&lock);
}

void xhd_executors_stop(void)
{
    xhd_progress_thread_stop();
    finished = NULL;
    finished_end = &finished;
    finished_count = 0;
}

static bool is_agreeing_on_order(const xhd_executor_t *executor)
{
    return executor->order != NULL && executor->current == &executor->order->agreement;
}

static void make_current(xhd_executor_t *executor, xhd_request_t *request)
{
    const xhd_status_t failure = xhd_comm_failure(&executor->comm);

    executor->current = request;
    executor->is_short =
        request->is_deferred && !executor->careful &&
        xhd_short_path_begin(&executor->short_call, &executor->comm, &request->arguments);
    if (executor->is_short) {
        return;
    }
    if (request->is_deferred) {
        xhd_request_start(request, &executor->comm, (xhd_stream_t){0});
    }
    executor->comm.sequence.name = request->arguments.name;
    request->tasks = xhd_first_tasks;
    if (failure != MPI_SUCCESS && request->status == MPI_SUCCESS) {
        xhd_error(0, "%s cannot run: a collective has failed on this communicator before",
                  request->arguments.name);
        xhd_fail_quietly(&executor->comm.sequence, failure);
    }
}

XHD_INLINE xhd_headway_t advance(xhd_executor_t *executor)
{
    xhd_request_t *request = executor->current;
    const xhd_headway_t headway =
        executor->is_short
            ? xhd_short_path_advance(&executor->short_call, &executor->comm, &request->path)
            : xhd_pipeline_advance(&executor->pipeline, request);

    if (executor->is_short) {
        request->status = executor->comm.sequence.status;
    }

    /* Only the time that the program spends in MPI counts as waiting. */
    if ((executor->comm.settings->timeout_ms > 0 ||
         executor->comm.sequence.status != MPI_SUCCESS) &&
        (!executor->comm.sequence.in_background ||
         (headway != XHD_WAITING && !is_agreeing_on_order(executor)))) {
        xhd_timeout_look(&executor->timeout, &executor->comm, headway,
                         is_agreeing_on_order(executor));
    }
    return headway;
}

XHD_INLINE xhd_request_t *take_first(xhd_executor_t *executor)
{
    xhd_lock(&lock);
    xhd_request_t *request = executor->first;
    if (request != NULL) {
        executor->first = request->next;
        executor->end = executor->first == NULL ? &executor->first : executor->end;
    }
    xhd_unlock(&lock);
    return request;
}

static xhd_request_t *take_next(xhd_executor_t *executor)
{
    if (executor->order == NULL) {
        return take_first(executor);
    }
    for (xhd_request_t *request; (request = take_first(executor)) != NULL;) {
        xhd_start_order_add(executor->order, request);
    }
    return xhd_start_order_next(executor->order, &executor->comm);
}

XHD_INLINE void leave_to_progress(xhd_executor_t *executor)
{
    xhd_lock(&lock);
    executor->next = NULL;
    *waiting_end = executor;
    waiting_end = &executor->next;
    add_to(&waiting_count, 1);
    xhd_unlock(&lock);
}

XHD_INLINE xhd_executor_t *take_waiting(void)
{
    xhd_lock(&lock);
    xhd_executor_t *executor = waiting;
    if (executor != NULL) {
        waiting = executor->next;
        waiting_end = waiting == NULL ? &waiting : waiting_end;
        add_to(&waiting_count, -1);
    }
    xhd_unlock(&lock);
    return executor;
}

/* ---- Completing ---- */

XHD_INLINE void call_done(xhd_request_t *request)
{
    if (request->is_handed_over) {
        xhd_progress_thread_remove_call();
    }
    request->done(request);
}

/* Returns whether the executor is now idle. It and its communicator may then be gone at once. A
 * request that the progress thread has finished waits for the program, and so do those after it. */
XHD_INLINE bool complete(xhd_executor_t *executor, bool in_background)
{
    xhd_request_t *request = executor->current;

    executor->current = NULL;
    request->path.in_background = in_background;
    if (request->is_handed_over) {
        xhd_note_thread_level(&executor->comm, &request->arguments);
    }
    xhd_lock(&lock);
    const bool idle =
        executor->first == NULL && (executor->order == NULL || executor->order->started == NULL);
    const bool must_wait = in_background || finished != NULL;
    atomic_store_explicit(&executor->busy, !idle, memory_order_release);
    if (must_wait) {
        request->next = NULL;
        *finished_end = request;
        finished_end = &request->next;
        add_to(&finished_count, 1);
    }
    xhd_unlock(&lock);
    if (!must_wait) {
        call_done(request);
    }
    return idle;
}

/* Returns whether there were any. */
static bool complete_finished(void)
{
    bool any = false;

    for (; value_of(&finished_count) > 0; any = true) {
        xhd_lock(&lock);
        xhd_request_t *request = finished;
        if (request != NULL) {
            finished = request->next;
            finished_end = finished == NULL ? &finished : finished_end;
            add_to(&finished_count, -1);
        }
        xhd_unlock(&lock);
        if (request != NULL) {
            call_done(request);
        }
    }
    return any;
}

/* ---- Driving ---- */

XHD_INLINE void find_current(xhd_executor_t *executor)
{
    if (executor->current == NULL) {
        make_current(executor, take_next(executor));
    }
}

static bool may_advance_in_background(xhd_executor_t *executor)
{
    find_current(executor);
    return xhd_may_advance_in_background(&executor->comm, &executor->current->arguments,
                                         &executor->pipeline);
}

/* Agreements that find nothing may follow one another until a rank starts more, which is a wait. */
XHD_INLINE xhd_headway_t step(xhd_executor_t *executor)
{
    const xhd_headway_t headway = advance(executor);

    if (headway != XHD_FINISHED || !is_agreeing_on_order(executor)) {
        return headway;
    }
    executor->current = NULL;
    xhd_start_order_update(executor->order);
    return executor->order->agreed ? XHD_MOVED : XHD_WAITING;
}

#define ALL_STEPS INT_MAX

/* The steps in a turn of one among so many executors. They outweigh the looks at all the others. */
static int steps_among(int executors)
{
    return 1 + executors / 8;
}

/* Goes on until the executor is idle or must wait, or a call has had so many steps and goes on.
 * Returns the most that any step has done. */
XHD_INLINE xhd_headway_t drive(xhd_executor_t *executor, int steps)
{
    for (xhd_headway_t most = XHD_WAITING;;) {
        find_current(executor);

        const xhd_headway_t headway = step(executor);

        most = headway > most ? headway : most;
        if (headway == XHD_FINISHED && complete(executor, false)) {
            return most;
        }
        if (headway == XHD_WAITING || (executor->current != NULL && --steps == 0)) {
            leave_to_progress(executor);
            return most;
        }
    }
}

/* Executors take turns, so that a short call does not wait for a long one's end. */
XHD_INLINE xhd_headway_t drive_all(void)
{
    xhd_headway_t most = XHD_WAITING;
    const int count = value_of(&waiting_count);
    xhd_executor_t *executor;

    for (int i = 0; i < count && (executor = take_waiting()) != NULL; i++) {
        const xhd_headway_t headway = drive(executor, steps_among(count));

        most = headway > most ? headway : most;
    }
    return most;
}

int xhd_executors_progress(void)
{
    const bool has_thread = xhd_has_background_calls();

    if ((value_of(&waiting_count) + value_of(&finished_count) == 0 && !has_thread) || is_driving) {
        return 0;
    }
    is_driving = true;
    if (has_thread) {
        xhd_progress_thread_pause();
    }
    /* The program hears of a completion at once. */
    xhd_headway_t headway = complete_finished() ? XHD_FINISHED : drive_all();
    const bool moved = headway != XHD_WAITING;

    while (headway == XHD_MOVED && !xhd_is_in_blocking_call) {
        if (value_of(&waiting_count) > 1) { /* the others may be waiting for messages */
            opal_progress();
        }
        headway = drive_all();
    }
    if (has_thread) {
        xhd_progress_thread_resume();
    }
    is_driving = false;
    return moved;
}

/* Returns XHD_FINISHED only if the progress thread can do nothing for the executor. */
static xhd_headway_t drive_in_background(xhd_executor_t *executor, int steps, xhd_polls_t *polls)
{
    xhd_headway_t outcome = XHD_FINISHED, headway = XHD_MOVED;

    for (; steps > 0 && headway != XHD_WAITING && may_advance_in_background(executor); steps--) {
        const bool polled = xhd_poll_in_background(&executor->comm, &executor->pipeline, polls);

        executor->comm.sequence.in_background = true;
        headway = step(executor);
        executor->comm.sequence.in_background = false;
        if (headway == XHD_FINISHED && complete(executor, true)) {
            return XHD_MOVED;
        }
        outcome =
            polled || headway != XHD_WAITING || outcome == XHD_MOVED ? XHD_MOVED : XHD_WAITING;
        steps = xhd_progress_thread_must_pause() ? 0 : steps;
    }
    leave_to_progress(executor);
    return outcome;
}

static xhd_headway_t drive_all_in_background(void)
{
    const int count = value_of(&waiting_count);
    bool moved = false, waits = false;
    xhd_polls_t polls = {0};
    xhd_executor_t *executor;

    is_driving = true;
    for (int i = 0;
         i < count && !xhd_progress_thread_must_pause() && (executor = take_waiting()) != NULL;
         i++) {
        const xhd_headway_t headway = drive_in_background(executor, steps_among(count), &polls);

        moved |= headway == XHD_MOVED;
        waits |= headway == XHD_WAITING;
    }
    return moved ? XHD_MOVED : waits ? XHD_WAITING : XHD_FINISHED;
}

/* ---- Starting ---- */

/* A call that the thread can take gets at most one step here, since that time is not hidden. Peers
 * may need that step, so it is left out only if the thread will take it at once. */
static void begin_handed_over(xhd_executor_t *executor)
{
    const bool is_for_thread = may_advance_in_background(executor);

    if (is_for_thread && xhd_progress_thread_is_prompt()) {
        leave_to_progress(executor);
    } else {
        drive(executor, is_for_thread ? 1 : ALL_STEPS);
    }
}

void xhd_executor_start(xhd_executor_t *executor, xhd_request_t *request, xhd_stream_t stream)
{
    const xhd_settings_t *settings = executor->comm.settings;
    const bool must_wake = settings->progress == XHD_PROGRESS_THREAD;
    const bool is_handed_over = xhd_is_worth_handing_over(settings, &request->arguments) &&
                                xhd_progress_thread_add_call(drive_all_in_background);

    request->is_handed_over = is_handed_over;
    if (!stream.attached && xhd_is_plain(&request->arguments)) {
        xhd_request_defer(request);
    } else {
        xhd_request_start(request, &executor->comm, stream);
    }

    xhd_lock(&lock);
    const bool was_busy = atomic_load_explicit(&executor->busy, memory_order_relaxed);
    atomic_store_explicit(&executor->busy, true, memory_order_relaxed);
    *executor->end = request;
    executor->end = &request->next;
    const bool owes = xhd_executor_owes_progress(executor);
    xhd_unlock(&lock);

    if (!was_busy && is_handed_over) {
        begin_handed_over(executor);
    } else if (!was_busy) {
        drive(executor, ALL_STEPS);
    }
    if (is_handed_over) {
        xhd_progress_thread_hand_over(must_wake);
    } else if (owes) {
        xhd_progress_briefly();
    }
}

typedef struct {
    xhd_request_t request; /* first, for the callback */
    atomic_bool done;
} awaited_t;

static void wake(xhd_request_t *request)
{
    atomic_store_explicit(&((awaited_t *)request)->done, true, memory_order_release);
}

static __attribute__((noinline)) xhd_status_t run_tasks(xhd_executor_t *executor, bool is_ours,
                                                        const xhd_arguments_t *arguments,
                                                        xhd_stream_t stream, xhd_path_t *path)
{
    awaited_t awaited;
    unsigned spins = 0;

    awaited.request.arguments = *arguments;
    if (is_ours) {
        xhd_request_start(&awaited.request, &executor->comm, stream);
        make_current(executor, &awaited.request);
        for (xhd_headway_t headway; (headway = advance(executor)) != XHD_FINISHED;) {
            if (headway == XHD_MOVED) {
                spins = 0;
            } else {
                xhd_idle(&spins, xhd_comm_has_transfers(&executor->comm));
            }
        }
        executor->current = NULL;
    } else {
        awaited.request.done = wake;
        atomic_init(&awaited.done, false);
        xhd_executor_start(executor, &awaited.request, stream);
        while (!atomic_load_explicit(&awaited.done, memory_order_acquire)) {
            xhd_idle(&spins, true);
        }
    }
    *path = awaited.request.path;
    return awaited.request.status;
}

/* MPI lets no other thread start anything on a communicator meanwhile, so an idle executor stays
 * ours. But Open MPI lets threads share one that has a single rank, such as MPI_COMM_SELF. */
xhd_status_t xhd_executor_run_any(xhd_executor_t *executor, const xhd_arguments_t *arguments,
                                  xhd_stream_t stream, xhd_path_t *path)
{
    if (executor->comm.size == 1) {
        return !stream.attached && !atomic_load_explicit(&executor->busy, memory_order_acquire) &&
                       xhd_short_path_alone(&executor->comm, arguments, path)
                   ? MPI_SUCCESS
                   : run_tasks(executor, false, arguments, stream, path);
    }
    if (xhd_executor_owes_progress(executor)) {
        xhd_progress_briefly();
    }
    const bool is_idle = !atomic_load_explicit(&executor->busy, memory_order_acquire);

    if (is_idle && !stream.attached && !executor->careful &&
        xhd_short_path(&executor->comm, arguments, path)) {
        return executor->comm.sequence.status;
    }
    return run_tasks(executor, is_idle, arguments, stream, path);
}
