/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The arithmetic of float16 and bfloat16, for host kernels, device kernels and libxhd. A value is
 * its 16 bits. Nothing branches, so that loops over these functions vectorise.
 */
#ifndef XHD_REDUCE_HALF_H
#define XHD_REDUCE_HALF_H

#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define XHD_HALF_INLINE static __device__ __forceinline__
#else
#define XHD_HALF_INLINE static inline __attribute__((always_inline))
#endif

#define XHD_F16_INFINITY 0x7c00
#define XHD_BF16_INFINITY 0x7f80
#define XHD_F32_INFINITY 0x7f800000

XHD_HALF_INLINE float xhd_float_of(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

XHD_HALF_INLINE uint32_t xhd_bits_of(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Compilers turn nested conditional expressions into branches, which the vectoriser refuses. */
XHD_HALF_INLINE uint32_t xhd_select(int condition, uint32_t yes, uint32_t no)
{
    return (yes & -(uint32_t)condition) | (no & ~-(uint32_t)condition);
}

/* Drops `count` bits, to nearest even. A carry moves on into the exponent, up to infinity. */
XHD_HALF_INLINE uint32_t xhd_round_off(uint32_t bits, int count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

#ifdef __CUDACC__
XHD_HALF_INLINE float xhd_f16_widen(uint32_t half)
{
    float value;

    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((uint16_t)half));
    return value;
}

XHD_HALF_INLINE uint32_t xhd_f16_narrow(float value)
{
    uint16_t half;

    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}
#else
/* The difference of the two exponent biases, and the least normal float16, as a float's bits. */
#define XHD_F16_REBIAS ((127 - 15) << 23)
#define XHD_F16_LEAST_NORMAL (XHD_F16_REBIAS + (1 << 23))

XHD_HALF_INLINE float xhd_f16_widen(uint32_t half)
{
    const int32_t bits = (int32_t)(half & 0x7fff) << 13;
    const uint32_t normal =
        bits + XHD_F16_REBIAS + xhd_select(bits >= XHD_F16_INFINITY << 13, XHD_F16_REBIAS, 0);
    /* A denormal is read with a leading one, which is then subtracted. */
    const uint32_t denormal = xhd_bits_of(xhd_float_of(bits + XHD_F16_LEAST_NORMAL) - 0x1p-14F);

    return xhd_float_of((half & 0x8000) << 16 | xhd_select(bits < 1 << 23, denormal, normal));
}

XHD_HALF_INLINE uint32_t xhd_f16_narrow(float value)
{
    const int32_t bits = (int32_t)(xhd_bits_of(value) & 0x7fffffff);
    /* The last place of 0.5 is worth the least denormal, so this sum does the rounding. */
    const uint32_t denormal = xhd_bits_of(xhd_float_of(bits) + 0.5F) - xhd_bits_of(0.5F);
    const uint32_t normal = xhd_round_off(bits - XHD_F16_REBIAS, 13);
    const uint32_t finite = xhd_select(bits < XHD_F16_LEAST_NORMAL, denormal, normal);
    const uint32_t beyond = XHD_F16_INFINITY | xhd_select(bits > XHD_F32_INFINITY, 0x200, 0);

    return (xhd_bits_of(value) >> 16 & 0x8000) |
           xhd_select(bits < XHD_F16_REBIAS + (XHD_F16_INFINITY << 13), finite, beyond);
}
#endif

XHD_HALF_INLINE float xhd_bf16_widen(uint32_t half)
{
    return xhd_float_of(half << 16);
}

XHD_HALF_INLINE uint32_t xhd_bf16_narrow(float value)
{
    /* Rounding could turn a NaN's payload into infinity or zero. */
    return xhd_round_off(value != value ? 0x7fc00000 : xhd_bits_of(value), 16);
}

XHD_HALF_INLINE uint32_t xhd_f16_sum(uint32_t a, uint32_t b)
{
    return xhd_f16_narrow(xhd_f16_widen(a) + xhd_f16_widen(b));
}

XHD_HALF_INLINE uint32_t xhd_bf16_sum(uint32_t a, uint32_t b)
{
    return xhd_bf16_narrow(xhd_bf16_widen(a) + xhd_bf16_widen(b));
}

/* An integer that compares as the value does, with both zeroes equal. */
XHD_HALF_INLINE int16_t xhd_half_rank(uint16_t half)
{
    const int16_t sign = (int16_t)((int16_t)half >> 15);

    return (int16_t)(((half & 0x7fff) ^ sign) - sign);
}

/* Takes `a` as the rules for float do: if it is a NaN, or if it is ahead and `b` is none. Each
 * condition is a sign bit, since a difference is negative exactly for a NaN. */
XHD_HALF_INLINE uint16_t xhd_half_choose(uint16_t a, uint16_t b, int ahead, int16_t infinity)
{
    const int16_t a_is_nan = (int16_t)(infinity - (a & 0x7fff));
    const int16_t b_is_nan = (int16_t)(infinity - (b & 0x7fff));

    return (int16_t)(a_is_nan | (-ahead & ~b_is_nan)) < 0 ? a : b;
}

XHD_HALF_INLINE uint16_t xhd_half_max(uint16_t a, uint16_t b, int16_t infinity)
{
    return xhd_half_choose(a, b, xhd_half_rank(a) > xhd_half_rank(b), infinity);
}

XHD_HALF_INLINE uint16_t xhd_half_min(uint16_t a, uint16_t b, int16_t infinity)
{
    return xhd_half_choose(a, b, xhd_half_rank(a) < xhd_half_rank(b), infinity);
}

#endif
