/* SPDX-License-Identifier: BSD-3-Clause */
/* A rail is a port in use: one completion queue and one shared receive queue for all its peers. */
#ifndef XGDR_NET_RAIL_H
#define XGDR_NET_RAIL_H

#include "mca/btl/xgdr/net/memory.h"

#include <pthread.h>

#include "opal/class/opal_hash_table.h"

#include "mca/btl/xgdr/net/port.h"
#include "mca/btl/xgdr/settings.h"

/* What a message may hold beyond btl_xgdr_max_send_size: the header of a chunk queue. */
#define XGDR_HEADROOM 64

/* A rail's queue pair for connection requests. */
typedef struct {
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    xgdr_pool_t pool;
} xgdr_datagrams_t;

typedef struct {
    pthread_t thread;
    int alarm; /* an eventfd */
    bool running;
} xgdr_watcher_t;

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
    xgdr_watcher_t watcher;
    uint64_t work_requests;
} xgdr_rail_t;

xgdr_rail_t *xgdr_rail_start(xgdr_port_t *port, int index, xhd_reason_t *why_not);

/* Ends all traffic: afterwards the NIC holds no buffer. Takes the transport's lock itself. */
void xgdr_rail_halt(xgdr_rail_t *rail);

/* Follows xgdr_rail_halt() and the release of all registrations. */
void xgdr_rail_free(xgdr_rail_t *rail);

/* Handles one batch of completions, and returns their number. */
int xgdr_rail_poll(xgdr_rail_t *rail);

/* Gives a buffer back to the shared receive queue. */
void xgdr_rail_repost(xgdr_rail_t *rail, xgdr_item_t *slot);

/* For a rail that may still hold buffers and will never say so. Prints, and ends the job. */
__attribute__((noreturn)) void xgdr_rail_panic(const xgdr_rail_t *rail, const char *cause);

#endif
