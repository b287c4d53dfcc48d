/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/reduce/isa.h"

const xhd_host_kernels_t *xhd_isa_kernels(xhd_isa_t isa)
{
#if defined(__x86_64__)
    if ((isa == XHD_ISA_BEST || isa == XHD_ISA_AVX512) && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        return &xhd_avx512_kernels;
    }
    if ((isa == XHD_ISA_BEST || isa == XHD_ISA_AVX2) && __builtin_cpu_supports("avx2")) {
        return &xhd_avx2_kernels;
    }
#endif
    return isa == XHD_ISA_BEST || isa == XHD_ISA_BASELINE ? &xhd_baseline_kernels : NULL;
}
