/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/reduce/user_op.h"

#include <stdlib.h>
#include <string.h>

#include "mca/coll/xhd/algorithm/span.h"
#include "mca/coll/xhd/algorithm/tree.h"
#include "mca/coll/xhd/datatype/layout.h"

/* Both arguments and the packed blocks stay in the first two levels of cache. */
#define BLOCK_BYTES 16384

/* What malloc would have given the function's arguments, at least. */
#define ALIGNMENT 64

/* A function may copy whole structures, so an image reaches to the datatype's declared bounds. One
 * that is further than this from the data bounds no structure, as with absolute addresses. */
#define LONGEST_PADDING ((ptrdiff_t)1 << 20)

static ptrdiff_t padding(ptrdiff_t bytes)
{
    return bytes > 0 && bytes <= LONGEST_PADDING ? bytes : 0;
}

/* Open MPI's own algorithms give a non-commutative function whole vectors, and programs rely on it
 * to treat several elements as one record. */
static size_t elements_per_call(const xhd_reducer_t *reducer, size_t count)
{
    const opal_datatype_t *type = &reducer->type->super;
    const size_t spacing = xhd_max(labs(type->ub - type->lb), type->size);

    if (type->ub == type->lb) {
        return 1;
    }
    return ompi_op_is_commute(reducer->op) && count * spacing > BLOCK_BYTES
               ? xhd_min(count, xhd_max(BLOCK_BYTES / spacing, 1))
               : count;
}

/* Data that is spread this far, as over stack and heap, leaves nearly all of its image unused. */
#define SPARSE_IMAGE ((size_t)1 << 38)
#define CELL_BYTES ((size_t)1 << 28)

/* Cuts the addresses into cells, and sets a bit for each that holds data, counting round at 64. */
static void mark_cells(void *cells, const xhd_rows_t *rows)
{
    for (size_t row = 0; row < rows->count; row++) {
        const uintptr_t start = (uintptr_t)xhd_displace(rows->start, (ptrdiff_t)row * rows->pitch);

        for (size_t i = 0; i <= (start % CELL_BYTES + rows->bytes - 1) / CELL_BYTES; i++) {
            *(uint64_t *)cells |= (uint64_t)1 << (start / CELL_BYTES + i) % 64;
        }
    }
}

/* How far the second image lies after the first. The address space may have room for only one
 * sparse image, so the second has its data in the gaps of the first. */
static size_t distance_of_images(const xhd_reducer_t *reducer, size_t image)
{
    uint64_t cells = 0;

    if (image < SPARSE_IMAGE) {
        return image;
    }
    xhd_visit(reducer->type, NULL, (xhd_span_t){0, reducer->block}, NULL, mark_cells, &cells);
    for (int shift = 1; shift < 64; shift++) {
        if ((cells & (cells << shift | cells >> (64 - shift))) == 0) {
            return shift * CELL_BYTES;
        }
    }
    return image;
}

int xhd_user_op_prepare(xhd_reducer_t *reducer, size_t count, int sources)
{
    const opal_datatype_t *type = &reducer->type->super;
    const size_t elements = xhd_max(elements_per_call(reducer, count), 1);
    const ptrdiff_t last = (ptrdiff_t)(elements - 1) * (type->ub - type->lb);
    const ptrdiff_t low =
        (type->true_lb - padding(type->true_lb - type->lb) + (last < 0 ? last : 0)) & -ALIGNMENT;
    const ptrdiff_t high =
        type->true_ub + padding(type->ub - type->true_ub) + (last > 0 ? last : 0);
    const size_t image = xhd_round_up(high - low, ALIGNMENT);
    const size_t levels = sources > 2 ? __builtin_ctz(xhd_tree_left(sources)) + 2 : 0;

    reducer->block = elements * type->size;

    const size_t distance = distance_of_images(reducer, image);

    reducer->scratch = xhd_scratch_borrow(distance + image + levels * reducer->block, NULL);
    if (reducer->scratch == NULL) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    reducer->images[0] = xhd_displace(reducer->scratch->base, -low);
    reducer->images[1] = xhd_displace(reducer->images[0], (ptrdiff_t)distance);
    reducer->partials = reducer->scratch->base + distance + image;
    return OMPI_SUCCESS;
}

/* Whether a packed vector is also laid out as the function expects. */
static bool needs_no_image(const opal_datatype_t *type, const char *argument)
{
    return (type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) != 0 &&
           type->ub - type->lb == (ptrdiff_t)type->size && (uintptr_t)argument % type->align == 0;
}

void xhd_user_op_apply(const xhd_reducer_t *reducer, char *left, char *right, char *target,
                       char *echo, size_t bytes)
{
    ompi_datatype_t *type = reducer->type;
    const size_t count = bytes / type->super.size;
    const xhd_span_t all = {0, bytes};
    char *in = xhd_displace(left, -type->super.true_lb);
    char *inout = xhd_displace(target, -type->super.true_lb);

    if (!needs_no_image(&type->super, in)) {
        in = reducer->images[0];
        xhd_convert(XHD_UNPACK, type, in, all, left, NULL);
    }
    if (target != left && needs_no_image(&type->super, inout)) {
        memmove(target, right, bytes);
        ompi_op_reduce(reducer->op, in, inout, count, type);
    } else {
        xhd_convert(XHD_UNPACK, type, reducer->images[1], all, right, NULL);
        ompi_op_reduce(reducer->op, in, reducer->images[1], count, type);
        xhd_convert(XHD_PACK, type, reducer->images[1], all, target, NULL);
    }
    if (echo != NULL) {
        memcpy(echo, target, bytes);
    }
}
