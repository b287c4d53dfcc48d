/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The checked calls that most scenarios here make.
 */
#ifndef TEST_SUMS_H
#define TEST_SUMS_H

#include "support/job.h"
#include "support/tree.h"

/* One float sum on host buffers, whose result must be the flat tree's. */
static inline void check_sum(MPI_Comm comm, size_t count, uint64_t seed)
{
    struct reduction sum = tree_float_sum(count, seed);
    tree_check(&sum, (struct call){0}, comm);
}

/* A short vector and a long one, which take different algorithms. */
static inline void check_short_and_long(MPI_Comm comm, uint64_t seed)
{
    check_sum(comm, 3, seed);
    check_sum(comm, 70001, seed);
}

/* On a new communicator the first short vector goes over the PML, and the long one is long enough
 * to set up the shared memory that the second short one takes. */
static inline void check_new_communicator(MPI_Comm comm, uint64_t seed)
{
    check_sum(comm, 3, seed);
    check_sum(comm, 1050001, seed);
    check_sum(comm, 3, ~seed);
}

#endif
