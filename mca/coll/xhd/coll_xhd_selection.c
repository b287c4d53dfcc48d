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

bool mca_coll_xhd_is_named(void)
{
    int ours;

    xhd_count_selected(ompi_coll_base_framework.framework_selection, NAME, &ours);
    return ours > 0;
}

bool mca_coll_xhd_is_asked_for(void)
{
    const char *priority = getenv("OMPI_MCA_coll_xhd_priority");
    int ours;

    xhd_count_selected(getenv("OMPI_MCA_coll"), NAME, &ours);
    return ours > 0 || (priority != NULL && isdigit((unsigned char)priority[0]));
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

/* These serve only one rank or two groups, or they pass each call on to the component below. */
static bool competes(const char *name)
{
    static const char *const others[] = {NAME, "self", "inter", "sync", "cuda", "accelerator"};

    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        if (strcmp(name, others[i]) == 0) {
            return false;
        }
    }
    return true;
}

/* Where a component keeps its priority, or NULL. */
static int *priority_of(const char *name)
{
    const mca_base_var_t *variable;
    const int index = mca_base_var_find("ompi", "coll", name, "priority");

    return mca_base_var_get(index, &variable) == OPAL_SUCCESS &&
                   variable->mbv_type == MCA_BASE_VAR_TYPE_INT
               ? &variable->mbv_storage->intval
               : NULL;
}

int mca_coll_xhd_standing(int priority)
{
    mca_base_component_list_item_t *item;
    int standing = 0;

    OPAL_LIST_FOREACH (item, &ompi_coll_base_framework.framework_components,
                       mca_base_component_list_item_t) {
        const char *name = item->cli_component->mca_component_name;
        const int *theirs = competes(name) ? priority_of(name) : NULL;

        if (theirs != NULL) {
            standing += (*theirs >= priority) + (*theirs > priority);
        }
    }
    return standing;
}
