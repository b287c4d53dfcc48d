/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Any collective call on MPI_INT, with inputs that every rank can compute and so a result that it
 * can check. Each buffer ends at a page that may not be touched.
 */
#ifndef TEST_HARM_CALL_H
#define TEST_HARM_CALL_H

#include "common.h"

enum collective {
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    GATHER,
    SCATTER,
    BCAST,
    BARRIER,
    /* In the rest, no rank knows all the counts. */
    ALLTOALLV,
    ALLTOALLW,
    GATHERV,
    SCATTERV,
    COLLECTIVES
};

enum mode {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    MODES
};

enum op {
    SUM,
    MAX,
    BXOR,
    OPS
};

/* Counts on either side of every default limit between a short and a long vector. */
enum {
    SHORT = 4,
    LONG = 20011,
    WARMING = 1050001 /* so long that a new communicator sets up its shared memory at once */
};

struct arguments {
    enum collective collective;
    int count; /* as MPI takes it: of one block, where a buffer has a block for each rank */
    int root;
    enum op op;
    enum mode mode;
};

struct call {
    struct arguments arguments;
    MPI_Comm comm;
    int *send, *receive;
    size_t send_count, receive_count;
    int *block_counts, *displacements; /* by rank; all blocks are equal, and follow each other */
    MPI_Datatype *types;
    MPI_Request request;
    int seed, error;
};

/* Whether only the root receives, and whether only the root sends. */
bool goes_to_root(enum collective collective);
bool comes_from_root(enum collective collective);

/* Makes and fills the buffers. The ranks of one call must give the same seed. */
struct call call_prepare(struct arguments arguments, int seed, MPI_Comm comm);

/* Calls MPI, and so completes a blocking call. */
void call_start(struct call *call);

/* Waits, frees the buffers and returns the error class. Aborts on success with a wrong value. */
int call_finish(struct call *call);

/* The three steps in one. */
int call_try(struct arguments arguments, int seed, MPI_Comm comm);

/* The same, but an error aborts too. */
void call_check(struct arguments arguments, int seed, MPI_Comm comm);

/* Sums, after which a communicator has set up its shared memory. */
void warm_up(MPI_Comm comm);

/* The arguments in words, valid until the next call. */
const char *describe(struct arguments arguments);

#endif
