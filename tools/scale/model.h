/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Replays one lane of an allreduce between nodes, with the plugin's own algorithms, chunks and
 * windows. In the model, a rank's sends leave one after another at the link's rate, and the work
 * within the nodes is never late.
 */
#ifndef SCALE_MODEL_H
#define SCALE_MODEL_H

#include "mca/coll/xhd/algorithm/chunks.h"

/* Times are in microseconds. */
typedef struct {
    double bytes_per_us, latency;
    double post_time;   /* that a rank spends on each send and each receive */
    double reduce_time; /* from the arrival of a round's data until its result can be sent */
    bool is_eager;      /* or else data leaves only when the sender has heard of the receive */
} network_t;

/* Each is the largest over all ranks. */
typedef struct {
    double time, bytes_sent;
    int rounds, peers;
    size_t window_bytes; /* of the vector, that a rank has under way at once */
} model_result_t;

/* Returns false when out of memory. */
bool model_run(const xhd_problem_t *problem, const network_t *network, model_result_t *result);

#endif
