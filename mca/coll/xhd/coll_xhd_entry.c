/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/coll_xhd_entry.h"

xhd_view_t *mca_coll_xhd_allocate_lists(xhd_arguments_t *arguments, int lists,
                                        ompi_communicator_t *comm)
{
    xhd_view_t *blocks = malloc((size_t)lists * ompi_comm_size(comm) * sizeof *blocks);

    if (blocks == NULL) {
        arguments->error = xhd_error(MPI_ERR_NO_MEM, "a list of blocks is out of memory");
    }
    arguments->block_count = blocks != NULL ? ompi_comm_size(comm) : 0;
    return blocks;
}

/* A block without bytes may come with any type, even MPI_DATATYPE_NULL. */
void mca_coll_xhd_fill_list(xhd_arguments_t *arguments, xhd_view_t *blocks, const void *buffer,
                            xhd_counts_t counts, xhd_displacements_t displacements,
                            ompi_datatype_t *type, ompi_datatype_t *const *types)
{
    const ptrdiff_t unit = types != NULL ? 1 : mca_coll_xhd_extent(type);
    size_t total = 0, longest = arguments->block;

    for (int rank = 0; rank < arguments->block_count; rank++) {
        const xhd_operand_t block =
            xhd_operand_of(xhd_displace(buffer, XHD_DISPLACEMENT_AT(displacements, rank) * unit),
                           XHD_COUNT_AT(counts, rank), types != NULL ? types[rank] : type);

        blocks[rank] = (xhd_view_t){.operand = block};
        total += xhd_operand_bytes(&block);
        longest = xhd_max(longest, xhd_operand_bytes(&block));
    }
    arguments->bytes = xhd_max(arguments->bytes, total);
    arguments->block = longest;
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
