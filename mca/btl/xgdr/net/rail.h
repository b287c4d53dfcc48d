/* SPDX-License-Identifier: BSD-3-Clause */
/* A rail is a port in use: one completion queue and one shared receive queue for all its peers. */
#ifndef XGDR_NET_RAIL_H
#define XGDR_NET_RAIL_H

#include "mca/btl/xgdr/net/lock.h"

#include "opal/class/opal_hash_table.h"

#include "mca/btl/xgdr/base/settings.h"
#include "mca/btl/xgdr/net/datagram.h"

/* What a message may hold beyond btl_xgdr_max_send_size: the header of a chunk queue. */
#define XGDR_HEADROOM 64

/* A buffer of the shared receive queue. Once it is filled, its handler passes it to xgdr_consume()
 * in the end. */
typedef struct {
    xgdr_task_t task;
    struct xgdr_endpoint *endpoint;
    uint32_t label, bytes;
} xgdr_arrival_t;

typedef struct {
    xgdr_link_t link;
    xgdr_port_t *port;
    int index; /* below XGDR_MAX_PORTS */
    xgdr_domain_t domain;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    xgdr_pool_t receives;

    int slots, free_slots; /* for work requests, so that the completion queue cannot overrun */
    xgdr_fifo_t starved;   /* endpoints that wait for a slot */

    struct xgdr_endpoint *endpoints;
    opal_hash_table_t by_peer, by_qp;
    int connecting;
    xgdr_datagrams_t datagrams;

    pthread_t watcher;
    int alarm; /* an eventfd that wakes the watcher */
    bool is_watched;
    bool was_polled; /* since the watcher's last round of probes */

    bool has_failed; /* for good; its completion queue is not polled any more */
    xhd_reason_t trouble;

    int least_mtu;                 /* of its connections, for the report */
    uint64_t work_requests, bytes; /* that it has posted */
} xgdr_rail_t;

/* Creates the queues, sized by the device's limits, and completes the port's address. */
xgdr_rail_t *xgdr_rail_open(xgdr_port_t *port, int index, xhd_reason_t *why_not);

/* Follows the end of its watcher and its endpoints, and the release of all registrations. */
void xgdr_rail_free(xgdr_rail_t *rail);

/* Answers IBV_EVENT_SRQ_LIMIT_REACHED. A queue that cannot grow only makes senders wait. */
void xgdr_rail_grow_receives(xgdr_rail_t *rail);

/* Gives a buffer to the shared receive queue. */
bool xgdr_rail_post_receive(xgdr_rail_t *rail, xgdr_item_t *slot, xhd_reason_t *why_not);

#endif
