/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernels of train.c. A weight's loss on one rank is (weight - sample)^2 / 2. */
#include <cuda_fp16.h>

extern "C" __global__ void backward(__half *gradients, const float *weights, const float *samples,
                                    unsigned count)
{
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;

    if (i < count) {
        gradients[i] = __float2half(weights[i] - samples[i]);
    }
}

extern "C" __global__ void update(float *weights, const __half *gradients, float rate,
                                  unsigned count)
{
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;

    if (i < count) {
        weights[i] -= rate * __half2float(gradients[i]);
    }
}
