/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/lock.h"

pthread_mutex_t xgdr_mutex = PTHREAD_MUTEX_INITIALIZER;
xgdr_fifo_t xgdr_tasks;
