/* SPDX-License-Identifier: BSD-3-Clause */
/* What sends and RDMA share: a module's fragments, and the report of a lost peer to the PML. */
#include "mca/btl/xgdr/btl_xgdr.h"

#include "opal/util/proc.h"

#include "mca/common/xhd/shim.h"
#include "mca/common/xhd/shim_ulfm.h"

mca_btl_xgdr_module_t mca_btl_xgdr_modules[XGDR_MAX_RAILS];

mca_btl_xgdr_module_t *mca_btl_xgdr_module_of(const xgdr_rail_t *rail)
{
    for (int i = 0; i < XGDR_MAX_RAILS; i++) {
        if (mca_btl_xgdr_modules[i].rail == rail) {
            return &mca_btl_xgdr_modules[i];
        }
    }
    return NULL;
}

/* ---- Fragments ---- */

mca_btl_xgdr_fragment_t *mca_btl_xgdr_borrow(mca_btl_xgdr_module_t *module,
                                             struct mca_btl_base_endpoint_t *endpoint, size_t bytes)
{
    xgdr_pool_t *pool = bytes <= module->small.buffer_bytes ? &module->small : &module->large;
    xhd_reason_t why_not;
    mca_btl_xgdr_fragment_t *fragment = xgdr_pool_borrow(pool, &why_not);

    if (fragment != NULL) {
        fragment->module = module;
        fragment->endpoint = (xgdr_endpoint_t *)endpoint;
    } else if (pool == &module->small) {
        /* ob1 would wait for a completion, and none need come. */
        xgdr_endpoint_fail((xgdr_endpoint_t *)endpoint, why_not.text);
    }
    return fragment;
}

void mca_btl_xgdr_return(mca_btl_xgdr_fragment_t *fragment)
{
    xgdr_lock();
    xgdr_pool_return(&fragment->work.task.item);
    xgdr_unlock();
}

/* ---- Failure ---- */

static void tell_pml(xgdr_task_t *task)
{
    const xgdr_endpoint_t *endpoint = XGDR_CONTAINER(task, xgdr_endpoint_t, loss);
    const opal_process_name_t name = {endpoint->peer.job, endpoint->rank};
    mca_btl_xgdr_module_t *module = &mca_btl_xgdr_modules[0];

    if (module->on_error != NULL && xhd_ulfm_is_on()) {
        module->on_error(&module->super, 0, opal_proc_for_name(name), "connection lost");
        return;
    }
    if (module->on_error != NULL) {
        module->on_error(&module->super, MCA_BTL_ERROR_FLAGS_FATAL, NULL, NULL);
    }
    xhd_abort_job();
}

/* In MPI_Finalize, a peer that has left before us is no fault. */
void mca_btl_xgdr_lose(xgdr_endpoint_t *endpoint)
{
    if (endpoint->loss.run == NULL && !xhd_is_finalizing()) {
        xgdr_endpoint_report(endpoint);
        xgdr_defer(&endpoint->loss, tell_pml);
    }
}
