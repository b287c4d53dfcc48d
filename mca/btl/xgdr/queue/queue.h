/* SPDX-License-Identifier: BSD-3-Clause */
/* The records of channels, queues and operations. All of it is under the transport's lock. */
#ifndef XGDR_QUEUE_QUEUE_H
#define XGDR_QUEUE_QUEUE_H

#include "mca/btl/xgdr/queue/xgdr_queues.h"

#include "mca/btl/xgdr/device/gpudirect.h"
#include "mca/btl/xgdr/queue/state.h"
#include "mca/common/xhd/gpu.h"

struct xgdr_channel {
    uint32_t id;             /* among this process's */
    xgdr_rail_set_t rails;   /* as its address names them */
    xgdr_rail_set_t nearest; /* to the GPU of its latest device buffer; at first the same */
    unsigned moves;          /* times that the nearest have changed */
    void *context;           /* of that buffer */
    xgdr_queue_t *queues;
    bool broken, quiet, reported;
    xhd_reason_t failure; /* of its first operation that failed */
};

/* The two channels that a queue joins, and the way between them. */
typedef struct {
    uint32_t own, peer;
    xgdr_endpoint_t *endpoint;
} xgdr_queue_name_t;

/* The connections that carry a queue's chunks. The first of each direction is the queue's own. */
typedef struct {
    xgdr_endpoint_t *in[XGDR_MAX_STRIPES], *out[XGDR_MAX_STRIPES];
    int in_count;
    unsigned wanted, told;   /* sets of `in`: to use once connected, and known to the peer */
    xgdr_port_list_t theirs; /* the peer's nearest */
    bool is_paired;          /* `wanted` follows from both ends' present lists */
    unsigned moves_told;     /* the channel's moves, when the peer last heard of them */
    xgdr_endpoint_t *lost;   /* the first whose failure has hit the queue */
} xgdr_stripes_t;

struct xgdr_queue {
    xgdr_link_t link; /* among the active */
    xgdr_machine_t machine;
    xgdr_queue_name_t name;
    int ticket, rank;
    bool active, severed;
    bool may_move; /* something has happened, or the machine waits for what only polling shows */
    xgdr_endpoint_t *endpoint;
    xgdr_stripes_t stripes;
    xgdr_channel_t *channel;
    xhd_reason_t trouble; /* behind XGDR_LOCAL_FAULT */
    xgdr_queue_t *next;   /* of the channel */
};

/* Our part of an operation. */
typedef struct {
    xgdr_transfer_t transfer;
    xgdr_keys_t *keys[XGDR_MAX_STRIPES];
    xhd_gpu_t *gpu; /* with the stream, from the first copy on */
    xhd_queue_t *stream;
    int status;
} xgdr_private_t;

_Static_assert(sizeof(xgdr_private_t) <= sizeof((xgdr_operation_t *)0)->opaque, "opaque size");

static inline xgdr_operation_t *xgdr_operation_of(xgdr_transfer_t *transfer)
{
    return XGDR_CONTAINER(transfer, xgdr_operation_t, opaque);
}

/* Transfers whose callbacks are due, in order. */
extern xgdr_fifo_t xgdr_finished;

extern xhd_reason_t xgdr_staging_reason;

/* Returns the status of a transfer that has failed. Prints at most one message for a channel, whose
 * user then knows that all of it has failed. */
int xgdr_queue_report(xgdr_queue_t *queue, const xgdr_transfer_t *transfer, xgdr_fault_t fault);

#endif
