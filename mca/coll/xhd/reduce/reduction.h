/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef XHD_REDUCE_REDUCTION_H
#define XHD_REDUCE_REDUCTION_H

#include <stddef.h>

/* Several packed vectors, reduced in tree order. Outputs are as for xhd_host_kernel_t. */
typedef struct {
    char *const *sources;
    int count;    /* at least 2 */
    int precious; /* of more than two sources, the only one that must survive */
    char *target, *echo;
    size_t bytes;
} xhd_reduction_t;

#endif
