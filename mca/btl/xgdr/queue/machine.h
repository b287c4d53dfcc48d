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
 * at a time. A short transfer from host memory is a single SHORT message, unless it is
 * synchronous.
 *
 * A receiver with several stripes makes one offer on each, for consecutive parts of the buffer.
 */
#ifndef XGDR_QUEUE_MACHINE_H
#define XGDR_QUEUE_MACHINE_H

#include "mca/btl/xgdr/queue/attempt.h"
#include "mca/btl/xgdr/queue/state.h"

/* These only record what has happened. Whatever follows from them happens in
 * xgdr_machine_advance(). */
void xgdr_machine_submit(xgdr_machine_t *machine, xgdr_transfer_t *transfer);
void xgdr_machine_hear(xgdr_machine_t *machine, const xgdr_header_t *header, const char *payload,
                       size_t payload_bytes);
void xgdr_machine_landed(xgdr_machine_t *machine, int stripe, size_t bytes, bool was_announced);

/* A short transfer of host memory in an empty lane needs no state, as it is one message. */
xgdr_attempt_t xgdr_machine_try_send(xgdr_machine_t *machine, const char *buffer, size_t bytes,
                                     uint64_t stamp);
xgdr_attempt_t xgdr_machine_try_receive(xgdr_machine_t *machine, char *buffer, size_t bytes,
                                        uint64_t stamp);

/* Fails all transfers, now and later, and tells the peer. The first fault is kept. */
void xgdr_machine_break(xgdr_machine_t *machine, xgdr_fault_t fault);

/* Returns the number of transitions taken. Services must not call it. An idle one needs none. */
int xgdr_machine_advance(xgdr_machine_t *machine);

bool xgdr_machine_is_idle(const xgdr_machine_t *machine);

/* Whether some bytes that were offered on this stripe have not landed. */
bool xgdr_machine_awaits(const xgdr_machine_t *machine, int stripe);

/* Whether a transfer that only the peer has started has a stamp that passes the test. */
bool xgdr_machine_holds_stamp(const xgdr_machine_t *machine,
                              bool (*test)(uint64_t stamp, void *context), void *context);

/* Returns the messages that nobody has asked for. */
void xgdr_machine_clear(xgdr_machine_t *machine);

#endif
