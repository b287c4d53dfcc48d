/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Scan and MPI_Exscan. */
#include "mca/coll/xhd/coll_xhd_entry.h"

XHD_INLINE xhd_arguments_t describe(const void *send, void *receive, size_t count,
                                    ompi_datatype_t *type, ompi_op_t *op,
                                    __attribute__((unused)) ompi_communicator_t *comm)
{
    xhd_arguments_t arguments = {.row = XHD_ROW_SCAN,
                                 .flow = XHD_SCAN,
                                 .receive = {receive, count, type},
                                 .op = op,
                                 .root = XHD_EVERYONE};

    xhd_set_input(&arguments, send, count);
    return arguments;
}

XHD_INLINE xhd_arguments_t describe_exclusive(const void *send, void *receive, size_t count,
                                              ompi_datatype_t *type, ompi_op_t *op,
                                              ompi_communicator_t *comm)
{
    xhd_arguments_t arguments = {.row = XHD_ROW_EXSCAN,
                                 .flow = XHD_EXSCAN,
                                 .receive = {receive, ompi_comm_rank(comm) > 0 ? count : 0, type},
                                 .op = op,
                                 .root = XHD_EVERYONE};

    xhd_set_input(&arguments, send, count);
    return arguments;
}

MCA_COLL_XHD_DEFINE(scan, REDUCTION, describe)
MCA_COLL_XHD_DEFINE(exscan, REDUCTION, describe_exclusive)
