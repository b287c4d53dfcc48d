/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one table of ops and types, and the one arithmetic. Host kernels (C) and device kernels
 * (CUDA) are both generated from it, which is why they give the same bits. It must be compiled
 * without floating-point contraction.
 */
#ifndef XHD_REDUCE_TABLE_H
#define XHD_REDUCE_TABLE_H

#include <stdint.h>

#include "mca/coll/xhd/reduce/half.h"

typedef int8_t xhd_i8;
typedef int16_t xhd_i16;
typedef int32_t xhd_i32;
typedef int64_t xhd_i64;
typedef uint8_t xhd_u8;
typedef uint16_t xhd_u16;
typedef uint32_t xhd_u32;
typedef uint64_t xhd_u64;
typedef uint16_t xhd_f16;
typedef uint16_t xhd_bf16;
typedef float xhd_f32;
typedef double xhd_f64;

#define XHD_COMPLEX_OF(part) \
    struct {                 \
        part re, im;         \
    }
#define XHD_PAIR_OF(value_type, index_type, attributes) \
    struct attributes {                                 \
        value_type value;                               \
        index_type index;                               \
    }

typedef XHD_COMPLEX_OF(xhd_f32) xhd_c32;
typedef XHD_COMPLEX_OF(xhd_f64) xhd_c64;
typedef XHD_PAIR_OF(xhd_i32, xhd_i32, ) xhd_i32_i32;
typedef XHD_PAIR_OF(xhd_f32, xhd_i32, ) xhd_f32_i32;
typedef XHD_PAIR_OF(xhd_f32, xhd_f32, ) xhd_f32_f32;
typedef XHD_PAIR_OF(xhd_f64, xhd_f64, ) xhd_f64_f64;

/* Each rule leaves `a op b` in a. 1U keeps narrow products from overflowing a signed int. */
#define XHD_IS_NAN(a) ((a) != (a))
#define XHD_SUM(a, b) a = a + b
#define XHD_PROD(a, b) a = a * b
#define XHD_WRAPPING_PROD(a, b) a = 1U * a * b
#define XHD_MAX(a, b) a = a > b ? a : b
#define XHD_MIN(a, b) a = a < b ? a : b
#define XHD_NAN_MAX(a, b) a = ((a > b) | XHD_IS_NAN(a)) ? a : b
#define XHD_NAN_MIN(a, b) a = ((a < b) | XHD_IS_NAN(a)) ? a : b
#define XHD_LAND(a, b) a = (a != 0) & (b != 0)
#define XHD_LOR(a, b) a = (a | b) != 0
#define XHD_LXOR(a, b) a = (a != 0) ^ (b != 0)
#define XHD_BAND(a, b) a = a & b
#define XHD_BOR(a, b) a = a | b
#define XHD_BXOR(a, b) a = a ^ b
#define XHD_F16_SUM(a, b) a = xhd_f16_sum(a, b)
#define XHD_F16_MAX(a, b) a = xhd_half_max(a, b, XHD_F16_INFINITY)
#define XHD_F16_MIN(a, b) a = xhd_half_min(a, b, XHD_F16_INFINITY)
#define XHD_BF16_SUM(a, b) a = xhd_bf16_sum(a, b)
#define XHD_BF16_MAX(a, b) a = xhd_half_max(a, b, XHD_BF16_INFINITY)
#define XHD_BF16_MIN(a, b) a = xhd_half_min(a, b, XHD_BF16_INFINITY)
#define XHD_COMPLEX_SUM(a, b) a.re = a.re + b.re, a.im = a.im + b.im

/* Adding a negated factor rounds like subtracting, and is not the pattern that GCC 12 fuses even
 * with -ffp-contract=off. */
#define XHD_COMPLEX_PROD(a, b)                                  \
    do {                                                        \
        const __typeof__(a.re) re = a.re * b.re + -a.im * b.im; \
        a.im = a.re * b.im + a.im * b.re;                       \
        a.re = re;                                              \
    } while (0)

#define XHD_BEATS(x, order, y) (x order y || (XHD_IS_NAN(x) && !XHD_IS_NAN(y)))
#define XHD_LOC(a, order, b)                                              \
    do {                                                                  \
        if (XHD_BEATS(b.value, order, a.value) ||                         \
            (!XHD_BEATS(a.value, order, b.value) && b.index < a.index)) { \
            a = b;                                                        \
        }                                                                 \
    } while (0)
#define XHD_MAXLOC(a, b) XHD_LOC(a, >, b)
#define XHD_MINLOC(a, b) XHD_LOC(a, <, b)

/* Rows are X(op, type, rule). A signed type uses its unsigned twin's row where it has none. */
/* clang-format off */
#define XHD_SIGNED_ROWS(X, t) X(max, t, XHD_MAX) X(min, t, XHD_MIN)
#define XHD_UNSIGNED_ROWS(X, t) \
    XHD_SIGNED_ROWS(X, t) X(sum, t, XHD_SUM) X(prod, t, XHD_WRAPPING_PROD) \
    X(land, t, XHD_LAND) X(lor, t, XHD_LOR) X(lxor, t, XHD_LXOR) \
    X(band, t, XHD_BAND) X(bor, t, XHD_BOR) X(bxor, t, XHD_BXOR)
