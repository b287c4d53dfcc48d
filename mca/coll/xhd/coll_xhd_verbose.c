/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/coll/xhd/coll_xhd_verbose.h"

#include "xhd_config.h"

#include "ompi/mca/coll/base/base.h"
#include "opal/util/output.h"

#include "mca/coll/xhd/channel/xgdr.h"
#include "mca/coll/xhd/coll_xhd_params.h"
#include "mca/coll/xhd/node/shared.h"
#include "mca/common/xhd/gpu.h"

static const xhd_settings_t *const settings = &mca_coll_xhd_params.settings;

static bool has_shm(xhd_reason_t *why_not)
{
    xhd_shared_t trial = {.ranks = 1, .ranks_on_node = 1};
    xhd_shared_key_t key;

    xhd_explain(why_not, "coll_xhd_node_size is 1");

    const bool works = settings->node_size > 1 && xhd_shared_create(&trial, &key, why_not);

    xhd_shared_close(&trial);
    return works;
}

static bool has_cuda_ipc(xhd_reason_t *why_not)
{
    if (!xhd_gpu_has_driver(why_not) || !has_shm(why_not)) {
        return false;
    }
    xhd_explain(why_not, "coll_xhd_cuda_ipc is off");
    return settings->cuda_ipc;
}

static bool has_xgdr(xhd_reason_t *why_not)
{
    xhd_explain(why_not, "coll_xhd_link is pml");
    return settings->link != XHD_LINK_PML &&
           (settings->link == XHD_LINK_XGDR || xhd_xgdr_is_preferred(why_not)) &&
           xhd_xgdr_has_port(why_not);
}

void mca_coll_xhd_say_what_is_available(void)
{
    static const struct {
        const char *name;
        bool (*is_available)(xhd_reason_t *why_not);
    } paths[] = {{"shm", has_shm},
                 {"cuda", xhd_gpu_has_driver},
                 {"cuda-ipc", has_cuda_ipc},
                 {"xgdr", has_xgdr}};
    const int output = ompi_coll_base_framework.framework_output;
    char text[sizeof paths / sizeof *paths * 2 * sizeof(xhd_reason_t)];
    int length = 0;

    if (opal_output_get_verbosity(output) < 1 || mca_coll_xhd_params.world_rank != 0) {
        return;
    }
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        xhd_reason_t why_not;

        length += snprintf(text + length, sizeof text - length,
                           paths[i].is_available(&why_not) ? "; %s on" : "; %s off (%s)",
                           paths[i].name, why_not.text);
    }
    opal_output(output, "coll:xhd: version " XHD_VERSION " for Open MPI %d.%d.%d: %s kernels%s",
                OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION,
                settings->kernels->name, text);
}
