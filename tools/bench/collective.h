/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The calls that xhd-bench can time, and where each takes its input and leaves its result.
 */
#ifndef BENCH_COLLECTIVE_H
#define BENCH_COLLECTIVE_H

#include "buffer.h"
#include "pattern.h"

typedef enum {
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    ALLGATHER,
    BCAST,
    ALLTOALL,
    BARRIER,
    COPY /* no collective but a yardstick: each rank copies its vector */
} collective_kind_t;

typedef enum {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    ON_A_DUPLICATE /* blocking, between MPI_Comm_dup and MPI_Comm_free */
} collective_form_t;

typedef struct {
    const char *name;
    collective_kind_t kind;
    collective_form_t form;
} collective_t;

/* Whether it is one of MPI's calls by itself. */
static inline bool collective_is_plain(const collective_t *collective)
{
    return collective->kind != COPY && collective->form != ON_A_DUPLICATE;
}

/* Starts with the default and ends with a NULL name. */
extern const collective_t collectives[];

/* One collective at one size on MPI_COMM_WORLD. The root is rank 0. */
typedef struct {
    const collective_t *collective;
    pattern_t pattern; /* its count is that of a rank's input */
    MPI_Datatype type;
    MPI_Op op;
    int rank;
    bool in_place;        /* the input is in `receive`, and `send` is unused */
    int *counts;          /* of each rank's part of a scattered result */
    size_t first, length; /* this rank's part of the reduced vector, or all that it receives */
    size_t receive_count; /* the elements of `receive` that the call may touch */
    buffer_t send, receive;
    MPI_Request request;
} call_t;

/* Collective. `pattern.count` is the size as the OSU benchmarks mean it: one block of an
 * allgather or alltoall, and else the whole vector. */
call_t call_create(const collective_t *collective, pattern_t pattern, memory_kind_t memory,
                   bool in_place);
void call_destroy(call_t *call);

/* Gives the next call an input that no earlier one had, and poisons its output. */
void call_prepare(call_t *call);

/* Leave the caches as a program does that has just written this rank's input, or read its result.
 * The values stay the same. */
void call_write_input(const call_t *call);
void call_read_result(const call_t *call);

/* As nccl-tests defines them: the algorithm bandwidth is these bytes over the time, and the bus
 * bandwidth is that times the factor. */
size_t call_bytes(const call_t *call);
double call_bus_factor(const call_t *call);

/* Makes the call, or starts it and waits for it. */
void call_run(call_t *call);

/* Checks this rank's result. If it is wrong, says so on stderr, for the size `bytes`. */
bool call_result_is_right(const call_t *call, size_t bytes);

#endif
