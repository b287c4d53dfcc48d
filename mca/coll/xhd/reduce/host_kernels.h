/* SPDX-License-Identifier: BSD-3-Clause */
/* Host kernels, one set for each instruction set. All sets give the same bits. */
#ifndef XHD_REDUCE_HOST_KERNELS_H
#define XHD_REDUCE_HOST_KERNELS_H

#include <float.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "mca/coll/xhd/reduce/table.h"

/*
 * Writes left op right to `target` and, unless it is NULL, to `echo`. With `streaming`, the stores
 * to target may bypass the cache, and xhd_end_streaming() must follow. Nothing needs alignment. An
 * output may be one of the inputs, but may not overlap one in any other way.
 */
typedef void xhd_host_kernel_t(const char *left, const char *right, char *target, char *echo,
                               size_t bytes, bool streaming);

typedef struct {
    const char *name; /* of the instruction set */
    xhd_host_kernel_t *kernels[XHD_OP_COUNT][XHD_TYPE_COUNT];
    void (*copy)(char *to, const char *from, size_t bytes, bool streaming);

    /* The same, from memory that no other core will read before this one has written it. */
    void (*take)(char *to, const char *from, size_t bytes, bool streaming);
} xhd_host_kernels_t;

/* The vector rows of the table. The first two exist on x86-64 only. */
extern const xhd_host_kernels_t xhd_avx512_kernels, xhd_avx2_kernels, xhd_baseline_kernels;

/* The scalar rows. */
extern const xhd_host_kernels_t xhd_scalar_kernels;

/* Streaming stores are weakly ordered; this puts them before whatever is published next. */
static inline void xhd_end_streaming(void)
{
#if defined(__x86_64__)
    __builtin_ia32_sfence();
#endif
}

/* x86's long double fills 10 of its 16 bytes. */
static inline void xhd_clear_padding(char *value, size_t long_doubles)
{
    for (size_t i = 0; LDBL_MANT_DIG == 64 && i < long_doubles; i++) {
        memset(value + i * sizeof(long double) + 10, 0, sizeof(long double) - 10);
    }
}

#define XHD_CLEAR_PADDING(value)                                                          \
    xhd_clear_padding((char *)&(value), _Generic(value, xhd_flong : 1, xhd_flong_i32 : 1, \
                                                 xhd_clong : 2, default : 0))

/* Defines a kernel that takes one element at a time. A long double's padding is cleared, so that
 * results also compare equal as bytes. */
#define XHD_DEFINE_ELEMENTWISE(name, type, rule)                                           \
    static inline void name(const char *left, const char *right, char *target, char *echo, \
                            size_t bytes, __attribute__((unused)) bool streaming)          \
    {                                                                                      \
        for (size_t at = 0; at < bytes; at += sizeof(type)) {                              \
            type a, b;                                                                     \
            memcpy(&a, left + at, sizeof a);                                               \
            memcpy(&b, right + at, sizeof b);                                              \
            rule(a, b);                                                                    \
            XHD_CLEAR_PADDING(a);                                                          \
            memcpy(target + at, &a, sizeof a);                                             \
            if (echo != NULL) {                                                            \
                memcpy(echo + at, &a, sizeof a);                                           \
            }                                                                              \
        }                                                                                  \
    }

#define XHD_HOST_KERNEL_ROW(op, type, rule) [XHD_OP_##op][XHD_TYPE_##type] = op##_##type,

#endif
