/* SPDX-License-Identifier: BSD-3-Clause
 *
 * When work runs: as late as CUDA's rules allow. A synchronisation runs only what it must. Time
 * passes only in queries: each step sits out a seeded number of them, and queues that nobody asks
 * about move more slowly still, so whatever is not ordered explicitly gets out of order.
 *
 * Under FAKE_CUDA_ORDER, a step of a non-blocking stream instead runs at once or after a time on
 * the clock, since a count of one process's queries says nothing of how far the others have come.
 *
 * Steps carry rising tickets and depend only on lower ones, so every chain of blockers ends.
 */
#include "driver.h"
#include "nic.h"

#include <stdalign.h>
#include <stdlib.h>
#include <time.h>

enum {
    MAX_DELAY = 3,         /* queries that a step sits out */
    BYSTANDER_ODDS = 4,    /* other queues notice one query in this many */
    MAX_BACKLOG = 1024,    /* steps in a queue before submitting blocks, as on a GPU */
    LATENESS_NS = 3000000, /* long enough for the other ranks to get their turn on a core */
};

typedef struct step {
    STAILQ_ENTRY(step) link;
    uint64_t ticket;
    unsigned delay;
    bool hurried;
    int64_t due; /* the earliest time at which it runs, or 0 */
    fake_mark_t awaited;
    void (*run)(void *);
    alignas(max_align_t) char argument[];
} step_t;

struct fake_queue {
    LIST_ENTRY(fake_queue) link;
    STAILQ_HEAD(, step) steps;
    size_t backlog;
    uint64_t id;
    CUcontext context;
    fake_queue_kind_t kind;
    bool destroyed;
};

static LIST_HEAD(, fake_queue) queues;
static uint64_t last_id, last_ticket;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static bool is_early_for(const step_t *step)
{
    return step->due && now_ns() < step->due;
}

static bool holds_up_to(const fake_queue_t *queue, uint64_t ticket)
{
    return !STAILQ_EMPTY(&queue->steps) && STAILQ_FIRST(&queue->steps)->ticket <= ticket;
}

/* The mark's queue, if it has yet to reach the mark. */
static fake_queue_t *short_of(fake_mark_t mark)
{
    fake_queue_t *queue = LIST_FIRST(&queues);
    while (queue && queue->id != mark.queue) {
        queue = LIST_NEXT(queue, link);
    }
    return queue && holds_up_to(queue, mark.ticket) ? queue : NULL;
}

static bool implicitly_ordered(const fake_queue_t *a, const fake_queue_t *b)
{
    return a->context == b->context && a->kind != b->kind && a->kind != FAKE_NON_BLOCKING &&
           b->kind != FAKE_NON_BLOCKING;
}

/* A queue that must move before this one's first step may run, or NULL. */
static fake_queue_t *blocker(const fake_queue_t *queue)
{
    const step_t *step = STAILQ_FIRST(&queue->steps);
    for (fake_queue_t *other = LIST_FIRST(&queues); other; other = LIST_NEXT(other, link)) {
        if (implicitly_ordered(queue, other) && holds_up_to(other, step->ticket)) {
            return other;
        }
    }
    return short_of(step->awaited);
}

/* The queue, this one or a blocker, whose first step brings this one forward and may run now. */
static fake_queue_t *runnable_for(fake_queue_t *queue)
{
    for (fake_queue_t *next = blocker(queue); next; next = blocker(queue)) {
        queue = next;
    }
    return queue;
}

static void run_first(fake_queue_t *queue)
{
    step_t *step = STAILQ_FIRST(&queue->steps);
    while (is_early_for(step)) {
        nanosleep(&(struct timespec){.tv_nsec = LATENESS_NS / 10}, NULL);
    }
    STAILQ_REMOVE_HEAD(&queue->steps, link);
    queue->backlog--;
    if (step->run) {
        step->run(step->argument);
    }
    free(step);
}

/* Says whether the first step ran, or only came one query closer. */
static bool tick(fake_queue_t *queue)
{
    step_t *step = STAILQ_FIRST(&queue->steps);
    if (step->delay > 0) {
        step->delay--;
        return false;
    }
    if (is_early_for(step)) {
        return false;
    }
    run_first(queue);
    return true;
}

static void free_destroyed(void)
{
    fake_queue_t *next;
    for (fake_queue_t *queue = LIST_FIRST(&queues); queue; queue = next) {
        next = LIST_NEXT(queue, link);
        if (queue->destroyed && queue->backlog == 0) {
            LIST_REMOVE(queue, link);
            free(queue);
        }
    }
}

