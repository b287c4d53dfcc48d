/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks what the peer says, and runs the transition tables. */
#include "mca/btl/xgdr/queue/machine.h"

#include <string.h>

#include "mca/btl/xgdr/queue/tables.h"

static void tell_fault(xgdr_machine_t *machine)
{
    if (machine->owes_stop) {
        machine->owes_stop = false;
        xgdr_tell(machine,
                  (xgdr_header_t){.kind = machine->peer_stopped ? XGDR_STOPPED : XGDR_STOP,
                                  .fault = machine->fault,
                                  .chunks = machine->sends.chunks},
                  NULL);
    }
}

void xgdr_machine_break(xgdr_machine_t *machine, xgdr_fault_t fault)
{
    xgdr_set_fault(machine, fault);
    tell_fault(machine);
}

/* Whether what has arrived is still of use. */
static bool is_listening(const xgdr_machine_t *machine)
{
    return machine->fault == XGDR_SOUND || machine->fault == XGDR_PEER_LOST;
}

/* ---- Events ---- */

void xgdr_machine_submit(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    xgdr_lane_t *lane = xgdr_lane_of(machine, transfer);

    transfer->sequence = lane->submitted++;
    xgdr_fifo_push(&lane->transfers, transfer);
}

static bool is_well_formed(const xgdr_machine_t *machine, const xgdr_header_t *header,
                           size_t payload_bytes)
{
    switch (header->kind) {
    case XGDR_ANNOUNCE:
        return payload_bytes == 0 && header->bytes > 0 &&
               header->sequence >= machine->receives.heard;
    case XGDR_SHORT:
        return payload_bytes == header->bytes && header->bytes > 0 &&
               header->bytes <= machine->peer_short_size &&
               header->sequence >= machine->receives.heard;
    case XGDR_OFFER:
        return payload_bytes == 0 && header->length > 0 && header->stripe < XGDR_MAX_STRIPES &&
               header->sequence + 1 >= machine->sends.heard;
    default:
        return false;
    }
}

/* A message left over from a finished transfer shows that the two ends disagree about it. */
static void check_for_leftovers(xgdr_machine_t *machine, const xgdr_lane_t *lane)
{
    const xgdr_message_t *message = xgdr_fifo_first(&lane->messages);
    const xgdr_transfer_t *oldest = xgdr_fifo_first(&lane->transfers);

    if (message != NULL &&
        message->header.sequence < (oldest != NULL ? oldest->sequence : lane->submitted)) {
        xgdr_set_fault(machine, XGDR_MISMATCH);
    }
}

/* Saves the copy into a message when the receive is waiting. */
static bool deliver_at_once(xgdr_machine_t *machine, const xgdr_header_t *header,
                            const char *payload)
{
    xgdr_transfer_t *receive = xgdr_fifo_first(&machine->receives.transfers);

    if (header->kind != XGDR_SHORT || receive == NULL || !xgdr_header_matches(header, receive) ||
        receive->failed || receive->on_device || receive->awaits_event) {
        return false;
    }
    xgdr_start_copy(machine, receive, receive->buffer, payload, receive->bytes);
    receive->announced = true;
    receive->started = receive->moved = receive->bytes;
    return true;
}

void xgdr_machine_hear(xgdr_machine_t *machine, const xgdr_header_t *header, const char *payload,
                       size_t payload_bytes)
{
    xgdr_lane_t *lane = header->kind == XGDR_OFFER ? &machine->sends : &machine->receives;

    if (header->kind == XGDR_STOP || header->kind == XGDR_STOPPED) {
        machine->peer_chunks = machine->peer_stopped ? machine->peer_chunks : header->chunks;
        machine->peer_stopped = true;
        xgdr_machine_break(machine,
                           header->fault == XGDR_MISMATCH ? XGDR_MISMATCH : XGDR_PEER_FAULT);
        return;
    }
    if (!is_well_formed(machine, header, payload_bytes)) {
        xgdr_machine_break(machine, XGDR_BAD_HEADER);
        return;
    }
    if (!is_listening(machine)) {
        return;
    }
    lane->heard = header->sequence + 1;

    xgdr_message_t *message = deliver_at_once(machine, header, payload)
                                  ? NULL
                                  : xgdr_borrow_message(machine, payload, payload_bytes);
    if (message != NULL) {
        message->header = *header;
        xgdr_fifo_push(&lane->messages, message);
        check_for_leftovers(machine, lane);
    }
    tell_fault(machine);
}

