/* SPDX-License-Identifier: BSD-3-Clause */
/* Kernels for the types that no vector unit has. */
#include "mca/coll/xhd/reduce/host_kernels.h"

#define DEFINE_KERNEL(op, type, rule) XHD_DEFINE_ELEMENTWISE(op##_##type, xhd_##type, rule)

XHD_SCALAR_ROWS(DEFINE_KERNEL)

const xhd_host_kernels_t xhd_scalar_kernels = {.kernels = {XHD_SCALAR_ROWS(XHD_HOST_KERNEL_ROW)}};
