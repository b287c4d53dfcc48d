/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What stands behind a CUfunction: module.c makes it, and launch.c runs it.
 */
#ifndef FAKE_CUDA_FUNCTION_H
#define FAKE_CUDA_FUNCTION_H

#include <cuda.h>

#include "kernel_shim.h"
#include "mca/coll/xhd/reduce/device_args.h"

typedef struct {
    CUcontext context;
    void (*code)(xhd_kernel_args_t);
    const fake_signature_t *signature; /* NULL for the product's kernels */
    bool copies, packs;                /* these two take other arguments than those that reduce */
} function_t;

#endif
