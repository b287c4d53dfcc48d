/* SPDX-License-Identifier: BSD-3-Clause */
/* For xhd-explain: the path of a call that is not made, from the table that would choose it. */
#ifndef XHD_EXECUTOR_EXPLAIN_H
#define XHD_EXECUTOR_EXPLAIN_H

#include "mca/coll/xhd/request/path.h"
#include "mca/coll/xhd/request/settings.h"
#include "mca/common/xhd/extension.h"

/* Takes every resource for granted. Returns false for an unknown collective, or out of memory. */
bool xhd_explain_path(const xhd_settings_t *settings, const xhd_scenario_t *scenario,
                      xhd_path_t *path);

#endif
