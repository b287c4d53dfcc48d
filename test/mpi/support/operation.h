/* SPDX-License-Identifier: BSD-3-Clause
 *
 * One planned call with its buffers, and with what every byte of them must hold afterwards. Host
 * buffers that the call may only read are write-protected.
 *
 * MPI_Finalize prints what this rank has started, for comparison with xhd's report:
 *
 *     made NAME: rank=R calls=N bytes=B
 *
 * Calls that Open MPI may answer by itself, as there is nothing to move or no one to wait for, are
 * left out. With the option verbose=1, each start prints its arguments.
 */
#ifndef TEST_OPERATION_H
#define TEST_OPERATION_H

#include "plan.h"

struct operation;

/* Makes the buffers and, for a persistent call, the request. */
struct operation *operation_new(struct plan plan);

/* The request must be complete or inactive. */
void operation_free(struct operation *operation);

/* Makes the call, or starts it. The second returns MPI's error, where the first fails the job. */
void operation_start(struct operation *operation);
int operation_try_start(struct operation *operation);

/* Starts persistent operations by one MPI_Startall. */
void operation_start_all(struct operation **operations, size_t count);

/* MPI_REQUEST_NULL for a blocking call. */
MPI_Request *operation_request(struct operation *operation);

/* Waits, if the request is still active, and then checks all buffers. */
void operation_finish(struct operation *operation);

/* New, start, finish and free. */
void operation_run(struct plan plan);

/* Gives a finished operation other input, so that it can start again. */
void operation_refill(struct operation *operation);

/* Frees the user op and the derived types, has their memory reused, and spoils the counts of a
 * reduce-scatter. */
void operation_drop_arguments(struct operation *operation);

#endif
