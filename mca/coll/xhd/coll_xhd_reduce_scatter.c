/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Reduce_scatter, MPI_Reduce_scatter_block and their nonblocking forms. */
#include "mca/coll/xhd/coll_xhd.h"

static xhd_arguments_t describe(const void *send, void *receive, size_t total, int count,
                                ompi_datatype_t *type, ompi_op_t *op)
{
    return (xhd_arguments_t){.flow = XHD_TO_OWNERS,
                             .send = {send == MPI_IN_PLACE ? receive : (void *)send, total, type},
                             .receive = {receive, count, type},
                             .op = op,
                             .bytes = total * type->super.size,
                             .root = XHD_BLOCKS};
}

static xhd_arguments_t describe_counts(const void *send, void *receive, const int *counts,
                                       ompi_datatype_t *type, ompi_op_t *op,
                                       ompi_communicator_t *comm)
{
    size_t total = 0;
    bool even = true;

    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        total += counts[rank];
        even &= counts[rank] == counts[0];
    }
    xhd_arguments_t arguments =
        describe(send, receive, total, counts[ompi_comm_rank(comm)], type, op);

    arguments.counts = even ? NULL : counts;
    return arguments;
}

int mca_coll_xhd_reduce_scatter(const void *send, void *receive, const int *counts,
                                ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm,
                                mca_coll_base_module_t *module)
{
    xhd_arguments_t arguments = describe_counts(send, receive, counts, type, op, comm);

    return mca_coll_xhd_run(module, MCA_COLL_XHD_reduce_scatter, &arguments);
}

int mca_coll_xhd_ireduce_scatter(const void *send, void *receive, const int *counts,
                                 ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm,
                                 ompi_request_t **request, mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments = describe_counts(send, receive, counts, type, op, comm);

    return mca_coll_xhd_start(module, MCA_COLL_XHD_ireduce_scatter, &arguments, request);
}

int mca_coll_xhd_reduce_scatter_block(const void *send, void *receive, int count,
                                      ompi_datatype_t *type, ompi_op_t *op,
                                      ompi_communicator_t *comm, mca_coll_base_module_t *module)
{
    xhd_arguments_t arguments =
        describe(send, receive, (size_t)count * ompi_comm_size(comm), count, type, op);

    return mca_coll_xhd_run(module, MCA_COLL_XHD_reduce_scatter_block, &arguments);
}

int mca_coll_xhd_ireduce_scatter_block(const void *send, void *receive, int count,
                                       ompi_datatype_t *type, ompi_op_t *op,
                                       ompi_communicator_t *comm, ompi_request_t **request,
                                       mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments =
        describe(send, receive, (size_t)count * ompi_comm_size(comm), count, type, op);

    return mca_coll_xhd_start(module, MCA_COLL_XHD_ireduce_scatter_block, &arguments, request);
}
