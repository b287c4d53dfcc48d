/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Barrier and MPI_Ibarrier, as an allreduce of one byte: no rank has its result before all have
 * entered, and it takes as few steps as any barrier. */
#include "mca/coll/xhd/coll_xhd.h"

/* One byte serves a communicator, since its requests run one at a time. */
static xhd_arguments_t describe(mca_coll_base_module_t *module)
{
    const xhd_operand_t byte = {&((mca_coll_xhd_module_t *)module)->barrier_byte, 1, MPI_BYTE};

    return (xhd_arguments_t){.row = XHD_ROW_BARRIER,
                             .flow = XHD_TO_ALL,
                             .send = byte,
                             .receive = byte,
                             .op = MPI_BOR,
                             .bytes = 1,
                             .root = XHD_EVERYONE};
}

int mca_coll_xhd_barrier(__attribute__((unused)) ompi_communicator_t *comm,
                         mca_coll_base_module_t *module)
{
    xhd_arguments_t arguments = describe(module);

    return mca_coll_xhd_run(module, MCA_COLL_XHD_barrier, &arguments);
}

int mca_coll_xhd_ibarrier(__attribute__((unused)) ompi_communicator_t *comm,
                          ompi_request_t **request, mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments = describe(module);

    return mca_coll_xhd_start(module, MCA_COLL_XHD_ibarrier, &arguments, request);
}
