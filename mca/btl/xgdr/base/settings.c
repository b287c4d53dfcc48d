/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/base/settings.h"

xgdr_settings_t xgdr_settings;
xgdr_counters_t xgdr_count;
