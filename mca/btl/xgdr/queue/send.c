/* SPDX-License-Identifier: BSD-3-Clause */
/* The state machine of a send. */
#include "mca/btl/xgdr/queue/tables.h"

/* Device memory never counts as short: copying it out would cost more than the handshake. */
static bool is_long(xgdr_machine_t *machine, xgdr_transfer_t *send)
{
    return send->on_device || send->synchronous || send->bytes > machine->short_size;
}

static bool is_short_and_ready(xgdr_machine_t *machine, xgdr_transfer_t *send)
{
    return !is_long(machine, send) && xgdr_event_has_passed(machine, send) &&
           xgdr_can_send_short(machine, send->bytes);
}

static void send_short(xgdr_machine_t *machine, xgdr_transfer_t *send)
{
    xgdr_tell(machine, xgdr_header_of(XGDR_SHORT, send), send->buffer);
}

/* Registers while the announcement travels, for the stripe that the offer is likeliest to name. */
static void announce(xgdr_machine_t *machine, xgdr_transfer_t *send)
{
    if (machine->sends.heard <= send->sequence) {
        xgdr_tell(machine, xgdr_header_of(XGDR_ANNOUNCE, send), NULL);
        send->announced = true;
        send->stripe = machine->last_stripe;
        send->staged = !xgdr_register_buffer(machine, send);
    }
}

/* Earlier sends have used up theirs, so the first offer is for this one or something is wrong. */
static bool has_offer(xgdr_machine_t *machine, xgdr_transfer_t *send)
{
    const xgdr_message_t *message = xgdr_fifo_first(&machine->sends.messages);

    if (message == NULL) {
        return false;
    }
    if (!xgdr_header_matches(&message->header, send)) {
        xgdr_set_fault(machine, XGDR_MISMATCH);
    } else if (message->header.length > send->bytes - send->started) {
        xgdr_set_fault(machine, XGDR_BAD_HEADER);
    }
    send->stripe = machine->last_stripe = message->header.stripe;
    return true;
}

/* From the first stripe on which the buffer cannot be registered, the rest of it is staged. */
static bool can_cut(xgdr_machine_t *machine, xgdr_transfer_t *send)
{
    if (send->started == send->bytes || !has_offer(machine, send)) {
        return false;
    }
    send->staged = send->staged || !xgdr_register_buffer(machine, send);
    return xgdr_has_chunk(machine, send);
}

static void cut(xgdr_machine_t *machine, xgdr_transfer_t *send)
{
    xgdr_header_t *offer = &((xgdr_message_t *)xgdr_fifo_first(&machine->sends.messages))->header;
    xgdr_chunk_t *chunk =
        xgdr_cut_chunk(machine, send, XGDR_MIN(offer->length, machine->chunk_size));

    chunk->target = offer->target;
    offer->target.address += chunk->length;
    offer->length -= chunk->length;
    if (offer->length == 0) {
        xgdr_return_message(xgdr_fifo_pop(&machine->sends.messages));
    }
    if (send->staged) {
        chunk->copying = true;
        chunk->copy = xgdr_start_copy(machine, send, chunk->stage, send->buffer + chunk->offset,
                                      chunk->length);
    }
}

static bool can_post(xgdr_machine_t *machine, xgdr_transfer_t *send)
{
    const xgdr_chunk_t *chunk = xgdr_fifo_first(&send->chunks);

    return chunk != NULL && (!chunk->copying || xgdr_copy_is_over(machine, send, chunk->copy));
}

static void post(xgdr_machine_t *machine, xgdr_transfer_t *send)
{
    xgdr_chunk_t *chunk = xgdr_fifo_pop(&send->chunks);

    send->moved += chunk->length;
    send->in_flight++;
    machine->sends.chunks++;
    xgdr_write(machine, chunk);
}

static bool is_all_cut(__attribute__((unused)) xgdr_machine_t *machine, xgdr_transfer_t *send)
{
    return send->started == send->bytes;
}

static bool is_all_posted(__attribute__((unused)) xgdr_machine_t *machine, xgdr_transfer_t *send)
{
    return send->moved == send->bytes;
}

#define UNDER_WAY (IN(ISSUING) | IN(POSTING))

/* clang-format off */
const xgdr_transition_t xgdr_send_table[] = {
    /* from                 earlier ones            guard                  action      to */

    /* The receiver takes announcements in order, and a gap means a length of zero. */
    {IN(QUEUED),            XGDR_AWAITING_RECEIVER, xgdr_is_empty,         NULL,       XGDR_MOVING},
    {IN(QUEUED),            XGDR_AWAITING_RECEIVER, is_short_and_ready,    send_short, XGDR_MOVING},
    {IN(QUEUED),            XGDR_AWAITING_RECEIVER, is_long,               announce,   XGDR_AWAITING_RECEIVER},

    /* Offers are used up in order. This also leaves only one send to poll its event. */
    {IN(AWAITING_RECEIVER), XGDR_POSTING,           has_offer,             NULL,       XGDR_AWAITING_EVENT},
    {IN(AWAITING_EVENT),    XGDR_ANY,               xgdr_event_has_passed, NULL,       XGDR_ISSUING},

    /* A chunk does not say which transfer it belongs to, so none may overtake. */
    {UNDER_WAY,             XGDR_MOVING,            can_post,              post,       XGDR_ANY},

    /* A stage is taken only now, when nothing but the GPU and the NIC can keep it. Its copy runs
     * beside those of earlier sends. */
    {IN(ISSUING),           XGDR_ANY,               can_cut,               cut,        XGDR_ANY},
    {IN(ISSUING),           XGDR_ANY,               is_all_cut,            NULL,       XGDR_POSTING},
    {IN(POSTING),           XGDR_ANY,               is_all_posted,         NULL,       XGDR_MOVING},

    /* Callbacks come in order. */
    {IN(MOVING),            XGDR_DONE,              xgdr_is_quiet,         NULL,       XGDR_DONE},
    {0},
};
/* clang-format on */