fake_queue_t *fake_queue_create(CUcontext context, fake_queue_kind_t kind)
{
    fake_queue_t *queue = fake_new(sizeof *queue);
    *queue = (fake_queue_t){.id = ++last_id, .context = context, .kind = kind};
    STAILQ_INIT(&queue->steps);
    LIST_INSERT_HEAD(&queues, queue, link);
    return queue;
}

void fake_queue_destroy(void *queue)
{
    fake_capture_forget(queue);
    ((fake_queue_t *)queue)->destroyed = true;
    free_destroyed();
}

CUcontext fake_queue_context(const fake_queue_t *queue)
{
    return queue->context;
}

fake_queue_kind_t fake_queue_kind(const fake_queue_t *queue)
{
    return queue->kind;
}

static step_t *add_step(fake_queue_t *queue, size_t argument_bytes)
{
    while (queue->backlog >= MAX_BACKLOG) {
        run_first(runnable_for(queue));
    }
    step_t *step = fake_new(sizeof *step + argument_bytes);
    step->ticket = ++last_ticket;
    STAILQ_INSERT_TAIL(&queue->steps, step, link);
    queue->backlog++;
    return step;
}

static void set_pace(step_t *step, fake_pace_t pace)
{
    if (pace == FAKE_PACE_USUAL) {
        step->delay = 1 + fake_random(MAX_DELAY);
    } else if (pace == FAKE_PACE_LATE) {
        step->due = now_ns() + LATENESS_NS;
    } else if (pace == FAKE_PACE_SHUFFLED && fake_random(4) == 0) {
        step->due = now_ns() + fake_random(LATENESS_NS);
    } else {
        step->hurried = true;
    }
}

void *fake_queue_add(fake_queue_t *queue, void (*run)(void *), size_t argument_bytes)
{
    step_t *step = add_step(queue, argument_bytes);
    if (!fake_capture_id(queue)) {
        step->run = run;
        set_pace(step, queue->kind == FAKE_NON_BLOCKING ? fake_settings.pace : FAKE_PACE_USUAL);
    }
    return step->argument;
}

void fake_queue_add_wait(fake_queue_t *queue, fake_mark_t awaited)
{
    add_step(queue, 0)->awaited = awaited;
}

fake_mark_t fake_queue_mark(const fake_queue_t *queue)
{
    return (fake_mark_t){queue->id, last_ticket};
}

static void finish(fake_queue_t *queue, uint64_t ticket)
{
    while (holds_up_to(queue, ticket)) {
        run_first(runnable_for(queue));
    }
}

bool fake_mark_poll(fake_mark_t mark)
{
    fake_queue_t *asked = short_of(mark);
    fake_queue_t *needed = asked ? runnable_for(asked) : NULL;
    for (fake_queue_t *queue = LIST_FIRST(&queues); queue; queue = LIST_NEXT(queue, link)) {
        if (queue != needed && queue->backlog && !blocker(queue) &&
            fake_random(BYSTANDER_ODDS) == 0) {
            tick(queue);
        }
    }
    while (needed && tick(needed)) {
        needed = holds_up_to(asked, mark.ticket) ? runnable_for(asked) : NULL;
    }
    if (needed && fake_settings.bursts && fake_random(2) == 0) {
        finish(asked, last_ticket);
    }
    return !needed;
}

void fake_mark_finish(fake_mark_t mark)
{
    fake_queue_t *queue = short_of(mark);
    if (queue) {
        finish(queue, mark.ticket);
    }
}

static bool may_hurry(const fake_queue_t *queue)
{
    const step_t *step = STAILQ_FIRST(&queue->steps);
    return queue->kind == FAKE_NON_BLOCKING && step && (step->hurried || !step->run) &&
           !blocker(queue);
}

void fake_queues_hurry(void)
{
    if (fake_settings.pace == FAKE_PACE_USUAL) {
        return;
    }
    for (fake_queue_t *queue = LIST_FIRST(&queues); queue; queue = LIST_NEXT(queue, link)) {
        while (may_hurry(queue)) {
            run_first(queue);
        }
    }
}

size_t fake_unfinished_steps(void)
{
    size_t steps = 0;
    fake_lock(__func__);
    for (fake_queue_t *queue = LIST_FIRST(&queues); queue; queue = LIST_NEXT(queue, link)) {
        steps += queue->kind == FAKE_NON_BLOCKING ? queue->backlog : 0;
    }
    fake_unlock();
    return steps;
}

void fake_queues_finish(CUcontext context)
{
    for (fake_queue_t *queue = LIST_FIRST(&queues); queue; queue = LIST_NEXT(queue, link)) {
        if (!context || queue->context == context) {
            finish(queue, last_ticket);
        }
    }
}
