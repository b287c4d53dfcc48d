/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Vector kernels. This file is compiled once for each instruction set: the compiler's flags decide
 * the width of a vector and the name of the table.
 */
#include "mca/coll/xhd/reduce/host_kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "mca/common/xhd/inline.h"

#if defined(XHD_FOR_AVX512)
#define KERNELS xhd_avx512_kernels
#define NAME "avx512"
#define WIDTH 64
#define STREAM(to, value) _mm512_stream_si512((void *)(to), (__m512i)(value))
#elif defined(XHD_FOR_AVX2)
#define KERNELS xhd_avx2_kernels
#define NAME "avx2"
#define WIDTH 32
#define STREAM(to, value) _mm256_stream_si256((void *)(to), (__m256i)(value))
#elif defined(__x86_64__)
#define KERNELS xhd_baseline_kernels
#define NAME "baseline"
#define WIDTH 16
#define STREAM(to, value) _mm_stream_si128((void *)(to), (__m128i)(value))
#else
#define KERNELS xhd_baseline_kernels
#define NAME "baseline"
#define WIDTH 16
#define STREAM(to, value) store(to, value)
#endif

#define LINE 64
#define AHEAD 1024

typedef long long vector_t __attribute__((vector_size(WIDTH)));
typedef vector_t combine_t(vector_t left, vector_t right);

XHD_INLINE vector_t load(const char *from)
{
    vector_t value;

    memcpy(&value, from, sizeof value);
    return value;
}

XHD_INLINE void store(char *to, vector_t value)
{
    memcpy(to, &value, sizeof value);
}

/* What a pass reads and writes. It asks for `claimed`, if set, as for memory that it will write. */
typedef struct {
    const char *left, *right;
    char *target, *echo;
    const char *claimed;
} pass_t;

XHD_INLINE void step(combine_t *combine, pass_t pass, size_t at, bool streaming)
{
    const vector_t result = combine(load(pass.left + at), load(pass.right + at));

    if (streaming) {
        STREAM(pass.target + at, result);
    } else {
        store(pass.target + at, result);
    }
    if (pass.echo != NULL) {
        store(pass.echo + at, result);
    }
}

/* Hardware prefetchers stop at each page and only read. A line of another core's that is read first
 * and written later makes two trips, and one that is claimed makes one. */
XHD_INLINE void ask_for(pass_t pass, size_t at, bool streaming)
{
    if (pass.claimed != NULL) {
        __builtin_prefetch(pass.claimed + at, 1);
    }
    if (!streaming) {
        __builtin_prefetch(pass.target + at, 1);
    }
    __builtin_prefetch(pass.left + at);
    if (pass.right != pass.left) {
        __builtin_prefetch(pass.right + at);
    }
}

/* Nothing past the end is asked for, since another core may be working there. */
XHD_INLINE void sweep(combine_t *combine, pass_t pass, size_t at, size_t end, bool streaming)
{
    if (end - at > AHEAD) {
        for (size_t line = at; pass.claimed != NULL && line < at + AHEAD; line += LINE) {
            __builtin_prefetch(pass.claimed + line, 1);
        }
        for (; at + AHEAD < end; at += LINE) {
            ask_for(pass, at + AHEAD, streaming);
            for (size_t part = 0; part < LINE; part += WIDTH) {
                step(combine, pass, at + part, streaming);
            }
        }
    }
    for (; at < end; at += WIDTH) {
        step(combine, pass, at, streaming);
    }
}

/* Whole vectors in the middle, single elements at both ends. */
XHD_INLINE void run(combine_t *combine, xhd_host_kernel_t *elementwise, size_t element, pass_t pass,
                    size_t bytes, bool streaming)
{
    size_t head = 0;

    streaming = streaming && bytes >= WIDTH && (uintptr_t)pass.target % element == 0;
    if (streaming) {
        head = -(uintptr_t)pass.target % WIDTH;
        elementwise(pass.left, pass.right, pass.target, pass.echo, head, false);
    }
    const size_t end = bytes - (bytes - head) % WIDTH;

    if (streaming) {
        sweep(combine, pass, head, end, true);
    } else {
        sweep(combine, pass, head, end, false);
    }
    elementwise(pass.left + end, pass.right + end, pass.target + end,
                pass.echo != NULL ? pass.echo + end : NULL, bytes - end, false);
}

/* Unrolled first, a loop with a comparison in it would reach the vectoriser as branches. */
#define KEEP_AS_LOOP _Pragma("GCC unroll 1")

