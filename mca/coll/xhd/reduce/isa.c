/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/reduce/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* Older compilers do not know it by name. */
static bool has_f16c(void)
{
    unsigned eax, ebx, ecx, edx;

    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}
#endif

const xhd_host_kernels_t *xhd_isa_kernels(xhd_isa_t isa)
{
#if defined(__x86_64__)
    if ((isa == XHD_ISA_BEST || isa == XHD_ISA_AVX512) && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        return &xhd_avx512_kernels;
    }
    if ((isa == XHD_ISA_BEST || isa == XHD_ISA_AVX2) && __builtin_cpu_supports("avx2") &&
        has_f16c()) {
        return &xhd_avx2_kernels;
    }
#endif
    return isa == XHD_ISA_BEST || isa == XHD_ISA_BASELINE ? &xhd_baseline_kernels : NULL;
}
