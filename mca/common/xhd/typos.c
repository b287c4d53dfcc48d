/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/common/xhd/typos.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "ompi/mca/coll/base/base.h"
#include "opal/mca/base/base.h"
#include "opal/mca/base/mca_base_component_repository.h"
#include "opal/mca/base/mca_base_vari.h"
#include "opal/mca/btl/base/base.h"
#include "opal/util/argv.h"
#include "opal/util/path.h"

#include "mca/common/xhd/params.h"
#include "mca/common/xhd/shim.h"

#define ENVIRONMENT_PREFIX "OMPI_MCA_"

typedef struct {
    mca_base_framework_t *framework;
    char *name;
    const char *prefix;
} plugin_t;

static void add_name(char ***names, const plugin_t *plugin, const char *text, size_t length)
{
    if (strncasecmp(text, plugin->prefix, strlen(plugin->prefix)) == 0) {
        char *name = strndup(text, length);

        if (name != NULL && !xhd_is_parameter(name)) {
            opal_argv_append_unique_nosize(names, name, false);
        }
        free(name);
    }
}

/* Open MPI keeps what it has read of these files to itself, so they are read again. */
static void read_files(const char *parameter, opal_list_t *settings)
{
    char **files = opal_argv_split(xhd_text_parameter(parameter), ',');
    char **folders = opal_argv_split(xhd_text_parameter("mca_base_param_file_path"), ':');

    opal_argv_append_nosize(&folders, ".");
    for (int i = 0; i < opal_argv_count(files); i++) {
        char *path = opal_path_find(files[i], folders, R_OK, NULL);

        if (path != NULL) {
            mca_base_parse_paramfile(path, settings);
        }
        free(path);
    }
    opal_argv_free(folders);
    opal_argv_free(files);
}

static char **unregistered_names(const plugin_t *plugin, opal_list_t *from_files)
{
    mca_base_var_file_value_t *setting;
    char **names = NULL;

    for (char **variable = environ; *variable != NULL; variable++) {
        if (strncmp(*variable, ENVIRONMENT_PREFIX, strlen(ENVIRONMENT_PREFIX)) == 0) {
            const char *name = *variable + strlen(ENVIRONMENT_PREFIX);

            add_name(&names, plugin, name, strcspn(name, "="));
        }
    }
    OPAL_LIST_FOREACH (setting, from_files, mca_base_var_file_value_t) {
        add_name(&names, plugin, setting->mbvfv_var, strlen(setting->mbvfv_var));
    }
    return names;
}

static void warn_of_unregistered(const plugin_t *plugin, char **names)
{
    for (int i = 0; i < opal_argv_count(names); i++) {
        if (!xhd_is_parameter(names[i])) {
            xhd_error(0,
                      "%.100s is no parameter of xhd, and is ignored. ompi_info --param %s %s "
                      "--level 9 lists the parameters",
                      names[i], plugin->framework->framework_name, plugin->name);
        }
    }
}

static bool is_installed_but_not_loaded(const plugin_t *plugin)
{
    mca_base_component_repository_item_t *item;
    opal_list_t *installed;

    if (mca_base_component_repository_get_components(plugin->framework, &installed) !=
        OPAL_SUCCESS) {
        return false;
    }
    OPAL_LIST_FOREACH (item, installed, mca_base_component_repository_item_t) {
        if (strcmp(item->ri_name, plugin->name) == 0) {
            return item->ri_dlhandle == NULL;
        }
    }
    return false;
}

/* A plugin that the job leaves out has registered nothing, so it is loaded for a moment. */
static void check(const plugin_t *plugin, opal_list_t *from_files)
{
    char **names = unregistered_names(plugin, from_files);
    mca_base_framework_t copy = *plugin->framework;

    OBJ_CONSTRUCT(&copy.framework_components, opal_list_t);
    OBJ_CONSTRUCT(&copy.framework_failed_components, opal_list_t);
    if (names != NULL && is_installed_but_not_loaded(plugin)) {
        copy.framework_selection = plugin->name;
        mca_base_framework_components_register(&copy, MCA_BASE_REGISTER_DEFAULT);
    }
    warn_of_unregistered(plugin, names);
    mca_base_framework_components_close(&copy, NULL);
    OPAL_LIST_DESTRUCT(&copy.framework_failed_components);
    OBJ_DESTRUCT(&copy.framework_components);
    opal_argv_free(names);
}

void xhd_warn_of_typos(void)
{
    opal_list_t from_files;

    if (xhd_world_rank() != 0) {
        return;
    }
    OBJ_CONSTRUCT(&from_files, opal_list_t);
    read_files("mca_base_param_files", &from_files);
    read_files("mca_base_override_param_file", &from_files);
    read_files("mca_base_envar_file_prefix", &from_files); /* mpirun --tune */
    check(&(plugin_t){&ompi_coll_base_framework, "xhd", "coll_xhd"}, &from_files);
    check(&(plugin_t){&opal_btl_base_framework, "xgdr", "btl_xgdr"}, &from_files);
    OPAL_LIST_DESTRUCT(&from_files);
}
