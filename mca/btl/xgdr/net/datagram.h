/* SPDX-License-Identifier: BSD-3-Clause */
/* A rail's unreliable datagram queue pair, which carries the greetings of connect.c. */
#ifndef XGDR_NET_DATAGRAM_H
#define XGDR_NET_DATAGRAM_H

#include "mca/btl/xgdr/net/memory.h"
#include "mca/btl/xgdr/net/port.h"

typedef struct {
    uint64_t to; /* the id of a port's address */
    xgdr_port_address_t from;
    int32_t rank;
    uint32_t qp;
    uint8_t state;
    uint8_t mtu;          /* of the path from the addressee to the sender; 0 while it is unknown */
    uint8_t wants_answer; /* even between two that are connected */
    uint8_t unused[5];
} xgdr_greeting_t;

typedef struct {
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    xgdr_pool_t pool;
    xgdr_pool_t padding_pool;
    xgdr_item_t *padding; /* what follows every greeting, coming or going */
} xgdr_datagrams_t;

/* Completes the port's address. Closing is also right after a failed opening. */
bool xgdr_datagrams_open(xgdr_datagrams_t *datagrams, xgdr_port_t *port, xgdr_domain_t *domain,
                         xhd_reason_t *why_not);
void xgdr_datagrams_close(xgdr_datagrams_t *datagrams);

/* Pads the greeting to a packet of so many bytes, if that is more. A greeting that cannot be sent
 * is as good as lost. */
void xgdr_datagrams_send(xgdr_datagrams_t *datagrams, struct ibv_ah *route, uint32_t peer_qp,
                         const xgdr_greeting_t *greeting, size_t bytes);

/* Takes the next greeting and returns its length with the padding, or 0 if none has come. */
size_t xgdr_datagrams_receive(xgdr_datagrams_t *datagrams, xgdr_greeting_t *greeting);

#endif
