/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The traffic of connected endpoints: slots, credits, signalling and completions. Work is never
 * refused: it waits in the endpoint's backlog, in order, for the connection, a slot or a credit.
 *
 * The 32 bits of a message's immediate data hold a kind, the credits that go back to the peer, and
 * a label whose meaning depends on the kind.
 */
#ifndef XGDR_NET_TRAFFIC_H
#define XGDR_NET_TRAFFIC_H

#include "mca/btl/xgdr/net/endpoint.h"

#define XGDR_POLL_BATCH 16

/* Set by the BTL and by the chunk queues, and called under the lock. */
extern void (*xgdr_handlers[XGDR_KINDS])(xgdr_arrival_t *arrival);

/* Whether a message would go on the wire at once. */
bool xgdr_is_clear(const xgdr_endpoint_t *endpoint);

/* Frees the receive buffer, which earns the peer a credit. */
void xgdr_consume(xgdr_arrival_t *arrival);

/* Handles up to XGDR_POLL_BATCH completions, and returns their number. */
int xgdr_poll(xgdr_rail_t *rail);

/* ---- For the rest of net/ ---- */

/* Posts what has been waiting in the backlog and now can go. */
void xgdr_pump(xgdr_endpoint_t *endpoint);

/* Asks the peer's NIC whether the connection stands. No answer fails the endpoint. */
void xgdr_probe(xgdr_endpoint_t *endpoint);

#endif
