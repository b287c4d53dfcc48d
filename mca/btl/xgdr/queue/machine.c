/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the transition tables, checks what the peer says, and drains a queue that has failed. */
#include "mca/btl/xgdr/queue/transitions.h"

#include <string.h>

/* ---- Shared guards and actions ---- */

bool xgdr_is_empty(__attribute__((unused)) xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    return transfer->bytes == 0;
}

bool xgdr_event_has_passed(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    transfer->awaits_event = transfer->awaits_event && !xgdr_event_is_over(machine, transfer);
    return !transfer->awaits_event;
}

bool xgdr_has_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    return (!transfer->staged || xgdr_lane_of(machine, transfer)->staging < XGDR_STAGING_DEPTH) &&
           xgdr_can_borrow_chunk(machine, transfer);
}

bool xgdr_is_quiet(__attribute__((unused)) xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    return transfer->in_flight == 0 && transfer->letter == NULL &&
           xgdr_fifo_first(&transfer->chunks) == NULL;
}

bool xgdr_letter_is_copied(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    return transfer->letter != NULL &&
           (transfer->started == 0 || xgdr_copy_is_over(machine, transfer, transfer->letter_copy));
}

void xgdr_drop_letter(__attribute__((unused)) xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    xgdr_return_letter(transfer->letter);
    transfer->letter = NULL;
}

xgdr_chunk_t *xgdr_cut_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer, size_t limit)
{
    xgdr_chunk_t *chunk = xgdr_borrow_chunk(machine, transfer);

    if (transfer->staged) {
        limit = XGDR_MIN(limit, machine->staging_size);
        xgdr_lane_of(machine, transfer)->staging++;
    }
    *chunk = (xgdr_chunk_t){.transfer = transfer,
                            .stage = chunk->stage,
                            .offset = transfer->started,
                            .length = XGDR_MIN(limit, transfer->bytes - transfer->started)};
    transfer->started += chunk->length;
    xgdr_fifo_push(&transfer->chunks, chunk);
    return chunk;
}

static void drop_chunk(xgdr_machine_t *machine, xgdr_chunk_t *chunk)
{
    xgdr_lane_of(machine, chunk->transfer)->staging -= chunk->transfer->staged;
    xgdr_return_chunk(chunk);
}

void xgdr_drop_first_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    drop_chunk(machine, xgdr_fifo_pop(&transfer->chunks));
}

/* ---- Draining ---- */

/* What was offered is the peer's to write, until it has written it or has said that it will not. */
static bool may_still_land(const xgdr_machine_t *machine, const xgdr_transfer_t *transfer)
{
    return !transfer->sending && transfer->moved < transfer->started && !machine->peer_stopped;
}

static bool chunk_is_free(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    const xgdr_chunk_t *chunk = xgdr_fifo_first(&transfer->chunks);

    return chunk != NULL && (chunk->copying ? xgdr_copy_is_over(machine, transfer, chunk->copy)
                                            : !may_still_land(machine, transfer));
}

static bool is_let_go(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    return xgdr_is_quiet(machine, transfer) && !may_still_land(machine, transfer) &&
           xgdr_event_has_passed(machine, transfer);
}

/* clang-format off */
const xgdr_transition_t xgdr_drain_table[] = {
    {IN(DRAINING), XGDR_ANY,  chunk_is_free,         xgdr_drop_first_chunk, XGDR_ANY},
    {IN(DRAINING), XGDR_ANY,  xgdr_letter_is_copied, xgdr_drop_letter,      XGDR_ANY},
    {IN(DRAINING), XGDR_DONE, is_let_go,             NULL,                  XGDR_DONE},
    {0},
};
/* clang-format on */

static void stop(xgdr_machine_t *machine, xgdr_fault_t fault, xgdr_note_kind_t kind)
{
    if (machine->fault == XGDR_SOUND) {
        machine->fault = fault;
        xgdr_tell(machine, (xgdr_note_t){.kind = kind, .fault = fault}, NULL);
    }
}

void xgdr_machine_break(xgdr_machine_t *machine, xgdr_fault_t fault)
{
    stop(machine, fault, XGDR_STOP);
}

void xgdr_machine_sever(xgdr_machine_t *machine)
{
    machine->peer_stopped = true;
    if (machine->fault == XGDR_SOUND) {
        machine->fault = XGDR_PEER_LOST;
    }
}

/* ---- Events ---- */

void xgdr_machine_submit(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    xgdr_lane_t *lane = xgdr_lane_of(machine, transfer);

    transfer->sequence = lane->submitted++;
    xgdr_fifo_push(&lane->transfers, transfer);
}

static bool is_well_formed(const xgdr_machine_t *machine, const xgdr_note_t *note,
                           size_t payload_bytes)
{
    switch (note->kind) {
    case XGDR_ANNOUNCE:
        return payload_bytes == 0 && note->bytes > 0 && note->sequence >= machine->receives.heard;
    case XGDR_SHORT:
        return payload_bytes == note->bytes && note->bytes > 0 &&
               note->bytes <= machine->peer_short_size && note->sequence >= machine->receives.heard;
    case XGDR_OFFER:
        return payload_bytes == 0 && note->length > 0 && note->sequence + 1 >= machine->sends.heard;
    default:
        return false;
    }
}

/* A letter that is left over from a finished transfer shows that the two ends disagree about it. */
static void check_for_leftovers(xgdr_machine_t *machine, const xgdr_lane_t *lane)
{
    const xgdr_letter_t *letter = xgdr_fifo_first(&lane->letters);
    const xgdr_transfer_t *oldest = xgdr_fifo_first(&lane->transfers);

    if (letter != NULL &&
        letter->note.sequence < (oldest != NULL ? oldest->sequence : lane->submitted)) {
        xgdr_machine_break(machine, XGDR_MISMATCH);
    }
}

