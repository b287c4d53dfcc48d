/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Runs an allreduce on a model of a network: a rank's sends leave one after another, each arrives a
 * fixed latency after it has left, and nothing else takes time.
 */
#ifndef SCALE_MODEL_H
#define SCALE_MODEL_H

#include "mca/coll/xhd/algorithm/algorithm.h"

/* Each is the largest over all ranks. */
typedef struct {
    double time, vectors_sent;
    int peers;
} model_result_t;

/* A whole vector takes `vector_time` to leave. Returns false when out of memory. */
bool model_run(xhd_algorithm_t *algorithm, int ranks, double latency, double vector_time,
               model_result_t *result);

#endif