static xgdr_transfer_t *first_awaiting(const xgdr_machine_t *machine, int stripe)
{
    xgdr_transfer_t *receive = xgdr_fifo_first(&machine->receives.transfers);

    while (receive != NULL && receive->awaited[stripe] == 0) {
        receive = (xgdr_transfer_t *)receive->link.next;
    }
    return receive;
}

bool xgdr_machine_awaits(const xgdr_machine_t *machine, int stripe)
{
    return first_awaiting(machine, stripe) != NULL;
}

void xgdr_machine_landed(xgdr_machine_t *machine, int stripe, size_t bytes, bool was_announced)
{
    xgdr_transfer_t *receive = first_awaiting(machine, stripe);

    machine->receives.chunks++;
    if (receive == NULL || bytes > receive->awaited[stripe]) {
        xgdr_machine_break(machine, XGDR_BAD_HEADER);
        return;
    }
    receive->awaited[stripe] -= bytes;
    receive->moved += bytes;
    receive->awaits_announcement = was_announced && !receive->announced;
}

/* ---- On the spot. Whatever is amiss is left for a transfer to find. ---- */

static bool is_open(const xgdr_machine_t *machine, const xgdr_lane_t *lane)
{
    return machine->fault == XGDR_SOUND && xgdr_fifo_first(&lane->transfers) == NULL;
}

xgdr_attempt_t xgdr_machine_try_send(xgdr_machine_t *machine, const char *buffer, size_t bytes,
                                     uint64_t stamp)
{
    xgdr_lane_t *lane = &machine->sends;

    if (bytes == 0 || bytes > machine->short_size || !is_open(machine, lane) ||
        !xgdr_can_send_short(machine, bytes)) {
        tell_fault(machine);
        return XGDR_NEEDS_OPERATION;
    }
    xgdr_tell(
        machine,
        (xgdr_header_t){
            .kind = XGDR_SHORT, .sequence = lane->submitted++, .stamp = stamp, .bytes = bytes},
        buffer);
    return machine->fault == XGDR_SOUND ? XGDR_MADE : XGDR_NEEDS_OPERATION;
}

xgdr_attempt_t xgdr_machine_try_receive(xgdr_machine_t *machine, char *buffer, size_t bytes,
                                        uint64_t stamp)
{
    xgdr_lane_t *lane = &machine->receives;
    const xgdr_message_t *message = xgdr_fifo_first(&lane->messages);

    if (bytes == 0 || bytes > machine->peer_short_size || !is_open(machine, lane)) {
        return XGDR_NEEDS_OPERATION;
    }
    if (message == NULL) {
        return XGDR_NOT_YET;
    }
    if (message->header.kind != XGDR_SHORT || message->header.sequence != lane->submitted ||
        message->header.bytes != bytes || message->header.stamp != stamp) {
        return XGDR_NEEDS_OPERATION;
    }
    memcpy(buffer, message->payload, bytes);
    lane->submitted++;
    xgdr_return_message(xgdr_fifo_pop(&lane->messages));
    return XGDR_MADE;
}

/* ---- Running ---- */

static bool can_succeed(const xgdr_machine_t *machine, const xgdr_transfer_t *transfer)
{
    return machine->fault == XGDR_SOUND ||
           (machine->fault == XGDR_PEER_LOST && !transfer->sending &&
            (transfer->message != NULL || transfer->moved == transfer->bytes));
}

