/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Bcast and MPI_Ibcast. */
#include "mca/coll/xhd/coll_xhd_stock.h"

static xhd_arguments_t describe(void *buffer, size_t count, ompi_datatype_t *type, int root,
                                ompi_communicator_t *comm)
{
    return (xhd_arguments_t){.row = XHD_ROW_BCAST,
                             .flow = XHD_FROM_OWNERS,
                             .send = {buffer, ompi_comm_rank(comm) == root ? count : 0, type},
                             .receive = {buffer, count, type},
                             .bytes = count * type->super.size,
                             .root = root};
}

int mca_coll_xhd_bcast(void *buffer, xhd_count_t count, ompi_datatype_t *type, int root,
                       ompi_communicator_t *comm, mca_coll_base_module_t *module)
{
    xhd_arguments_t arguments = describe(buffer, count, type, root, comm);

    return mca_coll_xhd_run(module, MCA_COLL_XHD_bcast, &arguments);
}

int mca_coll_xhd_ibcast(void *buffer, xhd_count_t count, ompi_datatype_t *type, int root,
                        ompi_communicator_t *comm, ompi_request_t **request,
                        mca_coll_base_module_t *module)
{
    const xhd_arguments_t arguments = describe(buffer, count, type, root, comm);

    if (MCA_COLL_XHD_IS_FOR_STOCK(module, ibcast, count, type, comm)) {
        return mca_coll_xhd_stock_ibcast(buffer, count, type, root, comm, request, module);
    }
    return mca_coll_xhd_start(module, MCA_COLL_XHD_ibcast, &arguments, request);
}
