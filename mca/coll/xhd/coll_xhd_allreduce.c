/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Allreduce: blocking, nonblocking and persistent. */
#include "mca/coll/xhd/coll_xhd_stock.h"

static inline xhd_arguments_t describe(const void *send, void *receive, size_t count,
                                       ompi_datatype_t *type, ompi_op_t *op)
{
    xhd_arguments_t arguments = {.row = XHD_ROW_ALLREDUCE,
                                 .flow = XHD_TO_ALL,
                                 .receive = {receive, count, type},
                                 .op = op,
                                 .root = XHD_EVERYONE};

    xhd_set_input(&arguments, send, count);
    return arguments;
}

int mca_coll_xhd_allreduce(const void *send, void *receive, xhd_count_t count,
                           ompi_datatype_t *type, ompi_op_t *op,
                           __attribute__((unused)) ompi_communicator_t *comm,
                           mca_coll_base_module_t *module)
{
    xhd_arguments_t arguments = describe(send, receive, count, type, op);

    return mca_coll_xhd_run(module, MCA_COLL_XHD_allreduce, &arguments);
}

int mca_coll_xhd_iallreduce(const void *send, void *receive, xhd_count_t count,
                            ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm,
                            ompi_request_t **request, mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments = describe(send, receive, count, type, op);

    if (MCA_COLL_XHD_IS_FOR_STOCK(module, iallreduce, count, type, comm)) {
        return mca_coll_xhd_stock_iallreduce(send, receive, count, type, op, comm, request, module);
    }
    return mca_coll_xhd_start(module, MCA_COLL_XHD_iallreduce, &arguments, request);
}

int mca_coll_xhd_allreduce_init(const void *send, void *receive, xhd_count_t count,
                                ompi_datatype_t *type, ompi_op_t *op,
                                __attribute__((unused)) ompi_communicator_t *comm,
                                __attribute__((unused)) struct ompi_info_t *info,
                                ompi_request_t **request, mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments = describe(send, receive, count, type, op);

    return mca_coll_xhd_make_persistent(module, MCA_COLL_XHD_allreduce_init, &arguments, request);
}