#define XHD_REAL_ROWS(X, t) \
    X(max, t, XHD_NAN_MAX) X(min, t, XHD_NAN_MIN) X(sum, t, XHD_SUM) X(prod, t, XHD_PROD)
#define XHD_HALF_ROWS(X) \
    X(max, f16, XHD_F16_MAX)   X(min, f16, XHD_F16_MIN)   X(sum, f16, XHD_F16_SUM) \
    X(max, bf16, XHD_BF16_MAX) X(min, bf16, XHD_BF16_MIN) X(sum, bf16, XHD_BF16_SUM)
#define XHD_COMPLEX_ROWS(X, t) X(sum, t, XHD_COMPLEX_SUM) X(prod, t, XHD_COMPLEX_PROD)
#define XHD_PAIR_ROWS(X, t) X(maxloc, t, XHD_MAXLOC) X(minloc, t, XHD_MINLOC)

/* Types whose size divides 16 and that a GPU has: vector kernels on the host and the device. */
#define XHD_VECTOR_ROWS(X) \
    XHD_SIGNED_ROWS(X, i8)    XHD_UNSIGNED_ROWS(X, u8) \
    XHD_SIGNED_ROWS(X, i16)   XHD_UNSIGNED_ROWS(X, u16) \
    XHD_SIGNED_ROWS(X, i32)   XHD_UNSIGNED_ROWS(X, u32) \
    XHD_SIGNED_ROWS(X, i64)   XHD_UNSIGNED_ROWS(X, u64) \
    XHD_HALF_ROWS(X) \
    XHD_REAL_ROWS(X, f32)     XHD_COMPLEX_ROWS(X, c32) \
    XHD_REAL_ROWS(X, f64)     XHD_COMPLEX_ROWS(X, c64) \
    XHD_PAIR_ROWS(X, i32_i32) XHD_PAIR_ROWS(X, f32_i32) \
    XHD_PAIR_ROWS(X, f32_f32) XHD_PAIR_ROWS(X, f64_f64)

/* The rest: scalar kernels on the host alone. */
#define XHD_SCALAR_ROWS(X) \
    XHD_REAL_ROWS(X, flong)   XHD_COMPLEX_ROWS(X, clong) \
    XHD_REAL_ROWS(X, f128)    XHD_COMPLEX_ROWS(X, c128) \
    XHD_PAIR_ROWS(X, i16_i32) XHD_PAIR_ROWS(X, i64_i32) \
    XHD_PAIR_ROWS(X, f64_i32) XHD_PAIR_ROWS(X, flong_i32)

#define XHD_OPS(X) \
    X(max) X(min) X(sum) X(prod) X(land) X(lor) X(lxor) X(band) X(bor) X(bxor) X(maxloc) X(minloc)
#define XHD_TYPES(X) \
    X(i8) X(i16) X(i32) X(i64) X(u8) X(u16) X(u32) X(u64) X(f32) X(f64) X(flong) X(f128) \
    X(c32) X(c64) X(clong) X(c128) X(i32_i32) X(f32_i32) X(f32_f32) X(f64_f64) \
    X(i16_i32) X(i64_i32) X(f64_i32) X(flong_i32) X(f16) X(bf16)

#define XHD_OP_ID(op) XHD_OP_##op,
#define XHD_TYPE_ID(type) XHD_TYPE_##type,
typedef enum { XHD_NO_OP, XHD_OPS(XHD_OP_ID) XHD_OP_COUNT } xhd_op_id_t;
typedef enum { XHD_NO_TYPE, XHD_TYPES(XHD_TYPE_ID) XHD_TYPE_COUNT } xhd_type_id_t;
/* clang-format on */

#ifndef __cplusplus
typedef long double xhd_flong;
#ifdef __SIZEOF_FLOAT128__
typedef __float128 xhd_f128;
#else
typedef long double xhd_f128;
#endif
typedef XHD_COMPLEX_OF(xhd_flong) xhd_clong;
typedef XHD_COMPLEX_OF(xhd_f128) xhd_c128;

/* Pairs with padding are reduced packed, since the padding is not ours to write. */
typedef XHD_PAIR_OF(xhd_i16, xhd_i32, __attribute__((packed))) xhd_i16_i32;
typedef XHD_PAIR_OF(xhd_i64, xhd_i32, __attribute__((packed))) xhd_i64_i32;
typedef XHD_PAIR_OF(xhd_f64, xhd_i32, __attribute__((packed))) xhd_f64_i32;
typedef XHD_PAIR_OF(xhd_flong, xhd_i32, __attribute__((packed))) xhd_flong_i32;
#endif

#endif
