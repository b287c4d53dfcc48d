/* SPDX-License-Identifier: BSD-3-Clause */
/* The per-communicator module, and what the entry functions have in common. */
#ifndef MCA_COLL_XHD_H
#define MCA_COLL_XHD_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/coll.h"

#include "mca/coll/xhd/coll_xhd_collectives.h"
#include "mca/coll/xhd/coll_xhd_params.h"
#include "mca/coll/xhd/coll_xhd_report.h"
#include "mca/coll/xhd/executor/executor.h"
#include "mca/common/xhd/caller.h"

/* X(name): Open MPI makes these calls for itself, too. */
#define MCA_COLL_XHD_SHARED_WITH_LIBRARY(X) X(iallreduce) X(ireduce) X(ibcast)
#define MCA_COLL_XHD_STOCK_SLOT(name)        \
    mca_coll_base_module_##name##_fn_t name; \
    mca_coll_base_module_t *name##_module;

typedef struct {
    xhd_executor_t executor;
    xhd_start_order_t order;
} mca_coll_xhd_persistent_t;

typedef struct {
    mca_coll_base_module_t super;
    xhd_stream_t stream;
    xhd_executor_t executor;
    xhd_settings_t *own_settings;          /* NULL if it has the job's */
    mca_coll_xhd_persistent_t *persistent; /* made with the first such request */
    uint32_t persistent_made;
    xhd_comm_common_t common;
    unsigned char barrier_byte;
    struct {
        MCA_COLL_XHD_SHARED_WITH_LIBRARY(MCA_COLL_XHD_STOCK_SLOT)
    } stock;
} mca_coll_xhd_module_t;

extern __attribute__((visibility("default"))) mca_coll_base_component_t mca_coll_xhd_component;

mca_coll_base_module_t *mca_coll_xhd_comm_query(ompi_communicator_t *comm, int *priority);

/* NULL if xhd does not serve the communicator. */
mca_coll_xhd_module_t *mca_coll_xhd_module_of(ompi_communicator_t *comm);

/*
 * Creating a communicator makes nonblocking calls on its parent, for one int each, from Open MPI's
 * progress. After MPI_Comm_idup they fall among the program's calls in another order on each rank,
 * so they are left to the stock components. Their shape alone will not do to tell them: a call of
 * the program's that went along would meet one of theirs there, and give a wrong result. For use in
 * an entry function itself.
 */
#define MCA_COLL_XHD_IS_FOR_STOCK(xhd, name, count, type, comm)        \
    ((count) == 1 && (type) == MPI_INT && (xhd)->stock.name != NULL && \
     !xhd_is_called_by_binding(__builtin_return_address(0),            \
                               (comm)->c_coll->coll_##name != mca_coll_xhd_##name))

#define MCA_COLL_XHD_DECLARE(name, mpi_name) \
    __typeof__(*(mca_coll_base_module_##name##_fn_t)NULL) mca_coll_xhd_##name;
MCA_COLL_XHD_COLLECTIVES(MCA_COLL_XHD_DECLARE)

/* A barrier has no buffer of the program's, and so no work to wait for. */
static inline xhd_stream_t mca_coll_xhd_stream_for(const mca_coll_xhd_module_t *xhd,
                                                   const xhd_arguments_t *arguments)
{
    return arguments->row != XHD_ROW_BARRIER ? xhd->stream : (xhd_stream_t){0};
}

/* What the entry functions come down to. They fill in all of the arguments but the name. */

/* An empty call that moves data is no call at all, since a peer's may be one with a count of 0,
 * which Open MPI answers itself. */
static inline int mca_coll_xhd_run(mca_coll_base_module_t *module,
                                   mca_coll_xhd_collective_t collective, xhd_arguments_t *arguments)
{
    mca_coll_xhd_module_t *xhd = (mca_coll_xhd_module_t *)module;
    xhd_path_t path;

    if (arguments->bytes == 0 && arguments->op == NULL && arguments->error == MPI_SUCCESS) {
        return OMPI_SUCCESS;
    }
    arguments->name = mca_coll_xhd_mpi_names[collective];

    const xhd_status_t status =
        xhd_executor_run(&xhd->executor, arguments, mca_coll_xhd_stream_for(xhd, arguments), &path);

    if (status == MPI_SUCCESS && mca_coll_xhd_params.report != MCA_COLL_XHD_REPORT_NONE) {
        mca_coll_xhd_report_count(collective, &path, arguments);
    }
    return status;
}

/* coll_xhd_request.c. The first starts the request; the second leaves that to MPI_Start. */
int mca_coll_xhd_start(mca_coll_base_module_t *module, mca_coll_xhd_collective_t collective,
                       const xhd_arguments_t *arguments, ompi_request_t **request);
int mca_coll_xhd_make_persistent(mca_coll_base_module_t *module,
                                 mca_coll_xhd_collective_t collective,
                                 const xhd_arguments_t *arguments, ompi_request_t **request);

int mca_coll_xhd_requests_open(void);
void mca_coll_xhd_requests_close(void);

#endif
