/* SPDX-License-Identifier: BSD-3-Clause */
/* The component: whether xhd takes part in a job, and what it loads and frees. */
#include "mca/coll/xhd/coll_xhd.h"

#include "xhd_config.h"

#include "mca/coll/xhd/coll_xhd_modex.h"
#include "mca/coll/xhd/coll_xhd_params.h"
#include "mca/coll/xhd/coll_xhd_report.h"
#include "mca/coll/xhd/coll_xhd_selection.h"
#include "mca/coll/xhd/coll_xhd_stock.h"
#include "mca/coll/xhd/coll_xhd_verbose.h"
#include "mca/common/xhd/hosts.h"
#include "mca/common/xhd/scratch.h"
#include "mca/common/xhd/shim.h"
#include "mca/common/xhd/typos.h"

/* Above coll/cuda (78) and hcoll (90). */
#define SELECTED_PRIORITY 100

static bool running;

/* A bad setting ends the job: if this rank went on without xhd, it might be the only one to. */
static bool must_end_job;

static int register_component(void)
{
    xhd_reason_t why_not;

    xhd_component = "coll/xhd";
    if (xhd_fits_library(&why_not)) {
        return mca_coll_xhd_params_register(&mca_coll_xhd_component.collm_version);
    }
    /* Open MPI would drop the plugin without a word, and the job would run slowly or crash on its
     * first device buffer. */
    if (xhd_is_named("coll", "xhd")) {
        xhd_refuse_library(&why_not);
    }
    /* A priority is most often the site's choice, for jobs that run without xhd too. */
    if (mca_coll_xhd_has_priority()) {
        xhd_warn_of_library(&why_not);
    }
    return OMPI_ERR_NOT_AVAILABLE;
}

static int open_component(void)
{
    int64_t *priority = &mca_coll_xhd_params.priority;
    const int status = mca_coll_xhd_load_companions(mca_coll_xhd_params.companions);

    if (status != OMPI_SUCCESS) {
        return status;
    }
    if (!mca_coll_xhd_params_read_priority()) {
        must_end_job = true;
        return OMPI_SUCCESS;
    }
    if (*priority == MCA_COLL_XHD_PRIORITY_AUTO) {
        *priority = xhd_is_named("coll", "xhd") ? SELECTED_PRIORITY : -1;
    }
    if (*priority < 0) {
        return OMPI_SUCCESS;
    }
    if (!xhd_is_named("btl", "xgdr")) { /* or else xgdr does it */
        xhd_warn_of_typos();
    }
    *priority = mca_coll_xhd_yield_to_wrappers((int)*priority);
    if (!(xhd_hosts_open() && mca_coll_xhd_modex_open())) {
        must_end_job = xhd_error(true, "cannot start: the modex takes no more data");
    }
    return OMPI_SUCCESS;
}

static int init_query(__attribute__((unused)) bool progress_threads,
                      __attribute__((unused)) bool mpi_threads)
{
    if (must_end_job) {
        return OMPI_SUCCESS;
    }
    if (mca_coll_xhd_params.priority < 0) {
        return OMPI_ERR_NOT_AVAILABLE;
    }
    if (!mca_coll_xhd_params_read()) {
        must_end_job = true;
    } else if (mca_coll_xhd_requests_open() != OMPI_SUCCESS) {
        must_end_job = xhd_error(true, "cannot start: out of memory");
    } else {
        running = true;
        xhd_gpu_start();
        /* No call on elements that fit in a segment borrows more on the host than on a GPU. */
        xhd_scratch_expect(xhd_arena_bytes(&mca_coll_xhd_params.settings));
        mca_coll_xhd_modex_fetch_next();
        mca_coll_xhd_say_what_is_available();
    }
    return OMPI_SUCCESS;
}

/* The first query comes after MPI_Init's last fence. If a rank ends the job sooner, while others
 * wait in that fence, mpirun with PMIx 4.2 hangs or crashes about one time in ten. */
static mca_coll_base_module_t *comm_query(ompi_communicator_t *comm, int *priority)
{
    if (must_end_job || !mca_coll_xhd_modex_job_agrees()) {
        xhd_abort_job();
    }
    return mca_coll_xhd_modex_jobs_agree(comm) ? mca_coll_xhd_comm_query(comm, priority) : NULL;
}

static int close_component(void)
{
    if (running) {
        xhd_executors_stop();
        mca_coll_xhd_requests_close();
        mca_coll_xhd_stock_close();
        xhd_drain_stop_all();
        xhd_scratch_trim();
        xhd_gpu_stop();
        mca_coll_xhd_report_print();
        running = false;
    }
    mca_coll_xhd_modex_close();
    xhd_hosts_close();
    return OMPI_SUCCESS;
}

mca_coll_base_component_t mca_coll_xhd_component = {
    .collm_version = {XHD_COLL_BASE_VERSION, .mca_component_name = "xhd",
                      MCA_BASE_MAKE_VERSION(component, XHD_MAJOR, XHD_MINOR, XHD_PATCH),
                      .mca_register_component_params = register_component,
                      .mca_open_component = open_component, .mca_close_component = close_component},
    .collm_init_query = init_query,
    .collm_comm_query = comm_query,
};
