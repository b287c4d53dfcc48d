/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of an endpoint: its record, its queue pair, and the handshake that connects that. */
#ifndef XGDR_NET_CONNECT_H
#define XGDR_NET_CONNECT_H

#include "mca/btl/xgdr/net/endpoint.h"

/* The rail's one endpoint for that port; NULL if memory is short. It lasts as long as the rail, so
 * the NIC can still send again what the peer has not acknowledged. `rank` is for messages. */
xgdr_endpoint_t *xgdr_endpoint_find(xgdr_rail_t *rail, const xgdr_port_address_t *peer, int rank);

/* A new endpoint that leads back to the rail itself and that nobody else finds. */
xgdr_endpoint_t *xgdr_endpoint_loopback(xgdr_rail_t *rail);

/* Starts the handshake unless it has started. Does not wait. */
void xgdr_connect(xgdr_endpoint_t *endpoint);

/* ---- For the rest of net/ ---- */

/* Moves to XGDR_FAILED, which flushes the queue pair, and tells the peer if it can. */
void xgdr_disconnect(xgdr_endpoint_t *endpoint);

void xgdr_endpoint_free(xgdr_endpoint_t *endpoint);

/* Greets again or gives up, if a handshake has had no answer. */
void xgdr_connect_retry(xgdr_endpoint_t *endpoint, int64_t now);

/* Closing is also right after a failed opening. */
bool xgdr_datagrams_open(xgdr_rail_t *rail, xhd_reason_t *why_not);
void xgdr_datagrams_close(xgdr_rail_t *rail);

/* Answers the greetings that have come. */
void xgdr_datagrams_poll(xgdr_rail_t *rail);

#endif
