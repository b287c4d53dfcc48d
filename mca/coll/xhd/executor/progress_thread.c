/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/progress_thread.h"

#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "mca/common/xhd/binding.h"
#include "mca/common/xhd/lock.h"

/* Times are in nanoseconds. */
#define US INT64_C(1000)
#define MS (1000 * US)

/* A program that is back in MPI sooner after a start has waited at once. After so many such calls
 * in a row, a start no longer wakes the thread. */
#define SHORTEST_ABSENCE (10 * US)
#define WAKES_IN_VAIN 2

/* A program that was in Open MPI's progress so lately is taken to be waiting there. */
#define PRESENCE (50 * US)

/* Without work, the thread looks for some at the longest interval, so that a start need not wake
 * it. Once the program has had no call for a while, it sleeps until it is woken. */
#define SHORTEST_DOZE (100 * US)
#define LONGEST_DOZE (4 * MS)
#define DOZING_TIME (100 * MS)

/* A wait for peers polls for so long, and then sleeps between its looks. */
#define POLLING_TIME (200 * US)

/* A yield that lasts longer has given the core to a thread that computes. The progress thread then
 * looks only at an interval that costs the other about 1%, and tries again after so many looks. */
#define LONGEST_YIELD (200 * US)
#define BUSY_INTERVAL (500 * US)
#define BUSY_LOOKS 128

/* See await_turn(). */
#define LONGEST_TURN (100 * MS)

#define FOR_EVER (-1)
#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

static struct {
    pthread_mutex_t lock; /* for making and ending it */
    pthread_t id;
    xhd_progress_step_t *step;
    xhd_binding_t binding;
    atomic_bool exists, must_stop;
    bool was_refused;

    pthread_mutex_t turn; /* which it holds for each step */
    atomic_uint wakes;    /* a futex */
    _Atomic enum {
        AWAKE,
        DOZING,
        ASLEEP
    } state;
} thread = {.lock = PTHREAD_MUTEX_INITIALIZER, .turn = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP};

/* What is known of the program. A race on any of it costs only time. */
static struct {
    atomic_int threads_in_progress;
    void *_Atomic cuda_context; /* in which it has started its last call */
    _Atomic int64_t last_seen;
    _Atomic int64_t handed_over; /* when it did so last, or 0 once it has come back */
    atomic_int wakes_in_vain;
    atomic_bool was_helped; /* since then */
    atomic_bool keeps_core; /* it came back from its last absence before the thread had run */
} program;

static int64_t time_on(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * (1000 * MS) + time.tv_nsec;
}

static int64_t now(void)
{
    return time_on(CLOCK_MONOTONIC);
}

static struct timespec timespec_of(int64_t time)
{
    return (struct timespec){time / (1000 * MS), time % (1000 * MS)};
}

/* ---- In the thread ---- */

typedef struct {
    unsigned wakes;   /* as they were before it last looked for work */
    int64_t doze;     /* the next one, while the program is in MPI */
    int64_t moved_at; /* 0 unless it is waiting for peers */
    int busy_looks;   /* that are left */
} pace_t;

static void sleep_for(pace_t *pace, int64_t time)
{
    const struct timespec timeout = timespec_of(time);

    thread.state = time == FOR_EVER ? ASLEEP : DOZING;
    if (time != FOR_EVER || now() - program.last_seen > DOZING_TIME) {
        syscall(SYS_futex, &thread.wakes, FUTEX_WAIT_PRIVATE, pace->wakes,
                time == FOR_EVER ? NULL : &timeout);
    }
    STORE(thread.state, AWAKE);
    if (LOAD(thread.wakes) != pace->wakes) {
        pace->doze = SHORTEST_DOZE;
    }
}

/* A batch thread that is woken does not take the core from the program, which is about to sleep or
 * to wait. Only beside a program that computes must each short look come on time. */
