/* SPDX-License-Identifier: BSD-3-Clause */
/* The component: whether xgdr carries a job's point-to-point traffic, and when it stops. */
#include "mca/btl/xgdr/btl_xgdr.h"

#include "xhd_config.h"

#include <stdlib.h>

#include "opal/mca/btl/base/base.h"

#include "mca/btl/xgdr/btl_xgdr_params.h"
#include "mca/btl/xgdr/btl_xgdr_policy.h"
#include "mca/btl/xgdr/queue/channel.h"
#include "mca/common/xhd/params.h"
#include "mca/common/xhd/shim.h"
#include "mca/common/xhd/typos.h"

extern __attribute__((visibility("default"))) xgdr_component_t mca_btl_xgdr_component;

static int register_component(void)
{
    xhd_reason_t why_not;

    xhd_component = "btl/xgdr";
    if (xhd_btl_fits_library(&why_not)) {
        return mca_btl_xgdr_params_register(&mca_btl_xgdr_component.super.btl_version);
    }
    if (xhd_is_named("btl", "xgdr")) {
        xhd_refuse_library(&why_not);
    }
    return OPAL_ERR_NOT_AVAILABLE;
}

static int open_component(void)
{
    if (xhd_is_named("btl", "xgdr")) {
        xhd_warn_of_typos();
    }
    return OPAL_SUCCESS;
}

/* An empty list keeps the component loaded for the users of its chunk queues; NULL would not. */
static mca_btl_base_module_t **init_component(int *count,
                                              __attribute__((unused)) bool progress_threads,
                                              __attribute__((unused)) bool mpi_threads)
{
    mca_btl_base_module_t **modules = calloc(XGDR_MAX_RAILS, sizeof *modules);

    *count = 0;
    if (modules != NULL && xhd_is_named("btl", "xgdr")) {
        mca_btl_xgdr_params_read();
        *count = mca_btl_xgdr_modules_start(&mca_btl_xgdr_component.super, modules);
    }
    return modules;
}

/* MPI_Finalize's fence is behind us, so no peer in this job still waits for us. */
static int close_component(void)
{
    if (xgdr_transport_was_used()) {
        xgdr_transport_halt();
        mca_btl_xgdr_report_print();
        mca_btl_xgdr_modules_free();
        xgdr_channels_free();
        xgdr_transport_free();
        xhd_forget_notes();
    }
    return OPAL_SUCCESS;
}

static bool has_port(xhd_reason_t *why_not)
{
    if (!mca_btl_xgdr_fits_pml(why_not)) {
        return false;
    }
    xgdr_lock();
    mca_btl_xgdr_params_read();
    const bool found = xgdr_has_port(why_not);
    xgdr_unlock();
    return found;
}

static xgdr_channel_t *open_channel(xgdr_address_t *address, xhd_reason_t *why_not)
{
    return has_port(why_not) ? xgdr_channel_open(address, why_not) : NULL;
}

static const xgdr_queues_t queues = {
    .version = XGDR_QUEUES_VERSION,
    .probe_bytes = 4 * (size_t)XGDR_LARGEST_MTU,
    .is_preferred = mca_btl_xgdr_is_preferred,
    .has_port = has_port,
    .open_channel = open_channel,
    .set_quiet = xgdr_channel_set_quiet,
    .explain_failure = xgdr_channel_explain_failure,
    .open_queue = xgdr_queue_open,
    .send = xgdr_queue_send,
    .receive = xgdr_queue_receive,
    .try_send = xgdr_queue_try_send,
    .try_receive = xgdr_queue_try_receive,
    .progress = xgdr_channels_progress,
    .find_stamp = xgdr_channel_find_stamp,
    .break_channel = xgdr_channel_break,
    .close_channel = xgdr_channel_close,
    .explain_staging = xgdr_explain_staging,
};

/* No progress function here: the transport registers its own, since it also runs without the BML.
 */
xgdr_component_t mca_btl_xgdr_component = {
    .super = {.btl_version = {XHD_BTL_BASE_VERSION, .mca_component_name = "xgdr",
                              MCA_BASE_MAKE_VERSION(component, XHD_MAJOR, XHD_MINOR, XHD_PATCH),
                              .mca_register_component_params = register_component,
                              .mca_open_component = open_component,
                              .mca_close_component = close_component},
              .btl_init = init_component},
    .queues = &queues,
};
