/* SPDX-License-Identifier: BSD-3-Clause */
#include "model.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    int next;      /* action */
    double clock;  /* when its step began */
    double busy;   /* when its last send has left */
    double *times; /* for each send that it has started, the arrival; NAN once that is taken */
} rank_t;

static double share_of(const xhd_action_t *action)
{
    return (double)(action->range.to - action->range.from) / XHD_WHOLE;
}

double model_vectors_sent(const xhd_schedule_t *schedule)
{
    double vectors = 0;

    for (int i = 0; i < schedule->length; i++) {
        vectors += schedule->actions[i].verb == XHD_SEND ? share_of(&schedule->actions[i]) : 0;
    }
    return vectors;
}

/* The arrival of the oldest message from `sender` that `receiver` has not taken, or NULL. */
static double *find_message(const xhd_schedule_t *schedule, const rank_t *sender, int receiver)
{
    for (int i = 0; i < schedule->length; i++) {
        if (schedule->actions[i].verb == XHD_SEND && schedule->actions[i].peer == receiver &&
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every rank has its times */
            !isnan(sender->times[i])) {
            return sender->times[i] >= 0 ? &sender->times[i] : NULL;
        }
    }
    return NULL;
}

/* Starts the sends of a rank's next step, all at once. */
static void start_step(const xhd_schedule_t *schedule, rank_t *self, double latency,
                       double vector_time)
{
    for (int i = self->next; i < schedule->length && schedule->actions[i].verb != XHD_WAIT; i++) {
        if (schedule->actions[i].verb == XHD_SEND) {
            self->busy =
                fmax(self->busy, self->clock) + share_of(&schedule->actions[i]) * vector_time;
            self->times[i] = self->busy + latency;
        }
    }
}

static bool advance(const xhd_schedule_t *schedules, rank_t *ranks, int rank, double latency,
                    double vector_time)
{
    const xhd_schedule_t *schedule = &schedules[rank];
    rank_t *self = &ranks[rank];

    while (self->next < schedule->length) {
        const xhd_action_t *action = &schedule->actions[self->next];

        if (action->verb == XHD_RECEIVE) {
            double *arrival = find_message(&schedules[action->peer], &ranks[action->peer], rank);

            if (arrival == NULL) {
                return false;
            }
            self->clock = fmax(self->clock, *arrival);
            *arrival = NAN;
        }
        self->next++;
        if (action->verb == XHD_WAIT) {
            self->clock = fmax(self->clock, self->busy);
            start_step(schedule, self, latency, vector_time);
        }
    }
    return true;
}

bool model_time(const xhd_schedule_t *schedules, int count, double latency, double vector_time,
                double *time)
{
    rank_t *ranks = calloc(count, sizeof *ranks);
    size_t actions = 1;

    for (int rank = 0; rank < count; rank++) {
        actions += schedules[rank].length;
    }
    double *times = malloc(actions * sizeof *times), *unused = times;
    const bool has_memory = ranks != NULL && times != NULL;

    for (size_t i = 0; has_memory && i < actions; i++) {
        times[i] = -1;
    }
    for (int rank = 0; has_memory && rank < count; rank++) {
        ranks[rank].times = unused;
        unused += schedules[rank].length;
        start_step(&schedules[rank], &ranks[rank], latency, vector_time);
    }
    *time = 0;
    for (bool done = !has_memory; !done;) {
        done = true;
        for (int rank = 0; rank < count; rank++) {
            done &= advance(schedules, ranks, rank, latency, vector_time);
            *time = fmax(*time, ranks[rank].clock);
        }
    }
    free(times);
    free(ranks);
    return has_memory;
}
