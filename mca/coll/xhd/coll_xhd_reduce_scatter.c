/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Reduce_scatter and MPI_Reduce_scatter_block. */
#include "mca/coll/xhd/coll_xhd_entry.h"

XHD_INLINE xhd_arguments_t describe(const void *send, void *receive, size_t total, size_t count,
                                    ompi_datatype_t *type, ompi_op_t *op)
{
    xhd_arguments_t arguments = {.row = XHD_ROW_REDUCE_SCATTER,
                                 .flow = XHD_TO_OWNERS,
                                 .receive = {receive, count, type},
                                 .op = op,
                                 .root = XHD_BLOCKS};

    xhd_set_input(&arguments, send, total);
    return arguments;
}

XHD_INLINE xhd_arguments_t describe_counts(const void *send, void *receive, xhd_counts_t counts,
                                           ompi_datatype_t *type, ompi_op_t *op,
                                           ompi_communicator_t *comm)
{
    const int ranks = ompi_comm_size(comm);
    size_t total = 0;

    for (int rank = 0; rank < ranks; rank++) {
        total += XHD_COUNT_AT(counts, rank);
    }
    xhd_arguments_t arguments =
        describe(send, receive, total, XHD_COUNT_AT(counts, ompi_comm_rank(comm)), type, op);

    mca_coll_xhd_set_offsets(&arguments, counts, type, ranks);
    return arguments;
}

XHD_INLINE xhd_arguments_t describe_block(const void *send, void *receive, size_t count,
                                          ompi_datatype_t *type, ompi_op_t *op,
                                          ompi_communicator_t *comm)
{
    return describe(send, receive, count * ompi_comm_size(comm), count, type, op);
}

MCA_COLL_XHD_DEFINE(reduce_scatter, REDUCE_SCATTER, describe_counts)
MCA_COLL_XHD_DEFINE(reduce_scatter_block, REDUCTION, describe_block)
