/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Checks that no rank leaves a barrier before the last has entered it. Each rank tells the others
 * when it entered, so all must share a clock, as they do on one machine. The messages go over
 * MPI_COMM_WORLD, since the barrier's own communicator may be freed in the meantime.
 */
#ifndef TEST_BARRIER_H
#define TEST_BARRIER_H

#include "plan.h"

struct barrier;

/* For just before the call, or its start. The plan's root enters late. */
struct barrier *barrier_enter(const struct plan *plan);

/* For just after a blocking call. */
void barrier_leave(struct barrier *barrier);

/* For when the call is complete. Fails the job if it was so too soon, and frees the barrier. */
void barrier_finish(struct barrier *barrier);

/* Frees the barrier, if any, without a check. */
void barrier_free(struct barrier *barrier);

#endif
