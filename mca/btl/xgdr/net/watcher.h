/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each rail has a thread that sleeps until there is a greeting, an asynchronous event or a timer.
 * It lets a rank accept connections while it computes, so that silence means trouble, and it keeps
 * clocks and system calls out of the polling loop. It never calls back into Open MPI's PML.
 */
#ifndef XGDR_NET_WATCHER_H
#define XGDR_NET_WATCHER_H

#include "mca/btl/xgdr/net/rail.h"

/* How often the thread looks at handshakes while there are any. */
#define XGDR_RETRY_MS 100

bool xgdr_watcher_start(xgdr_rail_t *rail, xhd_reason_t *why_not);

/* Takes the transport's lock itself. */
void xgdr_watcher_stop(xgdr_rail_t *rail);

void xgdr_watcher_wake(xgdr_rail_t *rail);

/* Milliseconds on a clock that is never set. */
int64_t xgdr_now(void);

#endif
