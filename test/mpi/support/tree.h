/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The order of reduction that xhd promises, written out plainly, and a checked call built on it.
 */
#ifndef TEST_TREE_H
#define TEST_TREE_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "buffer.h"

/* One allreduce of a contiguous type, with the means to tell its result without MPI. */
struct reduction {
    MPI_Datatype type;
    MPI_Op op;
    size_t extent;
    size_t count;
    uint64_t seed;
    /* Writes the `count` elements that a rank contributes. */
    void (*input)(const struct reduction *self, int rank, void *elements);
    /* left = left op right, for `count` elements; left comes from the lower ranks. */
    void (*combine)(const struct reduction *self, void *left, const void *right);
    /* Optional. Rewrites the bits that a result leaves open, such as a NaN's, to fixed ones. */
    void (*normalize)(const struct reduction *self, void *elements);
    /* Optional. Whether this byte of an element lies in a gap, which a call must not write. */
    bool (*is_gap)(const struct reduction *self, size_t byte);
    const void *context;
    /* group[rank] is the lowest rank of that rank's group. NULL is one group: the flat tree. */
    const int *group;
};

/* How one rank makes a call. */
struct call {
    struct place send;
    struct place receive;
    bool in_place;
    /* Optional. Runs in place of MPI_Allreduce, to do something just before and after it. */
    int (*allreduce)(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);
};

/* Float sums of mixed sign and magnitude, so that any other order gives other bits. */
struct reduction tree_float_sum(size_t count, uint64_t seed);

/* The groups of `ranks` ranks on one node under coll_xhd_node_size, for free(). */
int *tree_groups(int ranks, int node_size);

/* What a rank contributes, for free(). */
void *tree_input(const struct reduction *reduction, int rank);

/* The right result on a communicator of `ranks` ranks, for free(). */
void *tree_result(const struct reduction *reduction, int ranks);

/* Fails the job unless the buffer holds that result, gaps aside, and its guards are whole. */
void tree_expect(const struct reduction *reduction, const struct buffer *result, MPI_Comm comm);

/* Runs the allreduce. Fails the job unless this rank's result is the tree's, its send buffer is
 * unchanged and all guards are whole. */
void tree_check(const struct reduction *reduction, struct call call, MPI_Comm comm);

/* The same, but an MPI error is returned, and the result is then not looked at. */
int tree_try(const struct reduction *reduction, struct call call, MPI_Comm comm);

#endif
