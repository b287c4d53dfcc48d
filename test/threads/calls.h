/* SPDX-License-Identifier: BSD-3-Clause */
/* Seeded calls of every collective, with buffers of their own and known results. */
#ifndef TEST_THREADS_CALLS_H
#define TEST_THREADS_CALLS_H

#include "mca/coll/xhd/executor/executor.h"

enum {
    MOST_RANKS = 16
};

/* What all ranks of a correct program give alike. */
typedef struct {
    xhd_table_row_t row;
    size_t count; /* in the vector, or in each block */
    int root, salt;
    bool in_place, is_irregular;
} call_shape_t;

typedef struct {
    xhd_request_t request; /* first, for the callback */
    atomic_bool done;
    call_shape_t shape;
    int size, rank;
    int64_t *input, *output;
    size_t received; /* elements of the output */
    xhd_view_t blocks[2][MOST_RANKS];
} call_t;

static inline bool has_root(xhd_table_row_t row)
{
    return row == XHD_ROW_BCAST || row == XHD_ROW_REDUCE || row == XHD_ROW_GATHER ||
           row == XHD_ROW_SCATTER;
}

call_shape_t draw_shape(unsigned *seed, int size);

/* Allocates and fills the buffers, and sets the request's arguments. */
void prepare_call(call_t *call, call_shape_t shape, const xhd_comm_t *comm);

void start_call(call_t *call, xhd_executor_t *executor);
void run_call(call_t *call, xhd_executor_t *executor);

static inline bool is_done(call_t *call)
{
    return atomic_load_explicit(&call->done, memory_order_acquire);
}

/* Checks the result if the call has succeeded, and returns whether it has. It frees the buffers, so
 * that any later access to them is reported. */
bool finish_call(call_t *call);

/* Prints how many calls have taken each path, and how many have failed. */
void print_paths(void);

#endif
