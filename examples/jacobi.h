/* SPDX-License-Identifier: BSD-3-Clause */
/* The arithmetic of jacobi.c, which the CPU and the GPU share so that they round alike. */
#ifndef JACOBI_H
#define JACOBI_H

#include <math.h>

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

/* A rank's strip has ROWS rows of its own, between two halo rows. */
enum {
    WIDTH = 2048,
    ROWS = 16
};

/* Replaces each point by the mean of its neighbours, and returns the sum of the changes. The first
 * and the last column are joined, so that the grid is a cylinder. */
static inline ANYWHERE double relax_column(double *next, const double *strip, unsigned column)
{
    const unsigned left = (column + WIDTH - 1) % WIDTH, right = (column + 1) % WIDTH;
    double change = 0;

    for (unsigned row = WIDTH; row <= ROWS * WIDTH; row += WIDTH) {
        const unsigned at = row + column;

        next[at] =
            (strip[at - WIDTH] + strip[at + WIDTH] + strip[row + left] + strip[row + right]) / 4;
        change += fabs(next[at] - strip[at]);
    }
    return change;
}

static inline ANYWHERE double sum_of_columns(const double *changes)
{
    double sum = 0;

    for (unsigned column = 0; column < WIDTH; column++) {
        sum += changes[column];
    }
    return sum;
}

#endif
