/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Alltoall and MPI_Ialltoall. */
#include "mca/coll/xhd/coll_xhd.h"

static xhd_arguments_t describe(const void *send, size_t send_count, ompi_datatype_t *send_type,
                                void *receive, size_t count, ompi_datatype_t *type,
                                ompi_communicator_t *comm)
{
    const size_t ranks = ompi_comm_size(comm);
    const xhd_operand_t output = {receive, ranks * count, type};
    xhd_arguments_t arguments = {.row = XHD_ROW_ALLTOALL,
                                 .flow = XHD_ALL_TO_ALL,
                                 .send = output,
                                 .receive = output,
                                 .bytes = ranks * count * type->super.size,
                                 .root = XHD_BLOCKS};

    if (send != MPI_IN_PLACE) {
        arguments.send = (xhd_operand_t){(void *)send, ranks * send_count, send_type};
        arguments.buffers_overlap = xhd_operands_overlap(&arguments.send, &output);
        arguments.error = xhd_check_block("an alltoall", send_count * send_type->super.size,
                                          count * type->super.size);
    }
    return arguments;
}

int mca_coll_xhd_alltoall(const void *send, xhd_count_t send_count, ompi_datatype_t *send_type,
                          void *receive, xhd_count_t count, ompi_datatype_t *type,
                          ompi_communicator_t *comm, mca_coll_base_module_t *module)
{
    xhd_arguments_t arguments = describe(send, send_count, send_type, receive, count, type, comm);

    return mca_coll_xhd_run(module, MCA_COLL_XHD_alltoall, &arguments);
}

int mca_coll_xhd_ialltoall(const void *send, xhd_count_t send_count, ompi_datatype_t *send_type,
                           void *receive, xhd_count_t count, ompi_datatype_t *type,
                           ompi_communicator_t *comm, ompi_request_t **request,
                           mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments =
        describe(send, send_count, send_type, receive, count, type, comm);

    return mca_coll_xhd_start(module, MCA_COLL_XHD_ialltoall, &arguments, request);
}