/* Takes one transition if it can. Any guard may set a fault, and then only draining goes on. */
static bool step(xgdr_machine_t *machine, xgdr_transfer_t *transfer, xgdr_state_t earlier)
{
    const xgdr_fault_t fault = machine->fault;
    const xgdr_transition_t *row = transfer->sending ? xgdr_send_table : xgdr_receive_table;

    transfer->failed = transfer->failed || !can_succeed(machine, transfer);
    if (transfer->failed) {
        transfer->state = XGDR_DRAINING;
        row = xgdr_drain_table;
    }
    for (; row->from != 0; row++) {
        const bool holds = (row->from >> transfer->state & 1) && earlier >= row->earlier &&
                           row->guard(machine, transfer);

        if (machine->fault != fault) {
            return true;
        }
        if (holds) {
            if (row->action != NULL) {
                row->action(machine, transfer);
            }
            transfer->state = row->to != XGDR_ANY ? row->to : transfer->state;
            return true;
        }
    }
    return false;
}

static int advance_lane(xgdr_machine_t *machine, xgdr_lane_t *lane)
{
    xgdr_transfer_t *transfer = xgdr_fifo_first(&lane->transfers);
    xgdr_state_t earlier = XGDR_DONE;
    bool earlier_failed = lane->has_failed;
    int steps = 0;

    /* Nothing can pass a transfer that is still queued. */
    for (int waiting = 0; transfer != NULL && waiting < XGDR_WINDOW && earlier != XGDR_QUEUED;) {
        xgdr_transfer_t *next = (xgdr_transfer_t *)transfer->link.next;

        transfer->failed = transfer->failed || earlier_failed;
        if (!transfer->sending && !transfer->failed && is_listening(machine)) {
            xgdr_collect_message(machine, transfer);
        }
        while (transfer->state != XGDR_DONE && step(machine, transfer, earlier)) {
            steps++;
        }
        earlier_failed = transfer->failed;
        if (transfer->state == XGDR_DONE) {
            xgdr_fifo_pop(&lane->transfers);
            lane->has_failed = transfer->failed;
            xgdr_finish(machine, transfer, transfer->failed ? machine->fault : XGDR_SOUND);
        } else {
            earlier = XGDR_MIN(earlier, transfer->state);
            waiting++;
        }
        transfer = next;
    }
    check_for_leftovers(machine, lane);
    return steps;
}

/* Offers first: they are short, and should not wait on the wire behind our own chunks. */
int xgdr_machine_advance(xgdr_machine_t *machine)
{
    int steps = advance_lane(machine, &machine->receives);

    steps += advance_lane(machine, &machine->sends);
    tell_fault(machine);
    return steps;
}

bool xgdr_machine_is_idle(const xgdr_machine_t *machine)
{
    return xgdr_fifo_first(&machine->sends.transfers) == NULL &&
           xgdr_fifo_first(&machine->receives.transfers) == NULL;
}

bool xgdr_machine_holds_stamp(const xgdr_machine_t *machine,
                              bool (*test)(uint64_t stamp, void *context), void *context)
{
    const xgdr_lane_t *lanes[] = {&machine->sends, &machine->receives};

    for (int i = 0; i < 2; i++) {
        XGDR_FOREACH (const xgdr_message_t, message, &lanes[i]->messages) {
            if (message->header.sequence >= lanes[i]->submitted &&
                test(message->header.stamp, context)) {
                return true;
            }
        }
    }
    return false;
}

void xgdr_machine_clear(xgdr_machine_t *machine)
{
    xgdr_message_t *message;

    while ((message = xgdr_fifo_pop(&machine->sends.messages)) != NULL ||
           (message = xgdr_fifo_pop(&machine->receives.messages)) != NULL) {
        xgdr_return_message(message);
    }
}
