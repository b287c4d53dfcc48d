/* SPDX-License-Identifier: BSD-3-Clause */
/* The table through which libxhd and the tools reach the plugin. */
#include "mca/coll/xhd/coll_xhd.h"

#include "mca/coll/xhd/executor/explain.h"
#include "mca/coll/xhd/reduce/declared.h"
#include "mca/common/xhd/extension.h"

static bool attach_stream(MPI_Comm comm, bool attached, void *stream)
{
    mca_coll_xhd_module_t *module = mca_coll_xhd_module_of(comm);

    if (module != NULL) {
        module->stream = (xhd_stream_t){attached, stream};
    }
    return module != NULL;
}

static bool configure(MPI_Comm comm, const xhd_setting_t *changes, int count)
{
    mca_coll_xhd_module_t *module = mca_coll_xhd_module_of(comm);
    xhd_settings_t settings = mca_coll_xhd_params.settings;
    bool valid = module != NULL && !module->executor.busy &&
                 module->executor.comm.sequence.calls == 0 && module->persistent == NULL &&
                 module->own_settings == NULL;

    for (int i = 0; valid && i < count; i++) {
        valid = mca_coll_xhd_params_change(&settings, changes[i].name, changes[i].value);
    }
    if (!valid || (module->own_settings = malloc(sizeof settings)) == NULL) {
        return false;
    }
    *module->own_settings = settings;
    xhd_executor_init(&module->executor, &module->common, module->own_settings, NULL);
    return true;
}

static bool foresee(const xhd_scenario_t *scenario, xhd_words_t *words)
{
    xhd_path_t path;

    if (!xhd_explain_path(&mca_coll_xhd_params.settings, scenario, &path)) {
        return false;
    }
    *words = mca_coll_xhd_report_words(&path);
    return true;
}

__attribute__((visibility("default"))) const xhd_extension_t mca_coll_xhd_extension = {
    .version = XHD_EXTENSION_VERSION,
    .declare = xhd_declare,
    .withdraw = xhd_withdraw,
    .attach_stream = attach_stream,
    .setting = mca_coll_xhd_params_get,
    .configure = configure,
    .foresee = foresee,
};
