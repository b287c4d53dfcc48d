/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tables of MCA parameters. All are registered as text and read here, because Open MPI's own reader
 * takes "lots" for 0, "1.5m" for 1 and "256 k" for 256 without a word.
 */
#ifndef XHD_COMMON_PARAMS_H
#define XHD_COMMON_PARAMS_H

#include "opal_config.h"

#include <stdio.h>

#include "opal/mca/base/mca_base_var.h"

#include "mca/common/xhd/message.h"
#include "mca/common/xhd/parse.h"

#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)
#define GIB ((int64_t)1 << 30)

#define SIZE(low, high) .syntax = {.kind = XHD_SIZE, .least = (low), .most = (high)}
#define SWITCH .syntax = {.kind = XHD_WORD, .words = xhd_switch_words}

typedef struct {
    const char *name;
    int64_t *value;
    const char **text; /* instead of a value */
    const char *fallback;
    xhd_syntax_t syntax;
    bool local; /* ranks may differ in it */
    mca_base_var_info_lvl_t level;
    const char *help;
} xhd_parameter_t;

typedef struct {
    const char *prefix;
    const xhd_parameter_t *rows;
    char **typed; /* one for each row; Open MPI owns the strings */
    int count;
} xhd_parameters_t;

/* Also fills in the parameters that are text. */
int xhd_parameters_register(const xhd_parameters_t *table, const mca_base_component_t *component);

/* Reads the rows from `first` to before `end`, and prints each that is wrong. */
bool xhd_parameters_read(const xhd_parameters_t *table, int first, int end);

/* Whether the user has left a parameter unset. Takes its name without the prefix. */
bool xhd_parameter_is_default(const xhd_parameters_t *table, const char *name);

/* Whether the parameter decides a call's path, so that all ranks must agree in it. */
static inline bool xhd_parameter_decides(const xhd_parameter_t *row)
{
    return row->value != NULL && !row->local;
}

/* Writes a line of name=value for each deciding parameter that is not at its default. */
void xhd_parameters_write_deciding(const xhd_parameters_t *table, FILE *stream);

/* These three take the full name of any MCA parameter, and work in any build of Open MPI. */
bool xhd_is_parameter(const char *name);

/* The value, or "" if the parameter has none or does not exist. */
const char *xhd_text_parameter(const char *name);

/* Where the value is kept, or NULL if there is no such parameter. */
int *xhd_int_parameter(const char *name);

/* Counts the components that a framework's selection includes, and those among them of one name. */
int xhd_count_selected(const char *selection, const char *name, int *of_that_name);

/* Whether `--mca FRAMEWORK ...`, or the same in a parameter file, includes a component by name. */
bool xhd_is_named(const char *framework, const char *component);

#endif
