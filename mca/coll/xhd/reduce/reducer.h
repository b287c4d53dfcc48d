/* SPDX-License-Identifier: BSD-3-Clause */
/* An MPI op on a datatype, as kernels of ours or as calls of the program's function. */
#ifndef XHD_REDUCE_REDUCER_H
#define XHD_REDUCE_REDUCER_H

#include "ompi_config.h"

#include "ompi/op/op.h"

#include "mca/coll/xhd/reduce/host_kernels.h"
#include "mca/coll/xhd/reduce/reduction.h"
#include "mca/common/xhd/gpu.h"
#include "mca/common/xhd/scratch.h"

typedef struct {
    ompi_op_t *op;
    ompi_datatype_t *type;
    const xhd_host_kernels_t *host;
    xhd_host_kernel_t *host_kernel;    /* NULL for a user op */
    const xhd_kernel_t *device_kernel; /* NULL if only the host can reduce this */
    uint64_t signature;                /* equal on two ranks that reduce alike; 0 without an op */

    xhd_queue_t *queue; /* NULL on the host */
    bool streaming;     /* the result is too long to stay in the cache */

    /* For a user op, from xhd_user_op_prepare(). */
    xhd_scratch_t *scratch;
    size_t block;    /* bytes per call of the function */
    char *partials;  /* a block for each level of the tree */
    char *images[2]; /* its two arguments, laid out as the datatype says */
} xhd_reducer_t;

void xhd_reducer_init(xhd_reducer_t *reducer, const xhd_host_kernels_t *host, ompi_op_t *op,
                      ompi_datatype_t *type);

/* Leaves all sources as they are. A user op must have been prepared. */
void xhd_reduce_on_host(const xhd_reducer_t *reducer, const xhd_reduction_t *job, bool streaming);

#endif
