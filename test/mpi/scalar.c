/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Loads, stores, rounding and awkward values for each number format. Little-endian only.
 */
#include "scalar.h"

#include <math.h>
#include <string.h>

#include "support/job.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "integers are cut by copying low bytes");

/* x87's format fills 10 of its 16 bytes. */
enum {
    LONG_DOUBLE_BYTES = LDBL_MANT_DIG == 64 ? 10 : sizeof(long double)
};

union real {
    float binary32;
    double binary64;
    long double extended;
    wide binary128;
};

bool scalar_is_real(struct scalar scalar)
{
    return scalar.family == IEEE || scalar.family == LONG_DOUBLE;
}

uint64_t scalar_load_bits(struct scalar scalar, const void *from)
{
    uint64_t bits = 0;
    memcpy(&bits, from, scalar.size);
    return bits;
}

void scalar_store_bits(struct scalar scalar, void *to, uint64_t bits)
{
    memcpy(to, &bits, scalar.size);
}

static uint64_t top_bit(struct scalar scalar)
{
    return (uint64_t)1 << (8 * scalar.size - 1);
}

wide scalar_load(struct scalar scalar, const void *from)
{
    if (!scalar_is_real(scalar)) {
        uint64_t bits = scalar_load_bits(scalar, from);
        uint64_t sign = scalar.family == SIGNED ? bits & top_bit(scalar) : 0;
        return (wide)(bits - sign) - (wide)sign;
    }
    union real real = {0};
    memcpy(&real, from, scalar.size);
    if (scalar.family == LONG_DOUBLE) {
        return real.extended;
    }
    return scalar.size == 4 ? (wide)real.binary32
                            : (scalar.size == 8 ? (wide)real.binary64 : real.binary128);
}

void scalar_store(struct scalar scalar, void *to, wide value)
{
    if (!scalar_is_real(scalar)) {
        scalar_store_bits(scalar, to, value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value);
        return;
    }
    if (__builtin_isnan(value)) {
        value = (wide)NAN;
    }
    union real real;
    if (scalar.family == LONG_DOUBLE) {
        real.extended = (long double)value;
    } else if (scalar.size == 4) {
        real.binary32 = (float)value;
    } else if (scalar.size == 8) {
        real.binary64 = (double)value;
    } else {
        real.binary128 = value;
    }
    memset(to, 0, scalar.size);
    memcpy(to, &real, scalar.family == LONG_DOUBLE ? LONG_DOUBLE_BYTES : scalar.size);
}

/* Rounding first to binary128 does no harm to a format of under half its precision. long double is
 * finer than that, so it is computed as such. */
static wide rounded(struct scalar scalar, wide value)
{
    union real real;
    scalar_store(scalar, &real, value);
    return scalar_load(scalar, &real);
}

wide scalar_add(struct scalar scalar, wide a, wide b)
{
    return scalar.family == LONG_DOUBLE ? (long double)a + (long double)b : rounded(scalar, a + b);
}

wide scalar_multiply(struct scalar scalar, wide a, wide b)
{
    return scalar.family == LONG_DOUBLE ? (long double)a * (long double)b : rounded(scalar, a * b);
}

static uint64_t invent_integer(struct scalar scalar, uint64_t theme, uint64_t random)
{
    uint64_t top = top_bit(scalar);
    uint64_t one_bit = top >> (random >> 8) % (8 * scalar.size);
    const uint64_t extremes[] = {0, 1, UINT64_MAX, top, top - 1};
    switch (theme % 4) {
    case 0:
        return extremes[random % LENGTH(extremes)];
    case 1: /* true values that have no bit in common */
        return random % 3 ? one_bit : 0;
    case 2: /* ties */
        return random % 3 - 1;
    default:
        return random;
    }
}

static wide invent_real(struct scalar scalar, uint64_t theme, uint64_t random)
{
    wide least = scalar.size == 4 ? FLT_MIN : (scalar.size == 8 ? DBL_MIN : LDBL_MIN);
    wide most = scalar.size == 4 ? FLT_MAX : (scalar.size == 8 ? DBL_MAX : LDBL_MAX);
    /* From 0 to 1, with random bits down to the last place of any format. */
    wide fraction = ((wide)job_random(random, 0, 0) + (wide)random / 0x1p64) / 0x1p64;
    wide ordinary = (1 + fraction) * (wide)(1U << (random >> 8) % 6) / 8;
    const wide extremes[] = {0, (wide)INFINITY, (wide)NAN, most, least, least * fraction, ordinary};
    switch (theme % 7) {
    case 0:
        return extremes[random % LENGTH(extremes)];
    case 1:
        return 0;
    case 2: /* denormal */
        return least * fraction;
    case 3: /* products that underflow gradually */
        return random % 3 ? ordinary : least * 2 * fraction;
    case 4: /* ties, also of NaNs */
        return random % 4 ? (wide)(random % 2) : (wide)NAN;
    default:
        return ordinary;
    }
}

void scalar_invent(struct scalar scalar, void *to, uint64_t theme, uint64_t random)
{
    if (scalar.family == TRUTH) {
        scalar_store_bits(scalar, to, random % 4 ? theme % 2 : 1 - theme % 2);
    } else if (!scalar_is_real(scalar)) {
        scalar_store_bits(scalar, to, invent_integer(scalar, theme, random));
    } else {
        scalar_store(scalar, to, invent_real(scalar, theme, random));
        /* Set by hand, so that NaNs have either sign too. */
        size_t last = (scalar.family == LONG_DOUBLE ? LONG_DOUBLE_BYTES : scalar.size) - 1;
        ((unsigned char *)to)[last] |= (random >> 40) & 0x80;
    }
}
