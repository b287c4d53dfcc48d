/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each rail has a thread that sleeps until there is a greeting, an asynchronous event or a timer.
 * It lets a rank accept connections while it computes, so that silence means trouble, and it keeps
 * clocks and system calls out of the polling loop. It never calls back into Open MPI's PML.
 */
#ifndef XGDR_NET_WATCHER_H
#define XGDR_NET_WATCHER_H

#include "mca/btl/xgdr/net/rail.h"

bool xgdr_watcher_start(xgdr_rail_t *rail, xhd_reason_t *why_not);

/* Takes the lock itself. */
void xgdr_watcher_stop(xgdr_rail_t *rail);

#endif
