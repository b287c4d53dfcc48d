/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Runs schedules on a model of a network: a rank's sends leave one after another, each arrives a
 * fixed latency after it has left, and nothing else takes time.
 */
#ifndef SCALE_MODEL_H
#define SCALE_MODEL_H

#include "mca/coll/xhd/schedule/schedule.h"

double model_vectors_sent(const xhd_schedule_t *schedule);

/* When the last rank is done, if a whole vector takes `vector_time` to leave. False when out of
 * memory. */
bool model_time(const xhd_schedule_t *schedules, int ranks, double latency, double vector_time,
                double *time);

#endif
