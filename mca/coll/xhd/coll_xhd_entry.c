/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/coll_xhd_entry.h"

/* A block without bytes may come with any type, even MPI_DATATYPE_NULL. */
xhd_view_t *mca_coll_xhd_list_blocks(xhd_arguments_t *arguments, const void *buffer,
                                     xhd_counts_t counts, xhd_displacements_t displacements,
                                     ompi_datatype_t *type, ompi_datatype_t *const *types,
                                     int ranks)
{
    xhd_view_t *blocks = malloc(ranks * sizeof *blocks);
    const ptrdiff_t unit = types != NULL ? 1 : mca_coll_xhd_extent(type);
    size_t total = 0;

    if (blocks == NULL) {
        arguments->error = xhd_error(MPI_ERR_NO_MEM, "a list of blocks is out of memory");
        return NULL;
    }
    for (int rank = 0; rank < ranks; rank++) {
        blocks[rank] =
            (xhd_view_t){.operand = xhd_operand_of(
                             xhd_displace(buffer, XHD_DISPLACEMENT_AT(displacements, rank) * unit),
                             XHD_COUNT_AT(counts, rank), types != NULL ? types[rank] : type)};
        total += xhd_operand_bytes(&blocks[rank].operand);
    }
    arguments->bytes = xhd_max(arguments->bytes, total);
    arguments->block_count = ranks;
    return blocks;
}

void mca_coll_xhd_set_offsets(xhd_arguments_t *arguments, xhd_counts_t counts,
                              const ompi_datatype_t *type, int ranks)
{
    bool even = true;

    for (int rank = 1; rank < ranks; rank++) {
        even &= XHD_COUNT_AT(counts, rank) == XHD_COUNT_AT(counts, 0);
    }
    if (even || type->super.size == 0) {
        return;
    }
    size_t *offsets = arguments->offsets = malloc((ranks + 1) * sizeof *offsets);

    if (offsets == NULL) {
        arguments->error = xhd_error(MPI_ERR_NO_MEM, "a list of blocks is out of memory");
        return;
    }
    offsets[0] = 0;
    for (int rank = 0; rank < ranks; rank++) {
        offsets[rank + 1] = offsets[rank] + XHD_COUNT_AT(counts, rank) * type->super.size;
    }
}
