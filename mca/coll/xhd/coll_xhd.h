/* SPDX-License-Identifier: BSD-3-Clause */
/* The per-communicator module, and what the entry functions have in common. */
#ifndef MCA_COLL_XHD_H
#define MCA_COLL_XHD_H

#include "ompi_config.h"

#include "mca/coll/xhd/coll_xhd_collectives.h"
#include "mca/coll/xhd/coll_xhd_params.h"
#include "mca/coll/xhd/coll_xhd_report.h"
#include "mca/coll/xhd/executor/executor.h"
#include "mca/common/xhd/shim_coll.h"

typedef struct {
    xhd_executor_t executor;
    xhd_start_order_t order;
    atomic_bool is_stopped;
    xhd_request_t last; /* by which it learns that the other executor has failed */
} mca_coll_xhd_persistent_t;

typedef struct {
    mca_coll_base_module_t super;
    xhd_stream_t stream;
    xhd_executor_t executor;
    xhd_settings_t *own_settings;          /* NULL if it has the job's */
    mca_coll_xhd_persistent_t *persistent; /* made with the first such request */
    uint32_t persistent_made;
    xhd_comm_common_t common;

    /* coll_xhd_stock.c's. The modules below live as long as the communicator. */
    mca_coll_base_comm_coll_t stock;
    bool is_enabled, must_swap;
    bool stages_reductions, stages_movements;
} mca_coll_xhd_module_t;

extern __attribute__((visibility("default"))) mca_coll_base_component_t mca_coll_xhd_component;

mca_coll_base_module_t *mca_coll_xhd_comm_query(ompi_communicator_t *comm, int *priority);

/* NULL if xhd does not serve the communicator. */
mca_coll_xhd_module_t *mca_coll_xhd_module_of(ompi_communicator_t *comm);

#define MCA_COLL_XHD_DECLARE(name, mpi_name) \
    __typeof__(*(mca_coll_base_module_##name##_fn_t)NULL) mca_coll_xhd_##name;
MCA_COLL_XHD_COLLECTIVES(MCA_COLL_XHD_DECLARE)
MCA_COLL_XHD_DECLARE(reduce_local, "MPI_Reduce_local")

/* A barrier has no buffer of the program's, and so no work to wait for. */
XHD_INLINE xhd_stream_t mca_coll_xhd_stream_for(const mca_coll_xhd_module_t *xhd,
                                                const xhd_arguments_t *arguments)
{
    return arguments->row != XHD_ROW_BARRIER ? xhd->stream : (xhd_stream_t){0};
}

/* coll_xhd_request.c, after a call has failed. A peer's persistent request may be sending to this
 * rank, and can end only once the executor for those drops what arrives. */
void mca_coll_xhd_stop_persistent(mca_coll_xhd_module_t *module);

/* What the entry functions come down to. They fill in all of the arguments but the name. */

/* An empty call that moves data is no call at all, since a peer's may be one with a count of 0,
 * which Open MPI answers itself. */
XHD_INLINE int mca_coll_xhd_run(mca_coll_base_module_t *module,
                                mca_coll_xhd_collective_t collective, xhd_arguments_t *arguments)
{
    mca_coll_xhd_module_t *xhd = (mca_coll_xhd_module_t *)module;
    xhd_path_t path;

    if (xhd_is_empty(arguments) && arguments->op == NULL) {
        return OMPI_SUCCESS;
    }
    arguments->name = mca_coll_xhd_mpi_names[collective];

    const xhd_stream_t stream = mca_coll_xhd_stream_for(xhd, arguments);
    const bool reports = OPAL_UNLIKELY(mca_coll_xhd_report_is_on());
    const uint64_t start = reports ? mca_coll_xhd_report_clock() : 0;
    const xhd_status_t status = xhd_executor_run(&xhd->executor, arguments, stream, &path);

    if (status != MPI_SUCCESS) {
        mca_coll_xhd_stop_persistent(xhd);
    } else if (reports) {
        mca_coll_xhd_report_count(collective, &path, arguments, start);
    }
    return status;
}

/* coll_xhd_request.c. The first starts the request; the second leaves that to MPI_Start. Both take
 * over what the arguments own. */
int mca_coll_xhd_start(mca_coll_base_module_t *module, mca_coll_xhd_collective_t collective,
                       xhd_arguments_t *arguments, ompi_request_t **request);
int mca_coll_xhd_make_persistent(mca_coll_base_module_t *module,
                                 mca_coll_xhd_collective_t collective, xhd_arguments_t *arguments,
                                 ompi_request_t **request);

int mca_coll_xhd_requests_open(void);
void mca_coll_xhd_requests_close(void);

#endif
