/* SPDX-License-Identifier: BSD-3-Clause */
/* The table through which libxhd reaches the plugin. */
#include "mca/coll/xhd/coll_xhd.h"

#include "mca/coll/xhd/reduce/declared.h"
#include "mca/coll/xhd/xhd_extension.h"

bool mca_coll_xhd_attach_stream(ompi_communicator_t *comm, bool attached, void *stream);

static bool attach_stream(MPI_Comm comm, bool attached, void *stream)
{
    return mca_coll_xhd_attach_stream(comm, attached, stream);
}

__attribute__((visibility("default"))) const xhd_extension_t mca_coll_xhd_extension = {
    .version = XHD_EXTENSION_VERSION,
    .declare = xhd_declare,
    .withdraw = xhd_withdraw,
    .attach_stream = attach_stream,
};
