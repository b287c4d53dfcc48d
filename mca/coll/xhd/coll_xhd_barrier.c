/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Barrier, as an allreduce of one byte: no rank has its result before all have entered, and it
 * takes as few steps as any barrier. */
#include "mca/coll/xhd/coll_xhd_entry.h"

/* Each request has the byte itself, and gives the two operands its address. */
XHD_INLINE xhd_arguments_t describe(__attribute__((unused)) ompi_communicator_t *comm)
{
    const xhd_operand_t byte = {NULL, 1, MPI_BYTE};

    return (xhd_arguments_t){.row = XHD_ROW_BARRIER,
                             .flow = XHD_TO_ALL,
                             .send = byte,
                             .receive = byte,
                             .op = MPI_BOR,
                             .bytes = 1,
                             .root = XHD_EVERYONE};
}

MCA_COLL_XHD_DEFINE(barrier, BARRIER, describe)
