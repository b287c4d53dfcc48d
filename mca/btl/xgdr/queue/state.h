/* SPDX-License-Identifier: BSD-3-Clause */
/* The records of one chunk queue's state machines, which machine.h explains. */
#ifndef XGDR_QUEUE_STATE_H
#define XGDR_QUEUE_STATE_H

#include <stdbool.h>
#include <stdint.h>

#include "mca/btl/xgdr/base/fifo.h"
#include "mca/btl/xgdr/base/windows.h"

/* Chunks travel on stripes, which are connections that the receiver numbers. Each keeps its own
 * order. Stripe 0 also carries all messages. There is room for the rails of two GPUs. */
#define XGDR_MAX_STRIPES (2 * XGDR_MAX_RAILS)

typedef enum {
    XGDR_ANNOUNCE,
    XGDR_SHORT, /* the payload follows */
    XGDR_OFFER,
    XGDR_STOP,    /* the queue has failed and will write no more; say when you will not either */
    XGDR_STOPPED, /* the same, needing no answer */

    /* Not for the machines: stripes.h explains these. */
    XGDR_PORTS,
    XGDR_STRIPE,
    XGDR_TRIAL
} xgdr_header_kind_t;

typedef enum {
    XGDR_SOUND,
    XGDR_BROKEN_BY_USER,
    XGDR_LOCAL_FAULT, /* a service has failed */
    XGDR_PEER_FAULT,
    XGDR_PEER_LOST,
    XGDR_MISMATCH, /* of the two ends' lengths or stamps */
    XGDR_BAD_HEADER
} xgdr_fault_t;

typedef struct {
    uint64_t address;
    uint32_t key, ticket; /* the ticket names the receiving queue */
} xgdr_target_t;

typedef struct {
    uint32_t to, from;               /* channels */
    uint64_t sequence, stamp, bytes; /* of the whole transfer */
    uint32_t kind;
    uint16_t fault, stripe;
    union {
        uint64_t length; /* of an offer, which continues where the last one ended */
        uint64_t chunks; /* that a queue has written in all before it stops */
    };
    xgdr_target_t target;
} xgdr_header_t;

/* A message that has come, and waits for its transfer. */
typedef struct {
    xgdr_link_t link;
    xgdr_header_t header;
    char *payload;
} xgdr_message_t;

/* In this order for each direction, which the ordering guards rely on. */
typedef enum {
    XGDR_QUEUED,
    XGDR_AWAITING_RECEIVER, /* sends only */
    XGDR_AWAITING_EVENT,
    XGDR_ISSUING,  /* cutting and posting chunks, or offering targets */
    XGDR_POSTING,  /* sends only: all chunks are cut, and some wait for their copy or their turn */
    XGDR_MOVING,   /* all of that is done */
    XGDR_FLUSHING, /* receives only */
    XGDR_DRAINING, /* after a fault */
    XGDR_DONE
} xgdr_state_t;

typedef struct {
    xgdr_link_t link;
    char *buffer;
    size_t bytes;
    uint64_t stamp;
    bool sending, synchronous, on_device, awaits_event;

    /* The machine's; zero at first. */
    bool announced, staged, failed;
    bool awaits_announcement; /* which a chunk has overtaken */
    uint8_t stripe;           /* of the next registration, chunk or offer */
    uint8_t stripes;          /* a set: those on which a receive has yet to make an offer */
    xgdr_state_t state;
    uint64_t sequence;
    size_t started;                   /* bytes given to chunks, or offered */
    size_t moved;                     /* bytes posted, or landed */
    size_t awaited[XGDR_MAX_STRIPES]; /* bytes offered that have not landed */
    int in_flight;                    /* work requests */
    xgdr_fifo_t chunks;
    xgdr_message_t *message; /* with its short payload */
    uint64_t message_copy;
} xgdr_transfer_t;

typedef struct {
    xgdr_link_t link;
    xgdr_transfer_t *transfer;
    char *stage; /* NULL if the NIC reaches the transfer's buffer itself */
    size_t offset, length;
    uint8_t stripe;
    bool copying;  /* to or from the stage, or has been */
    uint64_t copy; /* what xgdr_start_copy() gave */
    xgdr_target_t target;
} xgdr_chunk_t;

/* One direction. */
typedef struct {
    xgdr_fifo_t transfers, messages;
    uint64_t submitted; /* transfers so far */
    uint64_t heard;     /* transfers that the peer's messages have come as far as */
    bool has_failed;    /* a transfer has finished with a fault */
    int staging;        /* chunks */
    uint64_t chunks;    /* written so far, or landed */
} xgdr_lane_t;

/* All zeroes but for the five sizes is a new one. */
typedef struct {
    size_t short_size, peer_short_size, chunk_size, staging_size, stripe_size;
    unsigned stripes; /* the set on which receives may make offers; if it is empty, stripe 0 */
    size_t lead[XGDR_MAX_STRIPES]; /* bytes offered on each beyond those on the least used */
    uint8_t last_stripe;           /* of the peer's offers */
    xgdr_lane_t sends, receives;
    xgdr_fault_t fault;
    bool owes_stop;       /* the peer has not been told of the fault yet */
    bool peer_stopped;    /* it will write no more */
    uint64_t peer_chunks; /* that it wrote before, some of which its word may have overtaken */
} xgdr_machine_t;

static inline xgdr_lane_t *xgdr_lane_of(xgdr_machine_t *machine, const xgdr_transfer_t *transfer)
{
    return transfer->sending ? &machine->sends : &machine->receives;
}

/* Fails all transfers, now and later. The peer is told when the machine next runs.
 * The first fault is kept, except that a local one ends the receives which a lost peer left whole.
 * Returns whether this one is kept. */
static inline bool xgdr_set_fault(xgdr_machine_t *machine, xgdr_fault_t fault)
{
    const bool is_first = machine->fault == XGDR_SOUND;

    if (!is_first && (machine->fault != XGDR_PEER_LOST || fault != XGDR_LOCAL_FAULT)) {
        return false;
    }
    machine->fault = fault;
    machine->owes_stop = is_first;
    return true;
}

/* The connections are down, so nothing can be told and nothing more can land. Receives whose data
 * has all arrived still succeed, up to the first one that lacks some. */
static inline void xgdr_sever(xgdr_machine_t *machine)
{
    machine->peer_stopped = true;
    machine->peer_chunks = 0;
    if (machine->fault == XGDR_SOUND) {
        machine->fault = XGDR_PEER_LOST;
    }
}

/* The NIC has let go of a chunk that xgdr_write() was given, whether or not it arrived. */
static inline void xgdr_mark_written(xgdr_machine_t *machine, const xgdr_chunk_t *chunk)
{
    chunk->transfer->in_flight--;
    machine->sends.staging -= chunk->stage != NULL;
}

#endif
