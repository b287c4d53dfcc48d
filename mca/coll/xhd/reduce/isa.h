/* SPDX-License-Identifier: BSD-3-Clause */
/* Which host kernels this CPU can run, and its floating-point modes. */
#ifndef XHD_REDUCE_ISA_H
#define XHD_REDUCE_ISA_H

#include "mca/coll/xhd/reduce/host_kernels.h"

typedef enum {
    XHD_ISA_BEST,
    XHD_ISA_AVX512,
    XHD_ISA_AVX2,
    XHD_ISA_BASELINE
} xhd_isa_t;

/* NULL if this CPU lacks the instruction set. */
const xhd_host_kernels_t *xhd_isa_kernels(xhd_isa_t isa);

/* Programs linked with -ffast-math flush denormals, and any may change the rounding; a GPU and the
 * other ranks do neither. XHD_ODD_FLOAT_MODES are the bits that must be clear during a kernel. */
#if defined(__x86_64__)
/* MXCSR, and above it how the x87 control word, for long double, differs from its default. */
#define XHD_ODD_FLOAT_MODES 0x0f000000e040UL
#define XHD_X87_DEFAULT 0x037f

static inline unsigned long xhd_float_modes(void)
{
    uint16_t x87;

    __asm__ volatile("fnstcw %0" : "=m"(x87));
    return __builtin_ia32_stmxcsr() | (unsigned long)(x87 ^ XHD_X87_DEFAULT) << 32;
}

static inline void xhd_set_float_modes(unsigned long modes)
{
    const uint16_t x87 = (modes >> 32) ^ XHD_X87_DEFAULT;

    __asm__ volatile("fldcw %0" : : "m"(x87));
    __builtin_ia32_ldmxcsr((unsigned)modes);
}
#elif defined(__aarch64__)
#define XHD_ODD_FLOAT_MODES 0x1c00000UL

static inline unsigned long xhd_float_modes(void)
{
    unsigned long modes;

    __asm__ volatile("mrs %0, fpcr" : "=r"(modes));
    return modes;
}

static inline void xhd_set_float_modes(unsigned long modes)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(modes));
}
#else
#error "xhd runs on x86-64 and arm64"
#endif

#endif
