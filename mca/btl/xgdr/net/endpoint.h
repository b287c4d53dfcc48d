/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An endpoint is one reliable queue pair between a rail and a peer's port. Work is never refused:
 * it waits in the endpoint's backlog, in order, for the connection, a slot or a credit.
 *
 * Messages have no header. Their 32 bits of immediate data hold a kind, the credits that go back to
 * the peer, and a label whose meaning depends on the kind.
 */
#ifndef XGDR_NET_ENDPOINT_H
#define XGDR_NET_ENDPOINT_H

#include "mca/btl/xgdr/net/rail.h"

#define XGDR_LABEL_BITS 22

typedef enum {
    XGDR_CREDITS,  /* nothing else; the one kind that costs no credit */
    XGDR_FRAGMENT, /* of the PML, labelled with its tag */
    XGDR_NOTE,     /* between two chunk queues, labelled with its own kind */
    XGDR_CHUNK,    /* an RDMA write, labelled with the receiving queue's ticket */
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

/* Something to do once the transport's lock is free. */
typedef struct xgdr_task {
    xgdr_item_t item;
    void (*run)(struct xgdr_task *task);
} xgdr_task_t;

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

/* A filled receive buffer. Its handler passes it to xgdr_endpoint_consume() in the end. */
typedef struct {
    xgdr_task_t task;
    xgdr_endpoint_t *endpoint;
    uint32_t label, bytes;
} xgdr_arrival_t;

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
    bool heard;       /* since the last round of probes */
    bool carries_pml; /* so its failure ends the job */

    xgdr_port_address_t peer;
    int rank;
    struct ibv_ah *route;
    int64_t called_at, next_call; /* milliseconds */
    xhd_reason_t trouble;         /* why it failed, or why it has not connected yet */
    bool was_connected, reported;
    xgdr_endpoint_t *next;
};

/* Connects at first use. */
void xgdr_endpoint_post(xgdr_endpoint_t *endpoint, xgdr_work_t *work);

/* Whether a message would go on the wire at once. */
bool xgdr_endpoint_is_clear(const xgdr_endpoint_t *endpoint);

/* Frees the receive buffer, which earns the peer a credit. */
void xgdr_endpoint_consume(xgdr_arrival_t *arrival);

/* Stops the NIC's traffic with the peer, for good; all work then ends with an error. Prints
 * nothing, since a peer that nobody needs any more may go away. */
void xgdr_endpoint_fail(xgdr_endpoint_t *endpoint, const char *cause);

/* Prints why the endpoint failed, the first time. */
void xgdr_endpoint_report(xgdr_endpoint_t *endpoint);

/* ---- For the rest of net/ ---- */

/* Posts what has been waiting and now can go. */
void xgdr_endpoint_pump(xgdr_endpoint_t *endpoint);

void xgdr_endpoint_complete(xgdr_endpoint_t *endpoint, const struct ibv_wc *completion);

/* Whether a peer of another job may still be waiting for something that we have sent. */
bool xgdr_endpoint_must_linger(const xgdr_endpoint_t *endpoint);

/* If nothing has shown since the last call that the peer is alive, asks its NIC. */
void xgdr_endpoint_probe(xgdr_endpoint_t *endpoint);

#endif
