/* SPDX-License-Identifier: BSD-3-Clause
 *
 * All ranks take their turns in one order, and a send meets a receive of the same turn. So the
 * model can take each turn on all ranks before the next, and needs no queue of events.
 */
#include "model.h"

#include <math.h>
#include <stdlib.h>

#include "mca/btl/xgdr/base/windows.h"

/* A chunk has one transfer to a peer at a time. A channel over TCP holds nothing back either, as
 * its window is that of one transfer's pieces, which leave in turn anyway. */
_Static_assert(XHD_MAX_WINDOW <= XGDR_WINDOW, "so the window of chunks is the only one to model");

typedef struct {
    double clock, link_free, bytes_sent;
    double ready[XHD_MAX_WINDOW]; /* when the chunk in each place can take its next turn */
    int last_met_by;
} rank_t;

typedef struct {
    const xhd_problem_t *problem;
    const network_t *network;
    xhd_algorithm_t *algorithm;
    rank_t *ranks;
    xhd_round_t round;
} model_t;

static int ask(model_t *model, int rank, int index)
{
    const xhd_algorithm_args_t args = {XHD_TO_ALL, model->problem->size, .rank = rank};

    return model->algorithm(&args, index, &model->round);
}

static void post(model_t *model, int rank, int place, int index)
{
    rank_t *self = &model->ranks[rank];

    self->clock = fmax(self->clock, self->ready[place]);
    ask(model, rank, index);
    for (int i = 0; i < model->round.length; i++) {
        self->clock += xhd_is_transfer(&model->round.actions[i]) * model->network->post_time;
    }
}

static void send_all(model_t *model, int rank, int place, int index, xhd_span_t chunk)
{
    const network_t *network = model->network;
    rank_t *self = &model->ranks[rank];

    ask(model, rank, index);
    for (int i = 0; i < model->round.length; i++) {
        const xhd_action_t *action = &model->round.actions[i];
        const double bytes = (double)xhd_span_cut(chunk, model->problem->grain, action->range.from,
                                                  action->range.to, XHD_WHOLE)
                                 .bytes;
        rank_t *peer = &model->ranks[action->peer];

        if (action->verb != XHD_SEND || bytes == 0) {
            continue;
        }
        const double may_leave =
            fmax(self->clock, network->is_eager ? 0 : peer->clock + network->latency);

        self->link_free = fmax(self->link_free, may_leave) + bytes / network->bytes_per_us;
        self->bytes_sent += bytes;
        peer->ready[place] = fmax(peer->ready[place], self->link_free + network->latency);
        if (!network->is_eager) {
            self->ready[place] = fmax(self->ready[place], self->link_free + 2 * network->latency);
        }
    }
}

static void take_turn(model_t *model, int place, int index, xhd_span_t chunk)
{
    const int ranks = model->problem->size;

    for (int rank = 0; rank < ranks; rank++) {
        post(model, rank, place, index);
    }
    for (int rank = 0; rank < ranks; rank++) {
        send_all(model, rank, place, index, chunk);
    }
    for (int rank = 0; rank < ranks; rank++) {
        ask(model, rank, index);
        if (model->round.length > 0 &&
            !xhd_is_transfer(&model->round.actions[model->round.length - 1])) {
            model->ranks[rank].ready[place] += model->network->reduce_time;
        }
    }
}

static void replay(model_t *model, model_result_t *result)
{
    const xhd_problem_t *problem = model->problem;
    const size_t grain = problem->grain;
    const size_t segment_bytes = xhd_even_part(problem->bytes, grain, xhd_segment_limit(problem));
    const int chunks =
        model->algorithm == xhd_recursive_doubling
            ? 1
            : xhd_chunks_per_segment(problem, model->algorithm == xhd_halving_doubling);
    const int rounds = result->rounds = ask(model, 0, 0);
    const int window = xhd_window(problem, chunks, rounds);
    const size_t all_chunks = xhd_divide_up(problem->bytes, segment_bytes) * chunks;
    xhd_turn_t places[XHD_MAX_WINDOW] = {0};

    for (int i = 0; i < window; i++) {
        places[i].chunk = i;
    }
    for (int place; (place = xhd_next_turn(places, window, rounds, all_chunks)) >= 0;) {
        const size_t index = places[place].chunk;
        const xhd_span_t segment =
            xhd_span_part((xhd_span_t){0, problem->bytes}, segment_bytes, index / chunks);
        const xhd_span_t lane = xhd_span_cut(segment, grain, 0, 1, problem->lanes);

        if (places[place].round < rounds) {
            take_turn(model, place, places[place].round,
                      xhd_span_cut(lane, grain, index % chunks, index % chunks + 1, chunks));
        }
        xhd_end_turn(&places[place], window, rounds);
    }
    result->window_bytes = segment_bytes / problem->lanes * window / chunks;
}

static int count_peers(model_t *model, int rank, int rounds)
{
    int peers = 0;

    for (int index = 0; index < rounds; index++) {
        ask(model, rank, index);
        for (int i = 0; i < model->round.length; i++) {
            int *last_met_by = &model->ranks[model->round.actions[i].peer].last_met_by;

            if (xhd_is_transfer(&model->round.actions[i]) && *last_met_by != rank + 1) {
                *last_met_by = rank + 1;
                peers++;
            }
        }
    }
    return peers;
}

bool model_run(const xhd_problem_t *problem, const network_t *network, model_result_t *result)
{
    model_t model = {problem, network,
                     xhd_is_short(problem, XHD_TO_ALL) ? xhd_recursive_doubling
                     : xhd_is_worth_pairing(problem, xhd_odd_factor(problem->size))
                         ? xhd_halving_doubling
                         : xhd_binary_blocks,
                     .ranks = calloc(problem->size, sizeof(rank_t))};

    if (model.ranks == NULL) {
        return false;
    }
    *result = (model_result_t){0};
    replay(&model, result);
    for (int rank = 0; rank < problem->size; rank++) {
        for (int place = 0; place < XHD_MAX_WINDOW; place++) {
            result->time = fmax(result->time, model.ranks[rank].ready[place]);
        }
        result->bytes_sent = fmax(result->bytes_sent, model.ranks[rank].bytes_sent);
        result->peers = (int)xhd_max(result->peers, count_peers(&model, rank, result->rounds));
    }
    free(model.ranks);
    return true;
}
