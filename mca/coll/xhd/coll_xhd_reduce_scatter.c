/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Reduce_scatter, MPI_Reduce_scatter_block and their nonblocking forms. */
#include "mca/coll/xhd/coll_xhd.h"

static xhd_arguments_t describe(const void *send, void *receive, size_t total, size_t count,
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

static xhd_arguments_t describe_counts(const void *send, void *receive, xhd_counts_t counts,
                                       ompi_datatype_t *type, ompi_op_t *op,
                                       ompi_communicator_t *comm)
{
    const int ranks = ompi_comm_size(comm);
    size_t total = 0;
    bool even = true;

    for (int rank = 0; rank < ranks; rank++) {
        total += XHD_COUNT_AT(counts, rank);
        even &= XHD_COUNT_AT(counts, rank) == XHD_COUNT_AT(counts, 0);
    }
    xhd_arguments_t arguments =
        describe(send, receive, total, XHD_COUNT_AT(counts, ompi_comm_rank(comm)), type, op);

    if (!even && (arguments.offsets = calloc(ranks + 1, sizeof *arguments.offsets)) == NULL) {
        arguments.error = xhd_error(MPI_ERR_NO_MEM, "a reduce-scatter is out of memory");
    }
    for (int rank = 0; arguments.offsets != NULL && rank < ranks; rank++) {
        arguments.offsets[rank + 1] =
            arguments.offsets[rank] + XHD_COUNT_AT(counts, rank) * type->super.size;
    }
    return arguments;
}

int mca_coll_xhd_reduce_scatter(const void *send, void *receive, xhd_counts_t counts,
                                ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm,
                                mca_coll_base_module_t *module)
{
    xhd_arguments_t arguments = describe_counts(send, receive, counts, type, op, comm);
    const int status = mca_coll_xhd_run(module, MCA_COLL_XHD_reduce_scatter, &arguments);

    free(arguments.offsets);
    return status;
}

int mca_coll_xhd_ireduce_scatter(const void *send, void *receive, xhd_counts_t counts,
                                 ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm,
                                 ompi_request_t **request, mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments = describe_counts(send, receive, counts, type, op, comm);

    return mca_coll_xhd_start(module, MCA_COLL_XHD_ireduce_scatter, &arguments, request);
}

int mca_coll_xhd_reduce_scatter_block(const void *send, void *receive, xhd_count_t count,
                                      ompi_datatype_t *type, ompi_op_t *op,
                                      ompi_communicator_t *comm, mca_coll_base_module_t *module)
{
    xhd_arguments_t arguments =
        describe(send, receive, (size_t)count * ompi_comm_size(comm), count, type, op);

    return mca_coll_xhd_run(module, MCA_COLL_XHD_reduce_scatter_block, &arguments);
}

int mca_coll_xhd_ireduce_scatter_block(const void *send, void *receive, xhd_count_t count,
                                       ompi_datatype_t *type, ompi_op_t *op,
                                       ompi_communicator_t *comm, ompi_request_t **request,
                                       mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments =
        describe(send, receive, (size_t)count * ompi_comm_size(comm), count, type, op);

    return mca_coll_xhd_start(module, MCA_COLL_XHD_ireduce_scatter_block, &arguments, request);
}
