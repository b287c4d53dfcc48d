/* SPDX-License-Identifier: BSD-3-Clause */
/* The MCA parameters, and the report that one of them asks for. */
#ifndef MCA_BTL_XGDR_PARAMS_H
#define MCA_BTL_XGDR_PARAMS_H

#include "opal_config.h"

#include "opal/mca/mca.h"

enum {
    MCA_BTL_XGDR_REPORT_NONE,
    MCA_BTL_XGDR_REPORT_FIRST,
    MCA_BTL_XGDR_REPORT_ALL
};

int mca_btl_xgdr_params_register(const mca_base_component_t *component);

/* Fills in xgdr_settings, once. A bad value ends the job, so this waits until xgdr is needed. */
void mca_btl_xgdr_params_read(void);

/* Comes before the rails stop. */
void mca_btl_xgdr_report_print(void);

#endif
