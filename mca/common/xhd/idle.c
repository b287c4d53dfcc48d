/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/idle.h"

_Thread_local bool xhd_is_in_blocking_call;

void xhd_progress_briefly(void)
{
    xhd_is_in_blocking_call = true;
    opal_progress();
    xhd_is_in_blocking_call = false;
}
