/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/lock.h"

atomic_int xhd_background_calls;
