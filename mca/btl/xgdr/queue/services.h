/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the state machines need of the NIC, the GPU and the allocator. No service waits. One that
 * fails calls xgdr_set_fault() and returns as if it had no more to do.
 */
#ifndef XGDR_QUEUE_SERVICES_H
#define XGDR_QUEUE_SERVICES_H

#include "mca/btl/xgdr/queue/state.h"

/* ---- The wire. On each stripe, things reach the peer in the order of these calls. ---- */

/* Fills in the channels. A SHORT message has its payload, and follows xgdr_can_send_short(). */
void xgdr_tell(xgdr_machine_t *machine, xgdr_header_t header, const char *payload);

/* Whether it would leave at once: the transfer then counts as done, and nobody may poll again. */
bool xgdr_can_send_short(xgdr_machine_t *machine, size_t bytes);

/* Tells the peer also whether the transfer was announced. Ends in xgdr_mark_written() and the
 * return of the chunk, perhaps before this returns. */
void xgdr_write(xgdr_machine_t *machine, xgdr_chunk_t *chunk);

/* ---- Memory, on the rail of the transfer's present stripe ---- */

/* False if the transfer has to be staged. Holds until xgdr_finish(), and may be asked again. */
bool xgdr_register_buffer(xgdr_machine_t *machine, xgdr_transfer_t *transfer);

/* Where the peer is to write: a receive's registered buffer, or else the chunk's stage. */
xgdr_target_t xgdr_target_of(xgdr_machine_t *machine, xgdr_transfer_t *transfer,
                             xgdr_chunk_t *chunk);

/* Says whether xgdr_borrow_chunk() may follow. A chunk has a stage if its transfer is staged. */
bool xgdr_can_borrow_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer);
xgdr_chunk_t *xgdr_borrow_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer);
void xgdr_return_chunk(xgdr_chunk_t *chunk);

/* A message with a copy of the payload, or NULL. */
xgdr_message_t *xgdr_borrow_message(xgdr_machine_t *machine, const char *payload, size_t bytes);
void xgdr_return_message(xgdr_message_t *message);

/* ---- The GPU ---- */

bool xgdr_event_is_over(xgdr_machine_t *machine, xgdr_transfer_t *transfer);

/* Between the transfer's buffer and host memory. For a host buffer it is over on return. */
uint64_t xgdr_start_copy(xgdr_machine_t *machine, xgdr_transfer_t *transfer, char *to,
                         const char *from, size_t bytes);
bool xgdr_copy_is_over(xgdr_machine_t *machine, xgdr_transfer_t *transfer, uint64_t copy);

/* Makes what the NIC wrote visible to the GPU. While that lasts, it counts as in flight. */
void xgdr_flush(xgdr_machine_t *machine, xgdr_transfer_t *transfer);

/* ---- The end ---- */

/* The machine has forgotten the transfer. */
void xgdr_finish(xgdr_machine_t *machine, xgdr_transfer_t *transfer, xgdr_fault_t fault);

#endif
