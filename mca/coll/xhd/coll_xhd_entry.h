/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the entry files share. Each has a function that describes a call as xhd_arguments_t, from
 * the parameters that coll_xhd_signatures.h lists and the communicator. These macros make the entry
 * functions of that.
 */
#ifndef MCA_COLL_XHD_ENTRY_H
#define MCA_COLL_XHD_ENTRY_H

#include "mca/coll/xhd/coll_xhd_signatures.h"
#include "mca/coll/xhd/coll_xhd_stock.h"

#define MCA_COLL_XHD_DEFINE_BLOCKING(name, kind, describe)                            \
    int mca_coll_xhd_##name(kind(PARAMETER) ompi_communicator_t *comm,                \
                            mca_coll_base_module_t *module)                           \
    {                                                                                 \
        xhd_arguments_t arguments = describe(kind(ARGUMENT) comm);                    \
        const int status = mca_coll_xhd_run(module, MCA_COLL_XHD_##name, &arguments); \
                                                                                      \
        xhd_arguments_free(&arguments);                                               \
        return status;                                                                \
    }

/* `is_for_stock` may use the parameters. */
#define MCA_COLL_XHD_DEFINE_NONBLOCKING(name, kind, describe, is_for_stock)                       \
    int mca_coll_xhd_i##name(kind(PARAMETER) ompi_communicator_t *comm, ompi_request_t **request, \
                             mca_coll_base_module_t *module)                                      \
    {                                                                                             \
        if (is_for_stock) {                                                                       \
            return mca_coll_xhd_stock_i##name(kind(ARGUMENT) comm, request, module);              \
        }                                                                                         \
        xhd_arguments_t arguments = describe(kind(ARGUMENT) comm);                                \
                                                                                                  \
        return mca_coll_xhd_start(module, MCA_COLL_XHD_i##name, &arguments, request);             \
    }

#define MCA_COLL_XHD_DEFINE_PERSISTENT(name, kind, describe)                                 \
    int mca_coll_xhd_##name##_init(kind(PARAMETER) ompi_communicator_t *comm,                \
                                   __attribute__((unused)) struct ompi_info_t *info,         \
                                   ompi_request_t **request, mca_coll_base_module_t *module) \
    {                                                                                        \
        xhd_arguments_t arguments = describe(kind(ARGUMENT) comm);                           \
                                                                                             \
        return mca_coll_xhd_make_persistent(module, MCA_COLL_XHD_##name##_init, &arguments,  \
                                            request);                                        \
    }

#define MCA_COLL_XHD_DEFINE_ALL(name, kind, describe, is_for_stock)     \
    MCA_COLL_XHD_DEFINE_BLOCKING(name, kind, describe)                  \
    MCA_COLL_XHD_DEFINE_NONBLOCKING(name, kind, describe, is_for_stock) \
    MCA_COLL_XHD_DEFINE_PERSISTENT(name, kind, describe)

#define MCA_COLL_XHD_DEFINE(name, kind, describe) \
    MCA_COLL_XHD_DEFINE_ALL(name, kind, describe, false)

/* For the collectives whose nonblocking form Open MPI itself uses to make a communicator. */
#define MCA_COLL_XHD_DEFINE_BESIDE_STOCK(name, kind, describe) \
    MCA_COLL_XHD_DEFINE_ALL(                                   \
        name, kind, describe,                                  \
        MCA_COLL_XHD_IS_FOR_STOCK(module, i##name, receive_count, receive_type, comm))

static inline ptrdiff_t mca_coll_xhd_extent(const ompi_datatype_t *type)
{
    return type->super.ub - type->super.lb;
}

/* Room for one list of blocks, or for two in a row. Returns NULL after setting the error. */
XHD_INLINE xhd_view_t *mca_coll_xhd_allocate_lists(xhd_arguments_t *arguments, int lists,
                                                   ompi_communicator_t *comm)
{
    xhd_view_t *blocks = malloc((size_t)lists * ompi_comm_size(comm) * sizeof *blocks);

    if (blocks == NULL) {
        arguments->error = xhd_error(MPI_ERR_NO_MEM, "a list of blocks is out of memory");
    }
    arguments->block_count = blocks != NULL ? ompi_comm_size(comm) : 0;
    return blocks;
}

/* A v form has one type, whose elements its displacements count. A w form has a type for each
 * block, and counts bytes. A block without bytes may come with any type, even MPI_DATATYPE_NULL. */
XHD_INLINE void mca_coll_xhd_fill_list(xhd_arguments_t *arguments, xhd_view_t *blocks,
                                       const void *buffer, xhd_counts_t counts,
                                       xhd_displacements_t displacements,
                                       ompi_datatype_t *const *types, bool is_w)
{
    const ptrdiff_t unit = is_w ? 1 : mca_coll_xhd_extent(*types);
    size_t total = 0, longest = arguments->block;
    int rank = 0;

    do {
        const xhd_operand_t block =
            xhd_operand_of(xhd_displace(buffer, XHD_DISPLACEMENT_AT(displacements, rank) * unit),
                           XHD_COUNT_AT(counts, rank), types[is_w ? rank : 0]);

        blocks[rank] = (xhd_view_t){.operand = block};
        total += xhd_operand_bytes(&block);
        longest = xhd_max(longest, xhd_operand_bytes(&block));
    } while (++rank < arguments->block_count);
    arguments->bytes = xhd_max(arguments->bytes, total);
    arguments->block = longest;
}

/* For a vector whose blocks may differ in length. */
XHD_INLINE void mca_coll_xhd_set_offsets(xhd_arguments_t *arguments, xhd_counts_t counts,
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

#endif
