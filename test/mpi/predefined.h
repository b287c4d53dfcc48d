/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Every predefined type and op, and what xhd promises that each op does to each type.
 */
#ifndef TEST_PREDEFINED_H
#define TEST_PREDEFINED_H

#include "scalar.h"
#include "support/tree.h"

enum form {
    OPAQUE,
    NUMBER,
    COMPLEX,
    PAIR
};

struct type {
    const char *name;
    MPI_Datatype handle;
    enum form form;
    struct scalar first;  /* the number, the real part, or the value of a pair */
    struct scalar second; /* the imaginary part, or the index of a pair */
};

enum operation {
    MAX,
    MIN,
    SUM,
    PROD,
    LAND,
    LOR,
    LXOR,
    BAND,
    BOR,
    BXOR,
    MAXLOC,
    MINLOC,
    REPLACE,
    NO_OP
};
enum {
    OPERATIONS = NO_OP + 1
};

struct pairing {
    const struct type *type;
    enum operation operation;
};

/* Ends with a NULL name. Call it after MPI_Init. */
const struct type *predefined_types(void);

const char *predefined_op_name(enum operation operation);

/* Where `second` starts in an element. */
size_t predefined_second_offset(const struct type *type);

/* Whether Open MPI takes the op on the type. The question never reaches xhd. */
bool predefined_accepted(struct pairing pairing);

/* Seeded inputs and their oracle; fails the job if there is none. Points to the pairing. */
struct reduction predefined_reduction(const struct pairing *pairing, size_t count, uint64_t seed);

#endif
