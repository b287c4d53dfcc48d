/* SPDX-License-Identifier: BSD-3-Clause */
/* Applies the program's own reduction function, in any language, to packed vectors. */
#ifndef XHD_REDUCE_USER_OP_H
#define XHD_REDUCE_USER_OP_H

#include "mca/coll/xhd/reduce/reducer.h"

/* Borrows reducer->scratch, for reductions of up to `sources` vectors of `count` elements.
 * If the op is not commutative, a reduction of that many is one call of the function. */
int xhd_user_op_prepare(xhd_reducer_t *reducer, size_t count, int sources);

/* Like a host kernel, for at most reducer->block bytes. */
void xhd_user_op_apply(const xhd_reducer_t *reducer, char *left, char *right, char *target,
                       char *echo, size_t bytes);

#endif
