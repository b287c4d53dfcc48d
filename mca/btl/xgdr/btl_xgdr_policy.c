/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/btl/xgdr/btl_xgdr_policy.h"

#include <string.h>
#include <unistd.h>

#include "ompi/mca/pml/base/base.h"
#include "opal/mca/btl/base/base.h"

#include "mca/btl/xgdr/device/gpudirect.h"
#include "mca/common/xhd/gpu.h"
#include "mca/common/xhd/params.h"

static const char *pml_name(void)
{
    return mca_pml_base_selected_component.pmlm_version.mca_component_name;
}

static bool switch_is_on(const char *framework, const char *component, const char *name,
                         bool if_absent)
{
    const bool *value = &if_absent;

    mca_base_var_get_value(mca_base_var_find("opal", framework, component, name),
                           (const void *)&value, NULL, NULL);
    return *value;
}

/* A BTL's flags do not tell: tcp and shared memory offer put and get too. */
static bool uses_rdma(const mca_btl_base_selected_module_t *selected)
{
    static const char *const others[] = {"self", "sm", "smcuda", "tcp", "vader"};

    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        if (strcmp(selected->btl_component->btl_version.mca_component_name, others[i]) == 0) {
            return false;
        }
    }
    return selected->btl_module->btl_flags & MCA_BTL_FLAGS_SEND;
}

/* Every PML but ob1 exists to drive a fabric of its own. */
static bool pml_has_rdma(void)
{
    mca_btl_base_selected_module_t *selected;

    if (strcmp(pml_name(), "ob1") != 0) {
        return true;
    }
    OPAL_LIST_FOREACH (selected, &mca_btl_base_modules_initialized,
                       mca_btl_base_selected_module_t) {
        if (uses_rdma(selected)) {
            return true;
        }
    }
    return false;
}

/* The program may not have started CUDA yet, and counting the GPUs would start it. */
static bool node_has_gpu(void)
{
    xgdr_bus_id_t gpu;

    xhd_gpu_start();
    xgdr_lock();
    const bool has_context = xgdr_current_gpu(&gpu);
    xgdr_unlock();
    return has_context || access("/dev/nvidiactl", F_OK) == 0;
}

static bool answer(bool yes, xhd_reason_t *reason, const char *about_pml)
{
    xhd_explain(reason, "pml/%.20s %s", pml_name(), about_pml);
    return yes;
}

bool mca_btl_xgdr_is_preferred(xhd_reason_t *reason)
{
    if (strcmp(pml_name(), "cm") == 0) {
        return answer(false, reason, "drives a fabric of its own");
    }
    if (xhd_is_named("btl", "xgdr")) {
        xhd_explain(reason, "--mca btl names xgdr");
        return true;
    }
    if (!pml_has_rdma()) {
        return answer(true, reason, "has no RDMA");
    }
    if (switch_is_on("opal", NULL, "cuda_support", false)) {
        return answer(false, reason, "has RDMA, and takes device memory");
    }
    return node_has_gpu() ? answer(true, reason, "cannot take device memory, and there is a GPU")
                          : answer(false, reason, "has RDMA, and there is no GPU");
}

/* A registration cache makes Open MPI patch munmap and its kin. That would overwrite UCX's own
 * patches, and UCX would go on using registrations of memory that is gone. */
bool mca_btl_xgdr_fits_pml(xhd_reason_t *why_not)
{
    xhd_explain(why_not,
                "UCX has memory hooks of its own; set --mca opal_common_ucx_opal_mem_hooks 1");
    return strcmp(pml_name(), "ucx") != 0 ||
           switch_is_on("opal_common", "ucx", "opal_mem_hooks", true);
}
