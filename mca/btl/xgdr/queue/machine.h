/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The state machines of one chunk queue. They know nothing of verbs, CUDA or MPI: services.h is all
 * that they call, and this is all that calls them.
 *
 * The n-th send meets the peer's n-th receive. A long transfer goes
 *
 *     sender      ANNOUNCE -->                         chunk --> chunk --> ...
 *     receiver                 <-- OFFER (address, key)
 *
 * A receiver that can register its buffer offers all of it without waiting for the announcement,
 * and a sender that has the offer announces nothing. A receiver that stages offers one pinned chunk
 * at a time. A short transfer from host memory is a single SHORT note, unless it is
 * synchronous.
 */
#ifndef XGDR_QUEUE_MACHINE_H
#define XGDR_QUEUE_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

#include "mca/btl/xgdr/attempt.h"
#include "mca/btl/xgdr/fifo.h"

/* Transfers at the front of a lane that may hold resources, and staging chunks for all of them. */
#define XGDR_WINDOW 16
#define XGDR_STAGING_DEPTH 4

typedef enum {
    XGDR_ANNOUNCE,
    XGDR_SHORT, /* the payload follows */
    XGDR_OFFER,
    XGDR_STOP,   /* the queue has failed and will write no more; say when you will not either */
    XGDR_STOPPED /* the same, needing no answer */
} xgdr_note_kind_t;

typedef enum {
    XGDR_SOUND,
    XGDR_BROKEN_BY_USER,
    XGDR_LOCAL_FAULT, /* a service has failed */
    XGDR_PEER_FAULT,
    XGDR_PEER_LOST,
    XGDR_MISMATCH, /* of the two ends' lengths or stamps */
    XGDR_BAD_NOTE
} xgdr_fault_t;

typedef struct {
    uint64_t address;
    uint32_t key, ticket; /* the ticket names the receiving queue */
} xgdr_target_t;

typedef struct {
    uint32_t to, from;               /* channels */
    uint64_t sequence, stamp, bytes; /* of the whole transfer */
    uint32_t kind, fault;
    uint64_t length; /* of an offer, which continues where the last one ended */
    xgdr_target_t target;
} xgdr_note_t;

/* A note that waits for its transfer. */
typedef struct {
    xgdr_link_t link;
    xgdr_note_t note;
    char *payload;
} xgdr_letter_t;

/* In this order for each direction, which the ordering guards rely on. */
typedef enum {
    XGDR_QUEUED,
    XGDR_AWAITING_RECEIVER, /* sends only */
    XGDR_AWAITING_EVENT,
    XGDR_ISSUING,  /* posting chunks, or offering targets */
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
    bool announced, staged;
    xgdr_state_t state;
    uint64_t sequence;
    size_t started; /* bytes given to chunks, or offered */
    size_t moved;   /* bytes posted, or landed */
    int in_flight;  /* work requests */
    xgdr_fifo_t chunks;
    xgdr_letter_t *letter; /* with its short payload */
    uint64_t letter_copy;
} xgdr_transfer_t;

typedef struct {
    xgdr_link_t link;
    xgdr_transfer_t *transfer;
    char *stage; /* NULL if the NIC reaches the transfer's buffer itself */
    size_t offset, length;
    bool copying;  /* to or from the stage, or has been */
    uint64_t copy; /* what xgdr_start_copy() gave */
    xgdr_target_t target;
} xgdr_chunk_t;

/* One direction. */
typedef struct {
    xgdr_fifo_t transfers, letters;
    uint64_t submitted; /* transfers so far */
    uint64_t heard;     /* transfers that the peer's notes have come as far as */
    int staging;        /* chunks */
} xgdr_lane_t;

/* All zeroes but for the four sizes is a new one. */
typedef struct {
    size_t short_size, peer_short_size, chunk_size, staging_size;
    xgdr_lane_t sends, receives;
    xgdr_fault_t fault;
    bool peer_stopped; /* nothing more will land */
} xgdr_machine_t;

/* These only take note. Whatever follows from them happens in xgdr_machine_advance(). */
void xgdr_machine_submit(xgdr_machine_t *machine, xgdr_transfer_t *transfer);
void xgdr_machine_hear(xgdr_machine_t *machine, const xgdr_note_t *note, const char *payload,
                       size_t payload_bytes);
void xgdr_machine_landed(xgdr_machine_t *machine, size_t bytes);

/* A short transfer of host memory in an empty lane needs no state: it is one note, or one letter.
 */
xgdr_attempt_t xgdr_machine_try_send(xgdr_machine_t *machine, const char *buffer, size_t bytes,
                                     uint64_t stamp);
xgdr_attempt_t xgdr_machine_try_receive(xgdr_machine_t *machine, char *buffer, size_t bytes,
                                        uint64_t stamp);

/* The NIC has let go of a chunk that xgdr_write() was given, whether or not it arrived. */
void xgdr_machine_written(xgdr_machine_t *machine, xgdr_chunk_t *chunk);

/* Fails all transfers, now and later, and tells the peer. The first fault is kept. */
void xgdr_machine_break(xgdr_machine_t *machine, xgdr_fault_t fault);

/* The same once the connection is down, so that nothing can be told and nothing can land. */
void xgdr_machine_sever(xgdr_machine_t *machine);

/* Returns the number of transitions taken. Services must not call it. An idle one needs none. */
int xgdr_machine_advance(xgdr_machine_t *machine);

bool xgdr_machine_is_idle(const xgdr_machine_t *machine);

/* Whether a transfer that only the peer has started has a stamp that passes the test. */
bool xgdr_machine_holds_stamp(const xgdr_machine_t *machine,
                              bool (*test)(uint64_t stamp, void *context), void *context);

/* Returns the letters that nobody has asked for. */
void xgdr_machine_clear(xgdr_machine_t *machine);

#endif
