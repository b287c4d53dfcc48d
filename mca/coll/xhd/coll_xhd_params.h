/* SPDX-License-Identifier: BSD-3-Clause */
/* The MCA parameters. */
#ifndef MCA_COLL_XHD_PARAMS_H
#define MCA_COLL_XHD_PARAMS_H

#include "ompi_config.h"

#include <stdbool.h>

#include "opal/mca/mca.h"

#include "mca/coll/xhd/request/settings.h"
#include "mca/common/xhd/params.h"

#define MCA_COLL_XHD_PRIORITY_AUTO (-2)

enum {
    MCA_COLL_XHD_REPORT_NONE,
    MCA_COLL_XHD_REPORT_FIRST,
    MCA_COLL_XHD_REPORT_ALL
};

typedef struct {
    int64_t priority, report, isa;
    int64_t collectives; /* a bit for each */
    const char *companions;
    xhd_settings_t settings;
    int world_rank; /* kept for the report, which is printed after Open MPI has forgotten it */
} mca_coll_xhd_params_t;

extern mca_coll_xhd_params_t mca_coll_xhd_params;
extern const xhd_parameters_t mca_coll_xhd_parameters;

/* Also fills in the parameters that are text. */
int mca_coll_xhd_params_register(const mca_base_component_t *component);

/* These print what is wrong. The priority comes alone, since a job that does not select xhd is not
 * to hear about the rest. */
bool mca_coll_xhd_params_read_priority(void);
bool mca_coll_xhd_params_read(void);

/* For the executor's sizes and numbers, by their names without the prefix: the job's value, or -1;
 * and changing it in a copy of the settings, if it is in range. */
int64_t mca_coll_xhd_params_get(const char *name);
bool mca_coll_xhd_params_change(xhd_settings_t *settings, const char *name, int64_t value);

#endif
