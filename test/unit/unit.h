/* SPDX-License-Identifier: BSD-3-Clause */
/* What the unit tests share: cmocka, seeded numbers, and a symbolic form of the reduction tree. */
#ifndef TEST_UNIT_UNIT_H
#define TEST_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

static inline uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
}

static inline int random_below(uint64_t *seed, int limit)
{
    return (int)(scramble(++*seed) % (uint64_t)limit);
}

/* An op that is neither associative nor commutative: a result stands for its whole expression. */
static inline uint64_t join(uint64_t left, uint64_t right)
{
    return scramble(scramble(left + 1) + 3 * right);
}

static inline uint64_t contribution(int rank)
{
    return scramble((uint64_t)rank + 1);
}

/* The tree, built from the bottom by pairing neighbours. Overwrites `values`. */
static inline uint64_t tree_of(uint64_t *values, int count)
{
    for (; count > 1; count = (count + 1) / 2) {
        for (int i = 0; i < count; i += 2) {
            values[i / 2] = i + 1 < count ? join(values[i], values[i + 1]) : values[i];
        }
    }
    return values[0];
}

#endif
