/* SPDX-License-Identifier: BSD-3-Clause */
/* The path of a call that is not made, from the code that would choose it. */
#ifndef XHD_ENGINE_FORECAST_H
#define XHD_ENGINE_FORECAST_H

#include "mca/coll/xhd/engine/call.h"
#include "mca/coll/xhd/xhd_extension.h"

/* Takes every resource for granted. Returns false when out of memory. */
bool xhd_forecast(const xhd_settings_t *settings, const xhd_scenario_t *scenario, xhd_path_t *path);

#endif
