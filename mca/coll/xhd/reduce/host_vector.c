/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Vector kernels. This file is compiled once for each instruction set: the compiler's flags decide
 * the width of a vector and the name of the table.
 */
#include "mca/coll/xhd/reduce/host_kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#if defined(XHD_FOR_AVX512)
#define KERNELS xhd_avx512_kernels
#define WIDTH 64
#define STREAM(to, value) _mm512_stream_si512((void *)(to), (__m512i)(value))
#elif defined(XHD_FOR_AVX2)
#define KERNELS xhd_avx2_kernels
#define WIDTH 32
#define STREAM(to, value) _mm256_stream_si256((void *)(to), (__m256i)(value))
#elif defined(__x86_64__)
#define KERNELS xhd_baseline_kernels
#define WIDTH 16
#define STREAM(to, value) _mm_stream_si128((void *)(to), (__m128i)(value))
#else
#define KERNELS xhd_baseline_kernels
#define WIDTH 16
#define STREAM(to, value) store(to, value)
#endif

#define INLINE static inline __attribute__((always_inline))

typedef long long vector_t __attribute__((vector_size(WIDTH)));
typedef vector_t combine_t(vector_t left, vector_t right);

INLINE vector_t load(const char *from)
{
    vector_t value;

    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(char *to, vector_t value)
{
    memcpy(to, &value, sizeof value);
}

INLINE void sweep(combine_t *combine, const char *left, const char *right, char *target, char *echo,
                  size_t at, size_t end, bool streaming)
{
#pragma GCC unroll 2
    for (; at < end; at += WIDTH) {
        const vector_t result = combine(load(left + at), load(right + at));

        if (streaming) {
            STREAM(target + at, result);
        } else {
            store(target + at, result);
        }
        if (echo != NULL) {
            store(echo + at, result);
        }
    }
}

/* Whole vectors in the middle, single elements at both ends. */
INLINE void run(combine_t *combine, xhd_host_kernel_t *elementwise, size_t element,
                const char *left, const char *right, char *target, char *echo, size_t bytes,
                bool streaming)
{
    size_t head = 0;

    streaming = streaming && bytes >= WIDTH && (uintptr_t)target % element == 0;
    if (streaming) {
        head = -(uintptr_t)target % WIDTH;
        elementwise(left, right, target, echo, head, false);
    }
    const size_t end = bytes - (bytes - head) % WIDTH;

    if (streaming) {
        sweep(combine, left, right, target, echo, head, end, true);
    } else if (echo != NULL) {
        sweep(combine, left, right, target, echo, head, end, false);
    } else {
        sweep(combine, left, right, target, NULL, head, end, false);
    }
    elementwise(left + end, right + end, target + end, echo != NULL ? echo + end : NULL,
                bytes - end, false);
}

/* Unrolled first, a loop with a comparison in it would reach the vectoriser as branches. */
#define KEEP_AS_LOOP _Pragma("GCC unroll 1")

#define DEFINE_KERNEL(op, type, rule)                                                          \
    XHD_DEFINE_ELEMENTWISE(op##_##type##_elementwise, xhd_##type, rule)                        \
    INLINE vector_t op##_##type##_combine(vector_t left, vector_t right)                       \
    {                                                                                          \
        union {                                                                                \
            vector_t whole;                                                                    \
            xhd_##type part[WIDTH / sizeof(xhd_##type)];                                       \
        } a = {left}, b = {right};                                                             \
        KEEP_AS_LOOP for (size_t i = 0; i < WIDTH / sizeof(xhd_##type); i++)                   \
        {                                                                                      \
            rule(a.part[i], b.part[i]);                                                        \
        }                                                                                      \
        return a.whole;                                                                        \
    }                                                                                          \
    static void op##_##type(const char *left, const char *right, char *target, char *echo,     \
                            size_t bytes, bool streaming)                                      \
    {                                                                                          \
        run(op##_##type##_combine, op##_##type##_elementwise, sizeof(xhd_##type), left, right, \
            target, echo, bytes, streaming);                                                   \
    }

XHD_VECTOR_ROWS(DEFINE_KERNEL)

INLINE vector_t first_of(vector_t left, __attribute__((unused)) vector_t right)
{
    return left;
}

INLINE void copy_bytes(const char *from, __attribute__((unused)) const char *unused, char *to,
                       __attribute__((unused)) char *echo, size_t bytes,
                       __attribute__((unused)) bool streaming)
{
    memcpy(to, from, bytes);
}

/* For a chunk that another core wrote or will read, this beats the C library's string moves. */
static void copy(char *to, const char *from, size_t bytes, bool streaming)
{
    run(first_of, copy_bytes, 1, from, from, to, NULL, bytes, streaming);
}

const xhd_host_kernels_t KERNELS = {.kernels = {XHD_VECTOR_ROWS(XHD_HOST_KERNEL_ROW)},
                                    .copy = copy};
