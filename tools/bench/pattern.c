/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Makes each rank's input and the expected result. Both repeat with a prime period, which keeps
 * long vectors cheap to check and still exposes a chunk that lands at the wrong offset.
 */
#include "pattern.h"

#include <float.h>
#include <limits.h>
#include <string.h>

#include "include/xhd.h"

enum {
    PERIOD = 4093
};

#define INTEGER(name, handle, type)             \
    {                                           \
        name, handle, sizeof(type), .digits = 0 \
    }
#define HALF(name, digits)                                                            \
    {                                                                                 \
#name, MPI_DATATYPE_NULL, 2, digits, xhd_type_##name, xhd_##name##_from_float \
    }

const element_type_t element_types[] = {
    {"float", MPI_FLOAT, sizeof(float), .digits = FLT_MANT_DIG},
    {"double", MPI_DOUBLE, sizeof(double), .digits = DBL_MANT_DIG},
    HALF(float16, 11),
    HALF(bfloat16, 8),
    INTEGER("char", MPI_CHAR, char),
    INTEGER("int", MPI_INT, int),
    INTEGER("long", MPI_LONG, long),
    INTEGER("int8", MPI_INT8_T, int8_t),
    INTEGER("uint8", MPI_UINT8_T, uint8_t),
    INTEGER("int16", MPI_INT16_T, int16_t),
    INTEGER("int32", MPI_INT32_T, int32_t),
    INTEGER("int64", MPI_INT64_T, int64_t),
    INTEGER("uint64", MPI_UINT64_T, uint64_t),
    {.name = NULL},
};

const operation_t operations[] = {
    {"sum", MPI_SUM, OP_SUM, false, xhd_op_sum}, {"prod", MPI_PROD, OP_PROD, false, NULL},
    {"min", MPI_MIN, OP_MIN, false, xhd_op_min}, {"max", MPI_MAX, OP_MAX, false, xhd_op_max},
    {"band", MPI_BAND, OP_BAND, true, NULL},     {"bor", MPI_BOR, OP_BOR, true, NULL},
    {"bxor", MPI_BXOR, OP_BXOR, true, NULL},     {.name = NULL},
};

MPI_Datatype pattern_datatype(const pattern_t *pattern)
{
    return pattern->type->make ? pattern->type->make() : pattern->type->handle;
}

MPI_Op pattern_op(const pattern_t *pattern)
{
    return pattern->type->make ? pattern->operation->make() : pattern->operation->handle;
}

/* A mask of low bits: the type holds every integer from 0 up to it exactly. */
static uint64_t exact_limit(const element_type_t *type)
{
    return (UINT64_C(1) << (type->digits ? (size_t)type->digits : type->size * CHAR_BIT - 1)) - 1;
}

static uint64_t scramble(uint64_t value)
{
    for (int round = 0; round < 2; round++) {
        value = (value + 1) * UINT64_C(0x9e3779b97f4a7c15);
        value ^= value >> 32;
    }
    return value;
}

static uint64_t contribution(const pattern_t *pattern, int rank, size_t index)
{
    uint64_t ranks = (uint64_t)pattern->ranks;
    uint64_t limit = exact_limit(pattern->type);
    uint64_t noise = scramble(scramble(pattern->seed) + (uint64_t)rank * PERIOD + index);
    uint64_t turn = ((uint64_t)rank + index) % ranks;
    switch (pattern->operation->kind) {
    case OP_SUM: /* The ranks' bounds add up to exactly `limit`. */
        return noise % ((limit + turn) / ranks + 1);
    case OP_PROD: /* Four factors of at most 3 fit the narrowest type. */
        return turn < 4 ? 2 + noise % 2 : 1;
    default:
        return noise & limit;
    }
}

static uint64_t combine(operation_kind_t kind, uint64_t left, uint64_t right)
{
    switch (kind) {
    case OP_SUM:
        return left + right;
    case OP_PROD:
        return left * right;
    case OP_MIN:
        return left < right ? left : right;
    case OP_MAX:
        return left > right ? left : right;
    case OP_BAND:
        return left & right;
    case OP_BOR:
        return left | right;
    default:
        return left ^ right;
    }
}

static void store(const element_type_t *type, void *vector, size_t index, uint64_t value)
{
    if (type->from_float) {
        type->from_float((uint16_t *)vector + index, &(float){(float)value}, 1);
    } else if (type->digits && type->size == sizeof(float)) {
        ((float *)vector)[index] = (float)value;
    } else if (type->digits) {
        ((double *)vector)[index] = (double)value;
    } else if (type->size == sizeof(uint8_t)) {
        ((uint8_t *)vector)[index] = (uint8_t)value;
    } else if (type->size == sizeof(uint16_t)) {
        ((uint16_t *)vector)[index] = (uint16_t)value;
    } else if (type->size == sizeof(uint32_t)) {
        ((uint32_t *)vector)[index] = (uint32_t)value;
    } else {
        ((uint64_t *)vector)[index] = value;
    }
}

/* The elements, of `count`, in the period that starts at `at`. */
static size_t period_length(size_t count, size_t at)
{
    return count - at < PERIOD ? count - at : PERIOD;
}

void pattern_write_input(const pattern_t *pattern, int rank, size_t count, void *vector)
{
    size_t size = pattern->type->size;
    for (size_t i = 0; i < period_length(count, 0); i++) {
        store(pattern->type, vector, i, contribution(pattern, rank, i));
    }
    for (size_t at = PERIOD; at < count; at += PERIOD) {
        memcpy((char *)vector + at * size, vector, period_length(count, at) * size);
    }
}

static uint64_t expected_value(const pattern_t *pattern, block_t block, size_t at)
{
    size_t index = (block.first + at) % PERIOD;
    uint64_t value = contribution(pattern, block.source, index);
    for (int rank = block.source + 1; rank < block.source + block.ranks; rank++) {
        value = combine(pattern->operation->kind, value, contribution(pattern, rank, index));
    }
    return value;
}

size_t pattern_first_wrong(const pattern_t *pattern, block_t block, const void *vector)
{
    size_t length = block.length;
    size_t size = pattern->type->size;
    union {
        float floats[PERIOD];
        double doubles[PERIOD];
        uint8_t bytes[PERIOD * sizeof(uint64_t)];
        uint16_t halves[PERIOD];
        uint32_t words[PERIOD];
        uint64_t longs[PERIOD];
    } expected = {0};
    for (size_t i = 0; i < period_length(length, 0); i++) {
        store(pattern->type, &expected, i, expected_value(pattern, block, i));
    }
    for (size_t at = 0; at < length; at += PERIOD) {
        const uint8_t *actual = (const uint8_t *)vector + at * size;
        if (memcmp(actual, expected.bytes, period_length(length, at) * size) != 0) {
            size_t byte = 0;
            while (actual[byte] == expected.bytes[byte]) {
                byte++;
            }
            return at + byte / size;
        }
    }
    return length;
}
