/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The types and ops of xhd-bench, with inputs whose reduction is known. No partial result rounds
 * or overflows, so every correct library gives the same bytes in whatever order it reduces.
 */
#ifndef BENCH_PATTERN_H
#define BENCH_PATTERN_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A byte that, repeated, is no result of any pattern. */
enum {
    PATTERN_POISON = 0xa5
};

typedef struct {
    const char *name;
    MPI_Datatype handle;
    size_t size;
    int digits; /* of a float's significand, and 0 for an integer */

    /* For one of libxhd's 16-bit floats, in place of the handle. */
    MPI_Datatype (*make)(void);
    void (*from_float)(uint16_t *to, const float *from, size_t count);
} element_type_t;

typedef enum {
    OP_SUM,
    OP_PROD,
    OP_MIN,
    OP_MAX,
    OP_BAND,
    OP_BOR,
    OP_BXOR
} operation_kind_t;

typedef struct {
    const char *name;
    MPI_Op handle;
    operation_kind_t kind;
    bool integers_only;
    MPI_Op (*make)(void); /* libxhd's op for its types, if it has one */
} operation_t;

/* Each table starts with the default and ends with a NULL name. */
extern const element_type_t element_types[];
extern const operation_t operations[];

typedef struct {
    const element_type_t *type;
    const operation_t *operation;
    int ranks;
    uint64_t seed;
} pattern_t;

/* `length` elements, from `first` on, of the inputs of `ranks` ranks from `source` on, reduced. */
typedef struct {
    int source, ranks;
    size_t first, length;
} block_t;

/* Both need MPI to run. */
MPI_Datatype pattern_datatype(const pattern_t *pattern);
MPI_Op pattern_op(const pattern_t *pattern);

/* Writes the `count` elements that `rank` contributes. */
void pattern_write_input(const pattern_t *pattern, int rank, size_t count, void *vector);

/* The index of the first element of `vector` that differs from the block, or the block's length. */
size_t pattern_first_wrong(const pattern_t *pattern, block_t block, const void *vector);

#endif
