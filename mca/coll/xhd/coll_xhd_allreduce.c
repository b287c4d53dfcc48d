/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Allreduce. */
#include "mca/coll/xhd/coll_xhd_entry.h"

XHD_INLINE xhd_arguments_t describe(const void *send, void *receive, size_t count,
                                    ompi_datatype_t *type, ompi_op_t *op,
                                    __attribute__((unused)) ompi_communicator_t *comm)
{
    xhd_arguments_t arguments = {.row = XHD_ROW_ALLREDUCE,
                                 .flow = XHD_TO_ALL,
                                 .receive = {receive, count, type},
                                 .op = op,
                                 .root = XHD_EVERYONE};

    xhd_set_input(&arguments, send, count);
    return arguments;
}

MCA_COLL_XHD_DEFINE_BESIDE_STOCK(allreduce, REDUCTION, describe)
