/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/coll/xhd/coll_xhd_selection.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/constants.h"
#include "ompi/mca/coll/base/base.h"
#include "opal/mca/base/base.h"
#include "opal/util/argv.h"

#include "mca/common/xhd/params.h"

#define NAME "xhd"

/* Open MPI cuts every priority down to this, which is that of coll/monitoring. */
#define TOP_PRIORITY 100

bool mca_coll_xhd_has_priority(void)
{
    static char *priority;
    const int index =
        mca_base_var_register("ompi", "coll", NAME, "priority", NULL, MCA_BASE_VAR_TYPE_STRING,
                              NULL, 0, 0, OPAL_INFO_LVL_1, MCA_BASE_VAR_SCOPE_READONLY, &priority);
    const bool selects = priority != NULL && isdigit((unsigned char)*xhd_trim(priority));

    mca_base_var_deregister(index);
    return selects;
}

/* The user's list in Open MPI's strict form, and without xhd, which is loaded already. */
static char *selection_without_us(const char *companions)
{
    char *tidy = calloc(strlen(companions) + 1, 1), *end = tidy, *selection = NULL;
    char **kept = NULL;

    if (tidy == NULL) {
        return NULL;
    }
    for (const char *letter = companions; *letter != '\0'; letter++) {
        if (!isspace((unsigned char)*letter)) {
            *end++ = (char)tolower((unsigned char)*letter);
        }
    }
    char **names = opal_argv_split(tidy + (tidy[0] == '^'), ',');

    for (int i = 0; i < opal_argv_count(names); i++) {
        if (strcmp(names[i], NAME) != 0) {
            opal_argv_append_nosize(&kept, names[i]);
        }
    }
    if (tidy[0] == '^' || kept == NULL) {
        opal_argv_prepend_nosize(&kept, "^" NAME);
    }
    selection = opal_argv_join(kept, ',');
    opal_argv_free(kept);
    opal_argv_free(names);
    free(tidy);
    return selection;
}

/* Open MPI's own loader does the work, on a copy of the framework with another selection. */
int mca_coll_xhd_load_companions(const char *companions)
{
    mca_base_framework_t *framework = &ompi_coll_base_framework, copy = *framework;
    int ours, status = OMPI_ERR_OUT_OF_RESOURCE;

    if (xhd_count_selected(framework->framework_selection, NAME, &ours) != ours || ours == 0) {
        return OMPI_SUCCESS;
    }
    OBJ_CONSTRUCT(&copy.framework_components, opal_list_t);
    OBJ_CONSTRUCT(&copy.framework_failed_components, opal_list_t);
    copy.framework_selection = selection_without_us(companions);
    if (copy.framework_selection != NULL) {
        status = mca_base_framework_components_register(&copy, MCA_BASE_REGISTER_DEFAULT);
    }
    if (status == OMPI_SUCCESS) {
        status = mca_base_framework_components_open(&copy, MCA_BASE_OPEN_DEFAULT);
    }
    if (status == OMPI_SUCCESS) {
        /* Ahead of xhd, where the loop that is opening it has already been. */
        opal_list_join(&framework->framework_components,
                       opal_list_get_first(&framework->framework_components),
                       &copy.framework_components);
    } else {
        xhd_error(status,
                  "coll_xhd_companions is \"%.100s\"; valid values are names of installed coll "
                  "components, separated by commas, with one ^ in front to exclude them",
                  companions);
    }
    OPAL_LIST_DESTRUCT(&copy.framework_failed_components);
    OPAL_LIST_DESTRUCT(&copy.framework_components);
    free(copy.framework_selection);
    return status;
}

static int lesser(int a, int b)
{
    return a < b ? a : b;
}

static bool is_on(const char *parameter)
{
    const int *value = xhd_int_parameter(parameter);

    return value != NULL && *value != 0;
}

int mca_coll_xhd_yield_to_wrappers(int priority)
{
    int ceiling = TOP_PRIORITY - is_on("pml_monitoring_enable");

    if (is_on("coll_sync_barrier_before") || is_on("coll_sync_barrier_after")) {
        int *sync = xhd_int_parameter("coll_sync_priority");

        ceiling--;
        if (*sync <= priority &&
            xhd_parameter_is_default(&(xhd_parameters_t){.prefix = "coll_sync"}, "priority")) {
            *sync = lesser(priority, ceiling) + 1;
        }
    }
    return lesser(priority, ceiling);
}

bool mca_coll_xhd_is_wrapper(const char *name)
{
    return strcmp(name, "sync") == 0 || strcmp(name, "monitoring") == 0 ||
           strcmp(name, "cuda") == 0 || strcmp(name, "accelerator") == 0;
}

/* coll/self serves one rank alone, and coll/inter serves intercommunicators. */
static bool competes(const char *name)
{
    return strcmp(name, NAME) != 0 && strcmp(name, "self") != 0 && strcmp(name, "inter") != 0 &&
           !mca_coll_xhd_is_wrapper(name);
}

int mca_coll_xhd_standing(int priority)
{
    mca_base_component_list_item_t *item;
    int standing = 0;

    OPAL_LIST_FOREACH (item, &ompi_coll_base_framework.framework_components,
                       mca_base_component_list_item_t) {
        const char *name = item->cli_component->mca_component_name;
        char parameter[MCA_BASE_MAX_COMPONENT_NAME_LEN + sizeof "coll__priority"];

        snprintf(parameter, sizeof parameter, "coll_%s_priority", name);
        const int *theirs = xhd_int_parameter(parameter);

        if (theirs != NULL && competes(name)) {
            standing += (*theirs >= priority) + (lesser(*theirs, TOP_PRIORITY) > priority);
        }
    }
    return standing;
}
