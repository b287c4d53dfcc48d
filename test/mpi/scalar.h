/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Numbers of every format, held in one type that is wide enough for all of them. The tests'
 * arithmetic is done on that type, so it shares neither code nor instructions with xhd's kernels.
 */
#ifndef TEST_SCALAR_H
#define TEST_SCALAR_H

#include <float.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* IEEE binary128, which also holds any 64-bit integer exactly. */
#if LDBL_MANT_DIG == 113
typedef long double wide;
#else
typedef __float128 wide;
#endif

enum family {
    SIGNED,
    UNSIGNED,
    TRUTH,
    IEEE,
    LONG_DOUBLE
};

struct scalar {
    enum family family;
    size_t size;
};

bool scalar_is_real(struct scalar scalar);

wide scalar_load(struct scalar scalar, const void *from);

/* Rounds a real. Writes all NaNs alike, and padding as zeroes. An integer must be in range. */
void scalar_store(struct scalar scalar, void *to, wide value);

/* For integers: two's complement, cut to the scalar's size. */
uint64_t scalar_load_bits(struct scalar scalar, const void *from);
void scalar_store_bits(struct scalar scalar, void *to, uint64_t bits);

/* For reals: the result rounded once, to the scalar's format. */
wide scalar_add(struct scalar scalar, wide a, wide b);
wide scalar_multiply(struct scalar scalar, wide a, wide b);

/* Writes a test value. `theme` picks a kind of value, and is the same on all ranks so that zeroes
 * meet zeroes and denormals meet denormals. `random` is the rank's own. */
void scalar_invent(struct scalar scalar, void *to, uint64_t theme, uint64_t random);

#endif