/* Two 16-bit floats to a word, so that none has to change lanes on its way to a float and back. */
XHD_INLINE vector_t sum_in_words(uint32_t (*sum)(uint32_t, uint32_t), vector_t left, vector_t right)
{
    union {
        vector_t whole;
        uint32_t word[WIDTH / sizeof(uint32_t)];
    } a = {left}, b = {right};

    KEEP_AS_LOOP for (size_t i = 0; i < WIDTH / sizeof(uint32_t); i++)
    {
        a.word[i] = sum(a.word[i] & 0xffff, b.word[i] & 0xffff) |
                    sum(a.word[i] >> 16, b.word[i] >> 16) << 16;
    }
    return a.whole;
}

/* No compiler turns the rule's conversions into the instructions that x86 has for them. */
XHD_INLINE vector_t sum_of_f16(vector_t left, vector_t right)
{
#if defined(XHD_FOR_AVX512)
#define PART(vector, i) _mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)(vector), i))
#define SUM(i) _mm512_cvtps_ph(PART(left, i) + PART(right, i), _MM_FROUND_TO_NEAREST_INT)
    return (vector_t)_mm512_inserti64x4(_mm512_castsi256_si512(SUM(0)), SUM(1), 1);
#elif defined(XHD_FOR_AVX2)
#define PART(vector, i) _mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)(vector), i))
#define SUM(i) _mm256_cvtps_ph(PART(left, i) + PART(right, i), _MM_FROUND_TO_NEAREST_INT)
    return (vector_t)_mm256_set_m128i(SUM(1), SUM(0));
#else
    return sum_in_words(xhd_f16_sum, left, right);
#endif
}

/* The rows whose rule would be slow if it were applied element by element. */
XHD_INLINE bool combine_specially(xhd_op_id_t op, xhd_type_id_t type, vector_t *left,
                                  vector_t right)
{
    if (op != XHD_OP_sum || (type != XHD_TYPE_f16 && type != XHD_TYPE_bf16)) {
        return false;
    }
    *left =
        type == XHD_TYPE_f16 ? sum_of_f16(*left, right) : sum_in_words(xhd_bf16_sum, *left, right);
    return true;
}

#define DEFINE_KERNEL(op, type, rule)                                                      \
    XHD_DEFINE_ELEMENTWISE(op##_##type##_elementwise, xhd_##type, rule)                    \
    XHD_INLINE vector_t op##_##type##_combine(vector_t left, vector_t right)               \
    {                                                                                      \
        if (combine_specially(XHD_OP_##op, XHD_TYPE_##type, &left, right)) {               \
            return left;                                                                   \
        }                                                                                  \
        union {                                                                            \
            vector_t whole;                                                                \
            xhd_##type part[WIDTH / sizeof(xhd_##type)];                                   \
        } a = {left}, b = {right};                                                         \
        KEEP_AS_LOOP for (size_t i = 0; i < WIDTH / sizeof(xhd_##type); i++)               \
        {                                                                                  \
            rule(a.part[i], b.part[i]);                                                    \
        }                                                                                  \
        return a.whole;                                                                    \
    }                                                                                      \
    static void op##_##type(const char *left, const char *right, char *target, char *echo, \
                            size_t bytes, bool streaming)                                  \
    {                                                                                      \
        run(op##_##type##_combine, op##_##type##_elementwise, sizeof(xhd_##type),          \
            (pass_t){left, right, target, echo, echo}, bytes, streaming);                  \
    }

XHD_VECTOR_ROWS(DEFINE_KERNEL)

XHD_INLINE vector_t first_of(vector_t left, __attribute__((unused)) vector_t right)
{
    return left;
}

XHD_INLINE void copy_bytes(const char *from, __attribute__((unused)) const char *unused, char *to,
                           __attribute__((unused)) char *echo, size_t bytes,
                           __attribute__((unused)) bool streaming)
{
    memcpy(to, from, bytes);
}

/* For a chunk that another core wrote or will read, this beats the C library's string moves. */
static void copy(char *to, const char *from, size_t bytes, bool streaming)
{
    run(first_of, copy_bytes, 1, (pass_t){from, from, to, NULL, NULL}, bytes, streaming);
}

__attribute__((nonnull)) static void take(char *to, const char *from, size_t bytes, bool streaming)
{
    run(first_of, copy_bytes, 1, (pass_t){from, from, to, NULL, from}, bytes, streaming);
}

const xhd_host_kernels_t KERNELS = {
    .name = NAME, .kernels = {XHD_VECTOR_ROWS(XHD_HOST_KERNEL_ROW)}, .copy = copy, .take = take};
