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
    const int32_t rebias = bits >= XHD_F16_INFINITY << 13 ? 2 * XHD_F16_REBIAS : XHD_F16_REBIAS;
    /* A denormal is read with a leading one, which is then subtracted. */
    const uint32_t denormal = xhd_bits_of(xhd_float_of(bits + XHD_F16_LEAST_NORMAL) - 0x1p-14F);

    return xhd_float_of((half & 0x8000) << 16 | (bits < 1 << 23 ? denormal : (uint32_t)(bits + rebias)));
}

XHD_HALF_INLINE uint32_t xhd_f16_narrow(float value)
{
    const int32_t bits = (int32_t)(xhd_bits_of(value) & 0x7fffffff);
    /* The last place of 0.5 is worth the least denormal, so this sum does the rounding. */
    const uint32_t denormal = xhd_bits_of(xhd_float_of(bits) + 0.5F) - xhd_bits_of(0.5F);
    const uint32_t normal = xhd_round_off(bits - XHD_F16_REBIAS, 13);
    const uint32_t finite = bits < XHD_F16_LEAST_NORMAL ? denormal : normal;
    const uint32_t beyond = bits > XHD_F32_INFINITY ? 0x7e00 : XHD_F16_INFINITY;

    return (xhd_bits_of(value) >> 16 & 0x8000) |
           (bits < XHD_F16_REBIAS + (XHD_F16_INFINITY << 13) ? finite : beyond);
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

/* An integer that compares as the value does, with both zeroes equal and a NaN as `nan`. */
XHD_HALF_INLINE int16_t xhd_half_rank(uint16_t half, int16_t infinity, int16_t nan)
{
    const int16_t size = (int16_t)(half & 0x7fff);
    const int16_t sign = (int16_t)((int16_t)half >> 15);

    return size > infinity ? nan : (int16_t)((size ^ sign) - sign);
}

/* These choose as the rules for float do, which takes no conversion. */
XHD_HALF_INLINE uint16_t xhd_half_max(uint16_t a, uint16_t b, int16_t infinity)
{
    return xhd_half_rank(a, infinity, INT16_MAX) > xhd_half_rank(b, infinity, INT16_MAX) ? a : b;
}

XHD_HALF_INLINE uint16_t xhd_half_min(uint16_t a, uint16_t b, int16_t infinity)
{
    return xhd_half_rank(a, infinity, INT16_MIN) < xhd_half_rank(b, infinity, INT16_MIN) ? a : b;
}

#endif
