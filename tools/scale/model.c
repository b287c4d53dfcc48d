/* SPDX-License-Identifier: BSD-3-Clause */
#include "model.h"

#include <math.h>
#include <stdlib.h>

typedef struct message {
    struct message *next;
    int sender;
    double arrival;
} message_t;

typedef struct {
    int round, action; /* the next to finish */
    bool has_sent;     /* in that round */
    double clock, vectors_sent;
    message_t *inbox; /* oldest first */
} rank_t;

typedef struct {
    xhd_algorithm_t *algorithm;
    int size;
    double latency, vector_time;
    rank_t *ranks;
    bool is_out_of_memory;
} model_t;

static int round_of(const model_t *model, int rank, int index, xhd_round_t *round)
{
    return model->algorithm(&(xhd_algorithm_args_t){XHD_TO_ALL, model->size, rank, NULL}, index,
                            round);
}

static void send_one(model_t *model, int rank, const xhd_action_t *action)
{
    const double vectors = (double)(action->range.to - action->range.from) / XHD_WHOLE;
    rank_t *self = &model->ranks[rank];
    message_t **end = &model->ranks[action->peer].inbox;

    self->vectors_sent += vectors;
    self->clock += vectors * model->vector_time;
    while (*end != NULL) {
        end = &(*end)->next;
    }
    *end = malloc(sizeof **end);
    if (*end != NULL) {
        **end = (message_t){NULL, rank, self->clock + model->latency};
    } else {
        model->is_out_of_memory = true;
    }
}

/* Returns false if the message has not been sent yet. */
static bool receive_one(rank_t *self, int sender)
{
    for (message_t **place = &self->inbox; *place != NULL; place = &(*place)->next) {
        message_t *message = *place;

        if (message->sender == sender) {
            self->clock = fmax(self->clock, message->arrival);
            *place = message->next;
            free(message);
            return true;
        }
    }
    return false;
}

/* Returns whether the rank is done. */
static bool advance(model_t *model, int rank)
{
    rank_t *self = &model->ranks[rank];
    xhd_round_t round;

    for (const int rounds = round_of(model, rank, 0, &round); self->round < rounds; self->round++) {
        round_of(model, rank, self->round, &round);
        for (int i = 0; i < round.length && !self->has_sent; i++) {
            if (round.actions[i].verb == XHD_SEND) {
                send_one(model, rank, &round.actions[i]);
            }
        }
        for (self->has_sent = true; self->action < round.length; self->action++) {
            const xhd_action_t *action = &round.actions[self->action];

            if (action->verb == XHD_RECEIVE && !receive_one(self, action->peer)) {
                return false;
            }
        }
        self->has_sent = false;
        self->action = 0;
    }
    return true;
}

static int count_peers(const model_t *model, int rank, int *last_met_by)
{
    xhd_round_t round;
    int peers = 0;

    for (int index = 0, rounds = 1; index < rounds; index++) {
        rounds = round_of(model, rank, index, &round);
        for (int i = 0; i < round.length; i++) {
            if (xhd_is_transfer(&round.actions[i])) {
                peers += last_met_by[round.actions[i].peer] != rank + 1;
                last_met_by[round.actions[i].peer] = rank + 1;
            }
        }
    }
    return peers;
}

bool model_run(xhd_algorithm_t *algorithm, int ranks, double latency, double vector_time,
               model_result_t *result)
{
    model_t model = {algorithm, ranks, latency, vector_time, calloc(ranks, sizeof(rank_t)), false};
    int *last_met_by = calloc(ranks, sizeof *last_met_by);

    model.is_out_of_memory = model.ranks == NULL || last_met_by == NULL;
    for (bool done = false; !done && !model.is_out_of_memory;) {
        done = true;
        for (int rank = 0; rank < ranks; rank++) {
            done &= advance(&model, rank);
        }
    }
    *result = (model_result_t){0};
    for (int rank = 0; rank < ranks && !model.is_out_of_memory; rank++) {
        result->time = fmax(result->time, model.ranks[rank].clock);
        result->vectors_sent = fmax(result->vectors_sent, model.ranks[rank].vectors_sent);
        result->peers = (int)xhd_max(result->peers, count_peers(&model, rank, last_met_by));
    }
    free(last_met_by);
    free(model.ranks);
    return !model.is_out_of_memory;
}
