/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Says which collective call to make. These options, each a comma-separated list, narrow the
 * choice:
 *
 *   calls   names as in xhd's report (default: all)
 *   ops     names from arithmetic.h (sum)
 *   shapes  floats, bytes, or structs for a derived type that differs from buffer to buffer
 * (floats)
 */
#ifndef TEST_PLAN_H
#define TEST_PLAN_H

#include "arithmetic.h"
#include "shape.h"
#include "sweep.h"

enum collective {
    ALLREDUCE,
    REDUCE,
    SCAN,
    EXSCAN,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    ALLGATHER,
    ALLGATHERV,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    BCAST,
    BARRIER,
    COLLECTIVE_COUNT
};

enum form {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    FORM_COUNT
};

/* All ranks must agree on all but the places in `call`. */
struct plan {
    MPI_Comm comm;
    enum collective collective;
    enum form form;
    /* Elements in the vector, or in a rank's block of it; a call that takes a count for each
     * rank draws those around it. */
    size_t count;
    int root; /* taken modulo the number of ranks; it enters a barrier late */
    enum arithmetic arithmetic;
    enum record record;
    uint64_t seed;
    struct call call;
};

/* As in the report. */
const char *plan_name(enum collective collective, enum form form);

/* A plan with nothing but the collective and the form of that name. */
struct plan plan_parse(const char *name);

/* Reads "blocking", "nonblocking" or "persistent". */
enum form plan_parse_form(const char *name);

/* The number of items in the option `calls`. */
size_t plan_choices(void);

/* The trial, as a call that the options allow. Successive turns go through `calls`, and each has a
 * seed of its own, from which it draws its root, op and shape. */
struct plan plan_of(const struct trial *trial, size_t turn);

/* The same, but a blocking call becomes its nonblocking form. */
struct plan plan_with_request(const struct trial *trial, size_t turn);

#endif
