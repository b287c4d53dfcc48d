/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Reduce. */
#include "mca/coll/xhd/coll_xhd_entry.h"

XHD_INLINE xhd_arguments_t describe(const void *send, void *receive, size_t count,
                                    ompi_datatype_t *type, ompi_op_t *op, int root,
                                    ompi_communicator_t *comm)
{
    xhd_arguments_t arguments = {
        .row = XHD_ROW_REDUCE,
        .flow = XHD_TO_OWNERS,
        .receive = {receive, ompi_comm_rank(comm) == root ? count : 0, type},
        .op = op,
        .root = root};

    xhd_set_input(&arguments, send, count);
    return arguments;
}

MCA_COLL_XHD_DEFINE_BESIDE_STOCK(reduce, REDUCE, describe)
