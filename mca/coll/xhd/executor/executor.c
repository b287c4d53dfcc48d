/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/executor.h"

#include "mca/coll/xhd/executor/table.h"
#include "mca/common/xhd/idle.h"
#include "mca/common/xhd/lock.h"

/* Guards the executors' lists of requests, and the list of executors that wait to be driven. It is
 * never held while one is driven, since that may come back into Open MPI's progress. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static xhd_executor_t *waiting, **waiting_end = &waiting;
static atomic_int waiting_count;

static void count_waiting(int change)
{
    atomic_store_explicit(&waiting_count,
                          atomic_load_explicit(&waiting_count, memory_order_relaxed) + change,
                          memory_order_relaxed);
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
    xhd_lock(&lock);
    for (waiting_end = &waiting; *waiting_end != NULL;) {
        if (*waiting_end == executor) {
            *waiting_end = executor->next;
            count_waiting(-1);
        } else {
            waiting_end = &(*waiting_end)->next;
        }
    }
    xhd_unlock(&lock);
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

static xhd_headway_t advance(xhd_executor_t *executor)
{
    xhd_request_t *request = executor->current;
    const xhd_headway_t headway =
        executor->is_short
            ? xhd_short_path_advance(&executor->short_call, &executor->comm, &request->path)
            : xhd_pipeline_advance(&executor->pipeline, request);

    if (executor->is_short) {
        request->status = executor->comm.sequence.status;
    }
    if (executor->comm.settings->timeout_ms > 0 || executor->comm.sequence.status != MPI_SUCCESS) {
        xhd_timeout_look(&executor->timeout, &executor->comm, headway,
                         is_agreeing_on_order(executor));
    }
    return headway;
}

static xhd_request_t *take_first(xhd_executor_t *executor)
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

static void leave_to_progress(xhd_executor_t *executor)
{
    xhd_lock(&lock);
    executor->next = NULL;
    *waiting_end = executor;
    waiting_end = &executor->next;
    count_waiting(1);
    xhd_unlock(&lock);
}

/* Returns whether the executor is now idle. It and its communicator may then be gone at once. */
static bool complete(xhd_executor_t *executor)
{
    xhd_request_t *request = executor->current;

    executor->current = NULL;
    xhd_lock(&lock);
    const bool idle =
        executor->first == NULL && (executor->order == NULL || executor->order->started == NULL);
    atomic_store_explicit(&executor->busy, !idle, memory_order_release);
    xhd_unlock(&lock);
    request->done(request);
    return idle;
}

/* Goes on until the executor is idle or must wait. Returns whether anything moved. */
static bool drive(xhd_executor_t *executor)
{
    for (bool moved = false;; moved = true) {
        if (executor->current == NULL) {
            make_current(executor, take_next(executor));
        }
        const xhd_headway_t headway = advance(executor);
        bool must_wait = headway == XHD_WAITING;

        if (headway == XHD_FINISHED && is_agreeing_on_order(executor)) {
            executor->current = NULL;
            xhd_start_order_update(executor->order);

            /* Agreements that find nothing may follow one another until a rank starts more. */
            must_wait = !executor->order->agreed;
        } else if (headway == XHD_FINISHED && complete(executor)) {
            return true;
        }
        if (must_wait) {
            leave_to_progress(executor);
            return moved;
        }
    }
}

int xhd_executors_progress(void)
{
    static _Thread_local bool inside; /* a channel's probe comes back through opal_progress() */
    int left = atomic_load_explicit(&waiting_count, memory_order_relaxed), moved = 0;

    if (left == 0 || inside) {
        return 0;
    }
    for (inside = true; left > 0; left--) {
        xhd_lock(&lock);
        xhd_executor_t *executor = waiting;
        if (executor != NULL) {
            waiting = executor->next;
            waiting_end = waiting == NULL ? &waiting : waiting_end;
            count_waiting(-1);
        }
        xhd_unlock(&lock);
        moved += executor != NULL && drive(executor);
    }
    inside = false;
    return moved;
}

/* A rank that is the last in every call never waits, but its other traffic must move too. */
static bool owes_progress(xhd_executor_t *executor)
{
    return ++executor->calls % XHD_SPINS_PER_PROGRESS == 0;
}

void xhd_executor_start(xhd_executor_t *executor, xhd_request_t *request, xhd_stream_t stream)
{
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
    const bool owes = owes_progress(executor);
    xhd_unlock(&lock);

    if (!was_busy) {
        drive(executor);
    }
    if (owes) {
        opal_progress();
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
xhd_status_t xhd_executor_run(xhd_executor_t *executor, const xhd_arguments_t *arguments,
                              xhd_stream_t stream, xhd_path_t *path)
{
    if (executor->comm.size == 1) {
        return !stream.attached && !atomic_load_explicit(&executor->busy, memory_order_acquire) &&
                       xhd_short_path_alone(&executor->comm, arguments, path)
                   ? MPI_SUCCESS
                   : run_tasks(executor, false, arguments, stream, path);
    }
    if (owes_progress(executor)) {
        opal_progress();
    }
    const bool is_idle = !atomic_load_explicit(&executor->busy, memory_order_acquire);

    if (is_idle && !stream.attached && !executor->careful &&
        xhd_short_path(&executor->comm, arguments, path)) {
        return executor->comm.sequence.status;
    }
    return run_tasks(executor, is_idle, arguments, stream, path);
}