/* Saves the copy into a letter when the receive is waiting. */
static bool deliver_at_once(xgdr_machine_t *machine, const xgdr_note_t *note, const char *payload)
{
    xgdr_transfer_t *receive = xgdr_fifo_first(&machine->receives.transfers);

    if (note->kind != XGDR_SHORT || receive == NULL || !xgdr_note_matches(note, receive) ||
        receive->on_device || receive->awaits_event) {
        return false;
    }
    xgdr_start_copy(machine, receive, receive->buffer, payload, receive->bytes);
    receive->announced = true;
    receive->started = receive->moved = receive->bytes;
    return true;
}

void xgdr_machine_hear(xgdr_machine_t *machine, const xgdr_note_t *note, const char *payload,
                       size_t payload_bytes)
{
    xgdr_lane_t *lane = note->kind == XGDR_OFFER ? &machine->sends : &machine->receives;

    if (note->kind == XGDR_STOP || note->kind == XGDR_STOPPED) {
        machine->peer_stopped = true;
        stop(machine, note->fault == XGDR_MISMATCH ? XGDR_MISMATCH : XGDR_PEER_FAULT, XGDR_STOPPED);
    } else if (!is_well_formed(machine, note, payload_bytes)) {
        xgdr_machine_break(machine, XGDR_BAD_NOTE);
    }
    if (machine->fault != XGDR_SOUND) {
        return;
    }
    lane->heard = note->sequence + 1;

    xgdr_letter_t *letter = deliver_at_once(machine, note, payload)
                                ? NULL
                                : xgdr_borrow_letter(machine, payload, payload_bytes);
    if (letter != NULL) {
        letter->note = *note;
        xgdr_fifo_push(&lane->letters, letter);
        check_for_leftovers(machine, lane);
    }
}

void xgdr_machine_landed(xgdr_machine_t *machine, size_t bytes)
{
    XGDR_FOREACH (xgdr_transfer_t, receive, &machine->receives.transfers) {
        if (receive->moved < receive->started) {
            if (bytes > receive->started - receive->moved) {
                break;
            }
            receive->moved += bytes;
            return;
        }
    }
    xgdr_machine_break(machine, XGDR_BAD_NOTE);
}

void xgdr_machine_written(xgdr_machine_t *machine, xgdr_chunk_t *chunk)
{
    chunk->transfer->in_flight--;
    drop_chunk(machine, chunk);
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
        return XGDR_NEEDS_OPERATION;
    }
    xgdr_tell(
        machine,
        (xgdr_note_t){
            .kind = XGDR_SHORT, .sequence = lane->submitted++, .stamp = stamp, .bytes = bytes},
        buffer);
    return machine->fault == XGDR_SOUND ? XGDR_MADE : XGDR_NEEDS_OPERATION;
}

xgdr_attempt_t xgdr_machine_try_receive(xgdr_machine_t *machine, char *buffer, size_t bytes,
                                        uint64_t stamp)
{
    xgdr_lane_t *lane = &machine->receives;
    const xgdr_letter_t *letter = xgdr_fifo_first(&lane->letters);

    if (bytes == 0 || bytes > machine->peer_short_size || !is_open(machine, lane)) {
        return XGDR_NEEDS_OPERATION;
    }
    if (letter == NULL) {
        return XGDR_NOT_YET;
    }
    if (letter->note.kind != XGDR_SHORT || letter->note.sequence != lane->submitted ||
        letter->note.bytes != bytes || letter->note.stamp != stamp) {
        return XGDR_NEEDS_OPERATION;
    }
    memcpy(buffer, letter->payload, bytes);
    lane->submitted++;
    xgdr_return_letter(xgdr_fifo_pop(&lane->letters));
    return XGDR_MADE;
}

/* ---- Running ---- */

/* Takes one transition if it can. Any guard may break the machine, and then only draining goes on.
 */
static bool step(xgdr_machine_t *machine, xgdr_transfer_t *transfer, xgdr_state_t earlier)
{
    const xgdr_fault_t fault = machine->fault;
    const xgdr_transition_t *row = transfer->sending ? xgdr_send_table : xgdr_receive_table;

    if (fault != XGDR_SOUND) {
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
    int steps = 0;

    /* Nothing can pass a transfer that is still queued. */
    for (int waiting = 0; transfer != NULL && waiting < XGDR_WINDOW && earlier != XGDR_QUEUED;) {
        xgdr_transfer_t *next = (xgdr_transfer_t *)transfer->link.next;

        if (!transfer->sending && machine->fault == XGDR_SOUND) {
            xgdr_collect_letter(machine, transfer);
        }
        while (transfer->state != XGDR_DONE && step(machine, transfer, earlier)) {
            steps++;
        }
        if (transfer->state == XGDR_DONE) {
            xgdr_fifo_pop(&lane->transfers);
            xgdr_finish(machine, transfer, machine->fault);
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
    const int steps = advance_lane(machine, &machine->receives);

    return steps + advance_lane(machine, &machine->sends);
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
        XGDR_FOREACH (const xgdr_letter_t, letter, &lanes[i]->letters) {
            if (letter->note.sequence >= lanes[i]->submitted && test(letter->note.stamp, context)) {
                return true;
            }
        }
    }
    return false;
}

void xgdr_machine_clear(xgdr_machine_t *machine)
{
    xgdr_letter_t *letter;

    while ((letter = xgdr_fifo_pop(&machine->sends.letters)) != NULL ||
           (letter = xgdr_fifo_pop(&machine->receives.letters)) != NULL) {
        xgdr_return_letter(letter);
    }
}
