/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/idle.h"

_Thread_local bool xhd_is_in_blocking_call;
