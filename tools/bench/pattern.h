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

/* In place of a rank: the reduction over all of them. */
enum {
    PATTERN_REDUCED = -1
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
    size_t count;
    uint64_t seed;
} pattern_t;

/* Both need MPI to run. */
MPI_Datatype pattern_datatype(const pattern_t *pattern);
MPI_Op pattern_op(const pattern_t *pattern);

/* Writes the `count` elements that `rank` contributes. */
void pattern_write_input(const pattern_t *pattern, int rank, void *vector);

/* Compares `vector` with `length` elements, from `first` on, of the input of the rank `source` or
 * of the reduction of all inputs. Returns the index in `vector` of the first that differs, or
 * `length`. */
size_t pattern_first_wrong(const pattern_t *pattern, int source, size_t first, size_t length,
                           const void *vector);

#endif
