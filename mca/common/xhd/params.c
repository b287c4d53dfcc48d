/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/params.h"

#include <string.h>

#include "opal/constants.h"
#include "opal/util/argv.h"

static const char *text_of(const xhd_parameters_t *table, int i)
{
    return table->typed[i] != NULL ? xhd_trim(table->typed[i]) : "";
}

int xhd_parameters_register(const xhd_parameters_t *table, const mca_base_component_t *component)
{
    for (int i = 0; i < table->count; i++) {
        const xhd_parameter_t *row = &table->rows[i];

        table->typed[i] = (char *)row->fallback;
        const int index = mca_base_component_var_register(
            component, row->name, row->help, MCA_BASE_VAR_TYPE_STRING, NULL, 0, 0, row->level,
            MCA_BASE_VAR_SCOPE_READONLY, &table->typed[i]);
        if (index < 0) {
            return index;
        }
        if (row->text != NULL) {
            *row->text = text_of(table, i);
        }
    }
    return OPAL_SUCCESS;
}

bool xhd_parameters_read(const xhd_parameters_t *table, int first, int end)
{
    bool all_valid = true;

    for (int i = first; i < end; i++) {
        const xhd_parameter_t *row = &table->rows[i];
        const char *text = text_of(table, i);
        char valid[1024];

        if (row->value != NULL && !xhd_parse(&row->syntax, text, row->value)) {
            xhd_describe_syntax(&row->syntax, valid, sizeof valid);
            all_valid = xhd_error(false, "%s_%s is \"%.100s\"; valid values are %s", table->prefix,
                                  row->name, text, valid);
        }
    }
    return all_valid;
}

bool xhd_parameter_is_default(const xhd_parameters_t *table, const char *name)
{
    mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;

    mca_base_var_get_value(mca_base_var_find(NULL, table->prefix, NULL, name), NULL, &source, NULL);
    return source == MCA_BASE_VAR_SOURCE_DEFAULT;
}

void xhd_parameters_write_deciding(const xhd_parameters_t *table, FILE *stream)
{
    for (int i = 0; i < table->count; i++) {
        const xhd_parameter_t *row = &table->rows[i];

        if (xhd_parameter_decides(row) && strcmp(text_of(table, i), row->fallback) != 0) {
            fprintf(stream, "%s=%s\n", row->name, text_of(table, i));
        }
    }
}

bool xhd_is_parameter(const char *name)
{
    int index;

    return mca_base_var_find_by_name(name, &index) == OPAL_SUCCESS;
}

/* Through functions alone, since Open MPI's record of a parameter may have another layout. */
static void *storage_of(const char *name)
{
    void *storage = NULL;
    int index;

    if (mca_base_var_find_by_name(name, &index) == OPAL_SUCCESS) {
        mca_base_var_get_value(index, (const void *)&storage, NULL, NULL);
    }
    return storage;
}

const char *xhd_text_parameter(const char *name)
{
    const char **text = storage_of(name);

    return text != NULL && *text != NULL ? *text : "";
}

int *xhd_int_parameter(const char *name)
{
    return storage_of(name);
}

int xhd_count_selected(const char *selection, const char *name, int *of_that_name)
{
    char **names =
        selection != NULL && selection[0] != '^' ? opal_argv_split(selection, ',') : NULL;
    int count = 0;

    for (*of_that_name = 0; names != NULL && names[count] != NULL; count++) {
        *of_that_name += strcmp(names[count], name) == 0;
    }
    opal_argv_free(names);
    return count;
}

bool xhd_is_named(const char *framework, const char *component)
{
    int times;

    xhd_count_selected(xhd_text_parameter(framework), component, &times);
    return times > 0;
}
