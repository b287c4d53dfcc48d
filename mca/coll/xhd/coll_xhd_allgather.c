/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Allgather and MPI_Iallgather. */
#include "mca/coll/xhd/coll_xhd.h"

static xhd_arguments_t describe(const void *send, size_t send_count, ompi_datatype_t *send_type,
                                void *receive, size_t count, ompi_datatype_t *type,
                                ompi_communicator_t *comm)
{
    const size_t total = count * ompi_comm_size(comm);
    const ptrdiff_t block = (ptrdiff_t)count * (type->super.ub - type->super.lb);
    char *own_block = xhd_displace(receive, ompi_comm_rank(comm) * block);
    xhd_arguments_t arguments = {.row = XHD_ROW_ALLGATHER,
                                 .flow = XHD_FROM_OWNERS,
                                 .send = {own_block, count, type},
                                 .receive = {receive, total, type},
                                 .bytes = total * type->super.size,
                                 .root = XHD_BLOCKS};

    if (send != MPI_IN_PLACE) {
        arguments.send = (xhd_operand_t){(void *)send, send_count, send_type};
        arguments.buffers_overlap = (send != own_block || send_type != type) &&
                                    xhd_operands_overlap(&arguments.send, &arguments.receive);
        arguments.error = xhd_check_block("an allgather", send_count * send_type->super.size,
                                          count * type->super.size);
    }
    return arguments;
}

int mca_coll_xhd_allgather(const void *send, xhd_count_t send_count, ompi_datatype_t *send_type,
                           void *receive, xhd_count_t count, ompi_datatype_t *type,
                           ompi_communicator_t *comm, mca_coll_base_module_t *module)
{
    xhd_arguments_t arguments = describe(send, send_count, send_type, receive, count, type, comm);

    return mca_coll_xhd_run(module, MCA_COLL_XHD_allgather, &arguments);
}

int mca_coll_xhd_iallgather(const void *send, xhd_count_t send_count, ompi_datatype_t *send_type,
                            void *receive, xhd_count_t count, ompi_datatype_t *type,
                            ompi_communicator_t *comm, ompi_request_t **request,
                            mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments =
        describe(send, send_count, send_type, receive, count, type, comm);

    return mca_coll_xhd_start(module, MCA_COLL_XHD_iallgather, &arguments, request);
}
