/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The send or the receive side of a call: its buffer, what MPI is told of it, and an image of it on
 * the host. The image is filled as the call must find the buffer, is copied there, and is then
 * changed to what the call must leave.
 */
#ifndef TEST_SIDE_H
#define TEST_SIDE_H

#include "buffer.h"
#include "shape.h"

/* What one rank sends to another, as it lies in the buffer of either. */
struct block {
    int source, destination;
    const struct shape *shape;
    size_t records;
    size_t records_per_element; /* for a shape whose element is a vector */
    size_t offset;              /* in the buffer */
};

/* The arguments that say where the blocks are. */
enum listing {
    ONE_COUNT,        /* a count and a type for all blocks, which follow each other */
    COUNTS,           /* a count and a displacement for each block, as in the v forms */
    COUNTS_AND_TYPES, /* and a type for each, as in MPI_Alltoallw */
};

struct side {
    struct buffer buffer;
    char *image; /* NULL if this rank passes no such buffer */
    struct argument argument;

    /* The rest is unused in a reduction. */
    struct block *blocks;
    int block_count;
    int *counts, *displacements;
    MPI_Datatype *types;
};

void side_allocate(struct side *side, struct place place, size_t bytes, bool read_only);

/* Given the blocks' shapes and records, places them, allocates the buffer and sets the arguments.
 * Under COUNTS all blocks must have one shape, and a multiple of `records_per_element` records.
 * With displacements, the seed decides on their order, gaps and sign. */
void side_lay_out(struct side *side, enum listing listing, struct place place, bool read_only,
                  uint64_t seed);

/* Writes a block's records to the image. Two blocks have equal data only if `id` is equal. */
void side_write_block(const struct side *side, const struct block *block, uint64_t seed, int id);

/* Copies the image to the buffer. */
void side_store(const struct side *side);

/* Fails the job unless the buffer equals the image. The message names the block. */
void side_expect(const struct side *side, const char *what);

/* Prints the arguments, and each block's place in the buffer. */
void side_print(const struct side *side, const char *what);

/* Frees the types that side_lay_out made. Their array stays as it is, since MPI forbids changing it
 * during a call. */
void side_free_types(const struct side *side);

/* Frees all else. */
void side_free(struct side *side);

#endif