static void set_busy_looks(pace_t *pace, int looks)
{
    if ((looks > 0) != (pace->busy_looks > 0)) {
        sched_setscheduler(0, looks > 0 ? SCHED_OTHER : SCHED_BATCH, &(struct sched_param){0});
    }
    pace->busy_looks = looks;
}

static void doze(pace_t *pace, int64_t time)
{
    pace->moved_at = 0;
    set_busy_looks(pace, 0);
    sleep_for(pace, time);
}

static void await_peers(pace_t *pace)
{
    const int64_t start = now();

    pace->moved_at = pace->moved_at > 0 ? pace->moved_at : start;

    const int64_t waited = start - pace->moved_at;
    const int64_t interval = (int64_t)xhd_min(waited / 8, LONGEST_DOZE);

    if (pace->busy_looks > 0) {
        sleep_for(pace, (int64_t)xhd_max(interval, BUSY_INTERVAL));
        set_busy_looks(pace, pace->busy_looks - 1);
    } else if (waited > POLLING_TIME) {
        sleep_for(pace, interval);
    } else {
        sched_yield();
        set_busy_looks(pace, now() - start > LONGEST_YIELD ? BUSY_LOOKS : 0);
    }
}

/* Open MPI's progress, a user op and xgdr's choice of a NIC all expect the program's CUDA context.
 */
static xhd_headway_t take_turn(void)
{
    xhd_headway_t headway = XHD_FINISHED;

    pthread_mutex_lock(&thread.turn);
    if (atomic_load_explicit(&xhd_background_calls, memory_order_acquire) > 0) {
        const bool has_context = xhd_gpu_enter_context(LOAD(program.cuda_context));

        STORE(program.was_helped, true);
        STORE(program.wakes_in_vain, 0);
        headway = thread.step();
        if (has_context) {
            xhd_gpu_leave_context();
        }
    }
    pthread_mutex_unlock(&thread.turn);
    return headway;
}

bool xhd_progress_thread_must_pause(void)
{
    return LOAD(program.threads_in_progress) > 0;
}

static bool is_program_in_mpi(void)
{
    return xhd_progress_thread_must_pause() || now() - LOAD(program.last_seen) < PRESENCE;
}

static void *run(__attribute__((unused)) void *unused)
{
    pace_t pace = {.doze = SHORTEST_DOZE, .busy_looks = 1};

    pthread_setname_np(pthread_self(), "xhd-progress");
    set_busy_looks(&pace, 0);
    xhd_bind_thread(&thread.binding);
    while (pace.wakes = thread.wakes, !thread.must_stop) {
        if (is_program_in_mpi()) {
            const int64_t time = pace.doze;

            pace.doze = (int64_t)xhd_min(2 * time, LONGEST_DOZE);
            doze(&pace, time);
            continue;
        }
        switch (take_turn()) {
        case XHD_MOVED:
            pace.doze = SHORTEST_DOZE;
            pace.moved_at = 0;
            break;
        case XHD_WAITING:
            await_peers(&pace);
            break;
        case XHD_FINISHED:
            doze(&pace, now() - LOAD(program.last_seen) > DOZING_TIME ? FOR_EVER : LONGEST_DOZE);
        }
    }
    return NULL;
}

/* ---- In the program's threads ---- */

static void wake(void)
{
    thread.wakes++;
    if (atomic_exchange(&thread.state, AWAKE) != AWAKE) {
        syscall(SYS_futex, &thread.wakes, FUTEX_WAKE_PRIVATE, 1);
    }
}

/* The program's signals are for its own threads. But a fault that is blocked kills the process at
 * once, where the program's handler might have mended the page or printed a backtrace. */
