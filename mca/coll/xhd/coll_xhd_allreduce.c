/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Allreduce. */
#include "mca/coll/xhd/coll_xhd.h"
#include "mca/coll/xhd/coll_xhd_params.h"
#include "mca/coll/xhd/coll_xhd_report.h"

int mca_coll_xhd_allreduce(const void *send, void *receive, int count, ompi_datatype_t *type,
                           ompi_op_t *op, ompi_communicator_t *comm, mca_coll_base_module_t *module)
{
    mca_coll_xhd_module_t *xhd = (mca_coll_xhd_module_t *)module;
    const xhd_arguments_t arguments = {send == MPI_IN_PLACE ? receive : (void *)send, receive,
                                       count, type, op};
    const size_t bytes = arguments.count * type->super.size;
    xhd_path_t path;
    int status;

    if (bytes == 0) {
        return OMPI_SUCCESS;
    }
    if (OPAL_UNLIKELY(xhd->team == NULL) &&
        (status = mca_coll_xhd_module_set_up(xhd, comm)) != OMPI_SUCCESS) {
        return status;
    }
    status = xhd_allreduce(xhd->team, &arguments, &path);
    if (mca_coll_xhd_params.report != MCA_COLL_XHD_REPORT_NONE && status == OMPI_SUCCESS) {
        mca_coll_xhd_report_count(&path, bytes);
    }
    return status;
}
