/* SPDX-License-Identifier: BSD-3-Clause */
/* The handshake that connects an endpoint, and the probes that watch over it afterwards. */
#ifndef XGDR_NET_CONNECT_H
#define XGDR_NET_CONNECT_H

#include "mca/btl/xgdr/net/endpoint.h"

/* How often the watcher looks at handshakes while there are any. */
#define XGDR_RETRY_MS 100

/* Starts the handshake unless it has started. Does not wait. */
void xgdr_connect(xgdr_endpoint_t *endpoint);

/* Adds the work to the backlog, and connects at first use. */
void xgdr_post(xgdr_endpoint_t *endpoint, xgdr_work_t *work);

/* ---- For the watcher ---- */

/* Greets again or gives up, if a handshake has had no answer. */
void xgdr_connect_retry(xgdr_endpoint_t *endpoint, int64_t now);

/* Answers the greetings that have come. */
void xgdr_answer_greetings(xgdr_rail_t *rail);

/* One round of btl_xgdr_keepalive, for all endpoints of the rail. */
void xgdr_probe_silent_peers(xgdr_rail_t *rail);

#endif