static bool create(xhd_progress_step_t *step)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t all, before;

    pthread_mutex_lock(&thread.lock);
    if (!thread.exists && !thread.was_refused) {
        thread.step = step;
        thread.binding = xhd_own_binding();
        thread.must_stop = false;
        sigfillset(&all);
        for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
            sigdelset(&all, faults[i]);
        }
        pthread_sigmask(SIG_SETMASK, &all, &before);

        const int error = pthread_create(&thread.id, NULL, run, NULL);

        pthread_sigmask(SIG_SETMASK, &before, NULL);
        if (error != 0) {
            xhd_note("there is no progress thread: %s (see ulimit -u and -v)", strerror(error));
        }
        thread.was_refused = error != 0;
        thread.exists = error == 0;
    }
    pthread_mutex_unlock(&thread.lock);
    return thread.exists;
}

/* Sleeps through a step, since the thread may need this core to finish it. Under
 * MPI_THREAD_MULTIPLE the step may in turn need a lock that Open MPI holds around our caller, and
 * only time is lost by going on. The progress thread itself, which comes here if Open MPI's
 * progress starts a call, is refused at once. */
static bool await_turn(void)
{
    if (pthread_mutex_trylock(&thread.turn) == 0) {
        return true;
    }
    const struct timespec deadline = timespec_of(time_on(CLOCK_REALTIME) + LONGEST_TURN);

    return (opal_using_threads() ? pthread_mutex_timedlock(&thread.turn, &deadline)
                                 : pthread_mutex_lock(&thread.turn)) == 0;
}

/* The start of another call says nothing of when the program will wait. */
static void learn_from_return(bool is_waiting)
{
    const int64_t since = LOAD(program.handed_over);

    if (since == 0) {
        return;
    }
    STORE(program.handed_over, 0);
    if (now() - since > SHORTEST_ABSENCE) {
        STORE(program.wakes_in_vain, 0);
        STORE(program.keeps_core, !LOAD(program.was_helped));
    } else if (is_waiting) {
        STORE(program.wakes_in_vain, (int)xhd_min(LOAD(program.wakes_in_vain) + 1, WAKES_IN_VAIN));
    }
}

static bool is_likely_to_leave(void)
{
    return LOAD(program.wakes_in_vain) < WAKES_IN_VAIN;
}

bool xhd_progress_thread_add_call(xhd_progress_step_t *step)
{
    if (!thread.exists && !create(step)) {
        return false;
    }
    if (opal_using_threads()) {
        STORE(program.cuda_context, xhd_gpu_current_context());
    }
    learn_from_return(false);
    program.last_seen = now();
    xhd_background_calls++;
    return true;
}

bool xhd_progress_thread_is_prompt(void)
{
    return is_likely_to_leave() && !LOAD(program.keeps_core);
}

/* The time is taken last, so that the wake-up does not count as an absence. */
void xhd_progress_thread_hand_over(bool must_wake)
{
    const bool is_eager = must_wake || is_likely_to_leave();

    STORE(program.was_helped, false);
    program.last_seen = now() - (is_eager ? PRESENCE : 0);
    if (is_eager || thread.state == ASLEEP) {
        wake();
    }
    STORE(program.handed_over, now());
}

void xhd_progress_thread_remove_call(void)
{
    program.threads_in_progress++;

    const bool has_turn = await_turn();

    xhd_background_calls--;
    if (has_turn) {
        pthread_mutex_unlock(&thread.turn);
    }
    program.threads_in_progress--;
}

void xhd_progress_thread_pause(void)
{
    program.threads_in_progress++;
    learn_from_return(true);
    if (await_turn()) {
        pthread_mutex_unlock(&thread.turn);
    }
}

/* The program may have done what only it can do, and so have made work for the thread. */
void xhd_progress_thread_resume(void)
{
    program.last_seen = now();
    program.threads_in_progress--;
    if (thread.state == ASLEEP && xhd_has_background_calls()) {
        wake();
    }
}

void xhd_progress_thread_stop(void)
{
    pthread_mutex_lock(&thread.lock);
    if (thread.exists) {
        thread.must_stop = true;
        wake();
        pthread_join(thread.id, NULL);
    }
    thread.exists = thread.was_refused = false;
    xhd_background_calls = 0;
    program.cuda_context = NULL;
    pthread_mutex_unlock(&thread.lock);
}
