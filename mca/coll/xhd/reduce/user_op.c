/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/reduce/user_op.h"

#include <string.h>

#include "mca/coll/xhd/schedule/span.h"
#include "mca/coll/xhd/schedule/tree.h"
#include "mca/coll/xhd/view/layout.h"

/* Both arguments and the packed blocks stay in the first two levels of cache. */
#define BLOCK_BYTES 16384

/* What malloc would have given the function's arguments, at least. */
#define ALIGNMENT 64

int xhd_user_op_prepare(xhd_reducer_t *reducer, size_t count, int sources)
{
    const opal_datatype_t *type = &reducer->type->super;
    const ptrdiff_t extent = type->ub - type->lb;
    const size_t fitting = extent > 0 ? BLOCK_BYTES / xhd_max(extent, type->size) : 1;
    const size_t elements = xhd_min(count, xhd_max(fitting, 1));

    /* An image spans the declared bounds too: a function may copy whole structures. */
    const ptrdiff_t low = (type->lb < type->true_lb ? type->lb : type->true_lb) & -ALIGNMENT;
    const ptrdiff_t high = type->ub > type->true_ub ? type->ub : type->true_ub;
    const size_t image = xhd_round_up(high - low + (elements - 1) * extent, ALIGNMENT);
    const size_t levels = sources > 2 ? __builtin_ctz(xhd_tree_left(sources)) + 2 : 0;

    reducer->block = elements * type->size;
    reducer->scratch = xhd_scratch_borrow(2 * image + levels * reducer->block, NULL);
    if (reducer->scratch == NULL) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    reducer->images[0] = xhd_displace(reducer->scratch->base, -low);
    reducer->images[1] = xhd_displace(reducer->images[0], (ptrdiff_t)image);
    reducer->partials = reducer->scratch->base + 2 * image;
    return OMPI_SUCCESS;
}

void xhd_user_op_apply(const xhd_reducer_t *reducer, char *left, char *right, char *target,
                       char *echo, size_t bytes)
{
    ompi_datatype_t *type = reducer->type;
    const size_t count = bytes / type->super.size;
    char *in = xhd_displace(left, -type->super.true_lb), *inout = reducer->images[1];

    if (!xhd_is_dense(type, count) || (uintptr_t)in % type->super.align != 0 ||
        type->super.ub - type->super.lb != (ptrdiff_t)type->super.size) {
        in = reducer->images[0];
        xhd_convert(XHD_UNPACK, type, in, (xhd_span_t){0, bytes}, left, NULL);
    }
    xhd_convert(XHD_UNPACK, type, inout, (xhd_span_t){0, bytes}, right, NULL);
    ompi_op_reduce(reducer->op, in, inout, count, type);
    xhd_convert(XHD_PACK, type, inout, (xhd_span_t){0, bytes}, target, NULL);
    if (echo != NULL) {
        memcpy(echo, target, bytes);
    }
}
