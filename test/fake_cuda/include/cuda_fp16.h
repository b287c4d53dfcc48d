/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What the examples' kernels use of the toolkit's header, for their build for the CPU.
 */
#ifndef FAKE_CUDA_FP16_H
#define FAKE_CUDA_FP16_H

#include "mca/coll/xhd/reduce/half.h"

struct __half {
    uint16_t bits;
};

static inline __half __float2half(float value)
{
    return {(uint16_t)xhd_f16_narrow(value)};
}

static inline float __half2float(__half value)
{
    return xhd_f16_widen(value.bits);
}

#endif
