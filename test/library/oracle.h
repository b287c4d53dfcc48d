/* SPDX-License-Identifier: BSD-3-Clause
 *
 * 16-bit floats by their definition, in doubles and libm, sharing nothing with the product.
 */
#ifndef TEST_LIBRARY_ORACLE_H
#define TEST_LIBRARY_ORACLE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    VALUES = 1 << 16,
    SIGN = 0x8000,
    ANY_NAN = 0x7fff,
    EDGES = 24
};

/* The bits after the point, and the exponent's bias. */
struct format {
    int fraction, bias;
};

enum half_type {
    FLOAT16,
    BFLOAT16,
    HALF_TYPES
};
enum half_op {
    SUM,
    MIN,
    MAX,
    HALF_OPS
};

static const struct format formats[HALF_TYPES] = {[FLOAT16] = {10, 15}, [BFLOAT16] = {7, 127}};

static inline unsigned oracle_infinity(struct format format)
{
    return (2 * format.bias + 1) << format.fraction;
}

/* One NaN stands for all, since payloads are left open. */
static inline uint16_t oracle_normalize(struct format format, uint16_t bits)
{
    return bits % (unsigned)SIGN > oracle_infinity(format) ? ANY_NAN : bits;
}

static inline double oracle_decode(struct format format, uint16_t bits)
{
    const unsigned size = bits % SIGN, one = 1U << format.fraction, exponent = size / one;
    double value = size == oracle_infinity(format) ? INFINITY : NAN;
    if (size < oracle_infinity(format)) {
        value = ldexp(exponent ? one + size % one : size,
                      (exponent ? (int)exponent : 1) - format.bias - format.fraction);
    }
    return bits & SIGN ? -value : value;
}

static inline uint16_t oracle_encode(struct format format, double value)
{
    const unsigned sign = signbit(value) ? SIGN : 0;
    if (isnan(value)) {
        return ANY_NAN;
    }
    if (fabs(value) >= ldexp(1, format.bias + 1)) {
        return sign | oracle_infinity(format);
    }
    const int exponent = ilogb(fmax(fabs(value), ldexp(1, 1 - format.bias)));
    const unsigned units = (unsigned)rint(ldexp(fabs(value), format.fraction - exponent));
    return sign | (((exponent + format.bias - 1) << format.fraction) + units);
}

/* Of two equal values, such as the two zeroes, min and max take the right one. */
static inline uint16_t oracle_step(struct format format, enum half_op op, uint16_t left,
                                   uint16_t right)
{
    const double a = oracle_decode(format, left), b = oracle_decode(format, right);
    if (isnan(a) || isnan(b)) {
        return ANY_NAN;
    }
    if (op == SUM) {
        return oracle_encode(format, (float)a + (float)b);
    }
    return (op == MIN ? a < b : a > b) ? left : right;
}

/* With both signs: zero, the ends of the denormal and normal ranges, one and its neighbours, half
 * the last place of one and of the greatest value, infinity, and a signalling and a quiet NaN. */
static inline uint16_t oracle_edge(struct format format, unsigned index)
{
    const unsigned unit = 1U << format.fraction, one = format.bias * unit;
    const unsigned top = oracle_infinity(format), half_place = (format.fraction + 1) * unit;
    const unsigned sizes[EDGES / 2] = {0,       1,       unit - 1,         unit,
                                       one,     one + 1, one - half_place, top - unit - half_place,
                                       top - 1, top,     top + 1,          ANY_NAN};
    return sizes[index / 2 % (EDGES / 2)] | index % 2 * SIGN;
}

/* Mostly values of either sign within a few binades of `near`, whose sums round and cancel. */
static inline uint16_t oracle_partner(struct format format, uint16_t near, uint64_t random)
{
    if (random % 16 == 0) {
        return oracle_edge(format, (random >> 8) % EDGES);
    }
    const unsigned reach = random % 16 < 4 ? VALUES : random % 16 < 6 ? 4 : 16U << format.fraction;
    return (near + (random >> 8) % reach - reach / 2) ^ (random >> 40 & SIGN);
}

#endif
