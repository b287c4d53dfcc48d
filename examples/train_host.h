/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernels of train_kernels.cu for the CPU. Many C compilers have no float16, so it is converted
 * here, for the finite numbers that the model has. */
#ifndef TRAIN_HOST_H
#define TRAIN_HOST_H

#include <stdint.h>

typedef union {
    float value;
    uint32_t bits;
} float_bits_t;

/* A float has 13 more bits of fraction than a float16, and its exponent's bias is 112 higher. */
static inline uint16_t to_float16(float value)
{
    float_bits_t number = {value};
    const uint32_t sign = number.bits >> 16 & 0x8000;

    number.bits &= 0x7fffffff;
    if (number.value < 0x1p-14F) {
        /* The last bit of this sum is worth as much as that of a subnormal float16. */
        number.value += 0.5F;
        return (uint16_t)(sign | (number.bits & 0x7ff));
    }
    const uint32_t to_even = number.bits + 0xfff + (number.bits >> 13 & 1);
    return (uint16_t)(sign | ((to_even >> 13) - (112 << 10)));
}

static inline float from_float16(uint16_t half)
{
    const uint32_t magnitude = half & 0x7fff;
    float_bits_t number = {.bits = (magnitude + (112 << 10)) << 13};

    if (magnitude < 0x400) {
        number.value = (float)magnitude * 0x1p-24F;
    }
    number.bits |= (uint32_t)(half & 0x8000) << 16;
    return number.value;
}

static inline void backward_on_host(uint16_t *gradients, const float *weights, const float *samples,
                                    unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        gradients[i] = to_float16(weights[i] - samples[i]);
    }
}

static inline void update_on_host(float *weights, const uint16_t *gradients, float rate,
                                  unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        weights[i] -= rate * from_float16(gradients[i]);
    }
}

#endif
