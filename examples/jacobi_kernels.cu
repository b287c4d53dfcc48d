/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernels of jacobi.c. The first has a thread for each column, and the second has one. */
#include "jacobi.h"

extern "C" __global__ void relax(double *next, double *changes, const double *strip)
{
    const unsigned column = blockIdx.x * blockDim.x + threadIdx.x;

    changes[column] = relax_column(next, strip, column);
}

extern "C" __global__ void add_up(double *residual, const double *changes)
{
    *residual = sum_of_columns(changes);
}
