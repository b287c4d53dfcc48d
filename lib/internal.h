/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files of libxhd share. */
#ifndef XHD_LIB_INTERNAL_H
#define XHD_LIB_INTERNAL_H

#include "include/xhd.h"
#include "mca/common/xhd/extension.h"

/* Whether MPI_Init has been called, and MPI_Finalize has not finished. */
bool xhd_lib_mpi_runs(void);

/* The plugin's table, or NULL. Valid while MPI runs. */
const xhd_extension_t *xhd_lib_extension(void);

/* Leaves left op right in right. `op` and `type` are indices into xhd_handles_t. */
void xhd_lib_reduce(int op, int type, const void *left, void *right, size_t count);

#endif
