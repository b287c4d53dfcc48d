/* SPDX-License-Identifier: BSD-3-Clause
 *
 * One collective at one size, with its buffers: how to fill them, make the call, and check it.
 */
#ifndef BENCH_CALL_H
#define BENCH_CALL_H

#include "buffer.h"
#include "layout.h"

enum {
    GUARD_BYTES = 64 /* after the room of the receive buffer */
};

typedef struct {
    const collective_t *collective;
    pattern_t pattern;
    size_t count; /* as layout_of takes it */
    layout_t layout;
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Op op;
    int rank;
    int *counts, *displacements; /* by rank, for the calls that take them */
    MPI_Datatype *types;
    buffer_t send, receive; /* `send` is unused if the input is in place */
    MPI_Request request;
} call_t;

/* Collective. The v and w forms get equal blocks without gaps, as in the OSU benchmarks. */
call_t call_create(const collective_t *collective, pattern_t pattern, size_t count,
                   memory_kind_t memory, bool in_place);
void call_destroy(call_t *call);

static inline size_t call_bytes_of(const call_t *call, size_t count)
{
    return count * call->pattern.type->size;
}

/* Gives the next call an input that no earlier one had, and poisons its output. */
void call_prepare(call_t *call);

/* Leave the caches as a program does that has just written this rank's input, or read its result.
 * The values stay the same. */
void call_write_input(const call_t *call);
void call_read_result(const call_t *call);

/* As nccl-tests defines them, on the root: the algorithm bandwidth is these bytes over the time,
 * and the bus bandwidth is that times the factor. */
size_t call_bytes(const call_t *call);
double call_bus_factor(const call_t *call);

/* Makes the call, or starts it and waits for it. It runs on `comm`, which is MPI_COMM_WORLD at
 * first; a call that is not persistent may be given any duplicate of that. */
void call_run(call_t *call);

/* The two halves of call_run. The first makes all of a blocking call. */
void call_start(call_t *call);
void call_wait(call_t *call);

/* Checks this rank's result. If it is wrong, says so on stderr. */
bool call_result_is_right(const call_t *call);

#endif
