/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Bcast. */
#include "mca/coll/xhd/coll_xhd_entry.h"

XHD_INLINE xhd_arguments_t describe(void *buffer, size_t count, ompi_datatype_t *type, int root,
                                    ompi_communicator_t *comm)
{
    return (xhd_arguments_t){.row = XHD_ROW_BCAST,
                             .flow = XHD_FROM_OWNERS,
                             .send = {buffer, ompi_comm_rank(comm) == root ? count : 0, type},
                             .receive = {buffer, count, type},
                             .bytes = count * type->super.size,
                             .root = root};
}

MCA_COLL_XHD_DEFINE_BESIDE_STOCK(bcast, BCAST, describe)
