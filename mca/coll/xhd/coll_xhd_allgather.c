/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Allgather and MPI_Iallgather. */
#include "mca/coll/xhd/coll_xhd.h"

static xhd_arguments_t describe(const void *send, int send_count, ompi_datatype_t *send_type,
                                void *receive, int count, ompi_datatype_t *type,
                                ompi_communicator_t *comm)
{
    const size_t total = (size_t)count * ompi_comm_size(comm);
    xhd_operand_t mine = {(void *)send, send_count, send_type};

    if (send == MPI_IN_PLACE) {
        const ptrdiff_t block = count * (type->super.ub - type->super.lb);

        mine = (xhd_operand_t){xhd_displace(receive, ompi_comm_rank(comm) * block), count, type};
    }
    return (xhd_arguments_t){.flow = XHD_FROM_OWNERS,
                             .send = mine,
                             .receive = {receive, total, type},
                             .bytes = total * type->super.size,
                             .root = XHD_BLOCKS};
}

/* Left alone, a short send buffer would be read past its end. */
static int check(const xhd_arguments_t *arguments, ompi_communicator_t *comm)
{
    const size_t sent = arguments->send.count * arguments->send.type->super.size;
    const size_t block = arguments->bytes / ompi_comm_size(comm);

    return sent == block
               ? OMPI_SUCCESS
               : xhd_error(MPI_ERR_TRUNCATE,
                           "an allgather sends %zu bytes, but receives %zu from each rank", sent,
                           block);
}

int mca_coll_xhd_allgather(const void *send, int send_count, ompi_datatype_t *send_type,
                           void *receive, int count, ompi_datatype_t *type,
                           ompi_communicator_t *comm, mca_coll_base_module_t *module)
{
    xhd_arguments_t arguments = describe(send, send_count, send_type, receive, count, type, comm);
    const int status = check(&arguments, comm);

    return status != OMPI_SUCCESS ? status
                                  : mca_coll_xhd_run(module, MCA_COLL_XHD_allgather, &arguments);
}

int mca_coll_xhd_iallgather(const void *send, int send_count, ompi_datatype_t *send_type,
                            void *receive, int count, ompi_datatype_t *type,
                            ompi_communicator_t *comm, ompi_request_t **request,
                            mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments =
        describe(send, send_count, send_type, receive, count, type, comm);
    const int status = check(&arguments, comm);

    return status != OMPI_SUCCESS
               ? status
               : mca_coll_xhd_start(module, MCA_COLL_XHD_iallgather, &arguments, request);
}
