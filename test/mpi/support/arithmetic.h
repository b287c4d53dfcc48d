/* SPDX-License-Identifier: BSD-3-Clause
 *
 * A few reductions that between them show a wrong tree, a wrong order and a written gap.
 */
#ifndef TEST_ARITHMETIC_H
#define TEST_ARITHMETIC_H

#include "tree.h"

enum arithmetic {
    FLOAT_SUM,   /* "sum": any other tree gives other bits */
    INT_MAXIMUM, /* "max" */
    INT_MINIMUM, /* "min" */
    AFFINE,      /* "affine": a user op that composes maps x -> ax + b, on a type with gaps */
    TANGLED,     /* "tangled": a user op that is neither commutative nor associative */
    SLICED,      /* "sliced": the like on a type with gaps, declared commutative so that xhd may
                  * cut the vector. MPI would allow any order then, but xhd keeps its tree. */
};

enum arithmetic arithmetic_parse(const char *name);
const char *arithmetic_name(enum arithmetic arithmetic);
bool arithmetic_has_user_op(enum arithmetic arithmetic);
bool arithmetic_has_derived_type(enum arithmetic arithmetic);

/* A user op and a derived type are new, and the caller's to free. */
struct reduction arithmetic_reduction(enum arithmetic arithmetic, size_t count, uint64_t seed);

/* For struct reduction and for free(): the groups of a communicator, from its ranks' hosts and the
 * option node_size. NULL where a non-commutative op must take the flat tree. */
int *arithmetic_groups(enum arithmetic arithmetic, MPI_Comm comm);

/* Collective over MPI_COMM_WORLD, by point-to-point messages. Until then, all ranks
 * count as being on one host. */
void arithmetic_find_hosts(void);

#endif
