/* SPDX-License-Identifier: BSD-3-Clause */
/* An endpoint is one reliable queue pair between a rail and a peer's port: its record, and its end.
 */
#ifndef XGDR_NET_ENDPOINT_H
#define XGDR_NET_ENDPOINT_H

#include "mca/btl/xgdr/net/rail.h"

#define XGDR_LABEL_BITS 22

typedef enum {
    XGDR_CREDITS,       /* nothing else; the one kind that costs no credit */
    XGDR_FRAGMENT,      /* of the PML, labelled with its tag */
    XGDR_QUEUE_MESSAGE, /* between two chunk queues, labelled with its own kind */
    XGDR_CHUNK,         /* an RDMA write, labelled with the receiving queue's ticket */
    XGDR_KINDS
} xgdr_kind_t;

/* connect.c draws how they follow each other. */
typedef enum {
    XGDR_IDLE,
    XGDR_CALLING,
    XGDR_ACCEPTED,
    XGDR_CONNECTED,
    XGDR_FAILED
} xgdr_connection_t;

typedef struct xgdr_endpoint xgdr_endpoint_t;

typedef struct xgdr_work {
    xgdr_task_t task;
    struct xgdr_request {
        enum ibv_wr_opcode opcode;
        xgdr_kind_t kind; /* with the label, for opcodes with immediate data */
        uint32_t label;
        uint32_t key, remote_key;
        char *data;
        size_t bytes; /* only plain writes and reads may exceed the endpoint's max_transfer */
        uint64_t remote, compare_or_add, swap;

        /* Called once, under the lock, when the NIC has let go of the data: perhaps at once, and
         * perhaps by the watcher's thread. It must not post work. */
        void (*done)(struct xgdr_work *work, bool succeeded);
    } request;
} xgdr_work_t;

struct xgdr_endpoint {
    xgdr_link_t link; /* among the rail's starved */
    xgdr_rail_t *rail;
    struct ibv_qp *qp;
    xgdr_connection_t state;
    uint32_t depth, inline_bytes, max_transfer;

    /* Work requests are numbered from 1. The ring holds, for those in flight, whom to tell. */
    uint64_t posted, signalled, retired;
    uint64_t last_payload; /* the last request that was neither a probe nor bare credits */
    xgdr_work_t **ring;
    xgdr_fifo_t backlog;
    int credits, owed;
    bool starved;
    int64_t silence; /* seconds that this process has waited in MPI without a word from the peer */
    bool heard;      /* since the last round of probes */

    /* Set while the PML routes traffic here. Called under the lock, perhaps by the watcher. */
    void (*on_loss)(xgdr_endpoint_t *endpoint);
    xgdr_task_t loss; /* for that function to defer */

    xgdr_port_address_t peer;
    int rank;
    struct ibv_ah *route;
    uint8_t mtu_in, mtu_out; /* of the path from the peer and to it; 0 while unknown */
    uint8_t longest_greeting, times_heard; /* as an MTU: on the way to mtu_in */
    int64_t called_at, next_call;          /* milliseconds */
    xhd_reason_t trouble;                  /* why it failed, or why it has not connected yet */
    bool was_connected, broke_protocol, reported;
    bool sent_trial, got_trial; /* of its use as a stripe of chunk queues */
    xgdr_endpoint_t *next;
};

static inline bool xgdr_endpoint_is_in_our_job(const xgdr_endpoint_t *endpoint)
{
    return endpoint->peer.job == endpoint->rail->port->address.job;
}

static inline bool xgdr_endpoint_is_connecting(const xgdr_endpoint_t *endpoint)
{
    return endpoint->state == XGDR_CALLING || endpoint->state == XGDR_ACCEPTED;
}

/* The rail's one endpoint for that port; NULL if memory is short. It lasts as long as the rail, so
 * the NIC can still send again what the peer has not acknowledged. `rank` is for messages. */
xgdr_endpoint_t *xgdr_endpoint_find(xgdr_rail_t *rail, const xgdr_port_address_t *peer, int rank);

/* A new endpoint that leads back to the rail itself and that nobody else finds. */
xgdr_endpoint_t *xgdr_endpoint_loopback(xgdr_rail_t *rail);

/* Stops the NIC's traffic with the peer, for good; all work then ends with an error. What has
 * arrived is still delivered. Prints nothing, since a peer that nobody needs may go away. */
void xgdr_endpoint_fail(xgdr_endpoint_t *endpoint, const char *cause);

/* The same for a peer that has sent something wrong. Nothing more of that peer is delivered. */
void xgdr_endpoint_reject(xgdr_endpoint_t *endpoint, const char *what);

/* Prints why the endpoint failed, the first time. */
void xgdr_endpoint_report(xgdr_endpoint_t *endpoint);

/* ---- For the rest of net/ ---- */

void xgdr_endpoint_enter(xgdr_endpoint_t *endpoint, xgdr_connection_t state);

/* Tells the peer our state, in a packet that is padded to so many bytes. */
void xgdr_endpoint_greet(xgdr_endpoint_t *endpoint, size_t bytes, bool wants_answer);

/* Ends the work requests up to this number. */
void xgdr_endpoint_retire(xgdr_endpoint_t *endpoint, uint64_t number, bool succeeded);

/* Ends a failed endpoint's backlog, unless the NIC may still use its head. */
void xgdr_endpoint_drain(xgdr_endpoint_t *endpoint);

/* Fails all endpoints of the rail, now and later, without relying on another completion. */
void xgdr_endpoints_abandon(xgdr_rail_t *rail, const char *cause);

/* Afterwards the NIC holds no buffer. */
void xgdr_endpoints_free(xgdr_rail_t *rail);

#endif
