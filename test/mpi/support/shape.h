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

enum record {
    FLOATS,  /* one MPI_FLOAT */
    BYTES,   /* one MPI_BYTE */
    STRUCTS, /* a char, a double, a short and an int */
};

/* For structs, the choice is among several derived types with equal signatures. */
const struct shape *shape_of(enum record record, uint64_t choice);

const char *shape_name(const struct shape *shape);

/* The bytes of data in a block, and the bytes of memory that it spans. */
size_t shape_size(const struct shape *shape, size_t count);
size_t shape_span(const struct shape *shape, size_t count);

/* Writes the records that the seed and the id decide, and leaves the gaps alone. The block is made
 * of elements that shape_argument has described with a count of `per_element`. */
void shape_write(const struct shape *shape, size_t count, size_t per_element, uint64_t seed, int id,
                 char *block);

/* Describes one block at `block`, with further ones following it. A derived type is committed, and
 * the caller's to free. */
struct argument shape_argument(const struct shape *shape, size_t count, char *block);

/* Frees the type, if it is a derived one. */
void shape_free_type(MPI_Datatype type);

#endif
