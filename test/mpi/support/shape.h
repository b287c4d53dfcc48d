/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Ways to lay the same data out in memory, for collectives that only move it. A block is what one
 * rank contributes: `count` records. Where its bytes belong is worked out here, without MPI.
 */
#ifndef TEST_SHAPE_H
#define TEST_SHAPE_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

struct shape;

/* What MPI is told of a buffer. */
struct argument {
    void *address;
    int count;
    MPI_Datatype type;
};

/* A record is one MPI_FLOAT. */
const struct shape *shape_of_floats(void);

/* One of several derived types with equal signatures: a char, a double, a short and an int. */
const struct shape *shape_of_structs(uint64_t choice);

const char *shape_name(const struct shape *shape);

/* The bytes of data in a block, and the bytes of memory that it spans. */
size_t shape_size(const struct shape *shape, size_t count);
size_t shape_span(const struct shape *shape, size_t count);

/* Writes a rank's records, and leaves the gaps alone. */
void shape_write(const struct shape *shape, size_t count, uint64_t seed, int rank, char *block);

/* Describes one block at `block`, with further ones following it. A derived type is committed, and
 * the caller's to free. */
struct argument shape_argument(const struct shape *shape, size_t count, char *block);

#endif
