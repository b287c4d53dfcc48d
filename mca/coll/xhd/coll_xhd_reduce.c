/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Reduce and MPI_Ireduce. */
#include "mca/coll/xhd/coll_xhd_stock.h"

static xhd_arguments_t describe(const void *send, void *receive, size_t count,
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

int mca_coll_xhd_reduce(const void *send, void *receive, xhd_count_t count, ompi_datatype_t *type,
                        ompi_op_t *op, int root, ompi_communicator_t *comm,
                        mca_coll_base_module_t *module)
{
    xhd_arguments_t arguments = describe(send, receive, count, type, op, root, comm);

    return mca_coll_xhd_run(module, MCA_COLL_XHD_reduce, &arguments);
}

int mca_coll_xhd_ireduce(const void *send, void *receive, xhd_count_t count, ompi_datatype_t *type,
                         ompi_op_t *op, int root, ompi_communicator_t *comm,
                         ompi_request_t **request, mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments = describe(send, receive, count, type, op, root, comm);

    if (MCA_COLL_XHD_IS_FOR_STOCK(module, ireduce, count, type, comm)) {
        return mca_coll_xhd_stock_ireduce(send, receive, count, type, op, root, comm, request,
                                          module);
    }
    return mca_coll_xhd_start(module, MCA_COLL_XHD_ireduce, &arguments, request);
}
