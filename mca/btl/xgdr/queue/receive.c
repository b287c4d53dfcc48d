/* SPDX-License-Identifier: BSD-3-Clause */
/* The state machine of a receive. */
#include "mca/btl/xgdr/queue/tables.h"

void xgdr_collect_message(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    xgdr_message_t *message = xgdr_fifo_first(&machine->receives.messages);

    if (message == NULL || message->header.sequence < receive->sequence) {
        return;
    }
    if (message->header.sequence > receive->sequence) {
        /* Only an empty send, or one that has our offer, says nothing. */
        if (receive->bytes > 0 && !receive->announced && receive->started == 0) {
            xgdr_set_fault(machine, XGDR_MISMATCH);
        }
    } else if (!xgdr_header_matches(&message->header, receive)) {
        xgdr_set_fault(machine, XGDR_MISMATCH);
    } else {
        xgdr_fifo_pop(&machine->receives.messages);
        receive->announced = true;
        if (message->header.kind == XGDR_SHORT) {
            receive->message = message;
        } else {
            xgdr_return_message(message);
        }
    }
}

/* What is too long to come as one message need not wait for its announcement. */
static bool knows_protocol(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    return receive->announced || receive->bytes > machine->peer_short_size;
}

static void choose_target(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    if (receive->message == NULL && receive->started == 0) {
        receive->staged = !xgdr_register_buffer(machine, receive);
    }
}

static bool is_all_offered(__attribute__((unused)) xgdr_machine_t *machine,
                           xgdr_transfer_t *receive)
{
    return receive->started == receive->bytes;
}

static bool has_payload(__attribute__((unused)) xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    return receive->message != NULL;
}

static void copy_payload(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    receive->started = receive->moved = receive->bytes;
    receive->message_copy = xgdr_start_copy(machine, receive, receive->buffer,
                                            receive->message->payload, receive->bytes);
}

/* A stage is not offered before the announcement: it could be taken for as long as the peer likes.
 */
static bool can_offer(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    return !receive->staged || (receive->announced && xgdr_has_chunk(machine, receive));
}

static void offer(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    xgdr_chunk_t *chunk = receive->staged ? xgdr_cut_chunk(machine, receive, SIZE_MAX) : NULL;
    xgdr_header_t header = xgdr_header_of(XGDR_OFFER, receive);

    if (chunk == NULL) {
        receive->started = receive->bytes;
    }
    header.length = chunk != NULL ? chunk->length : receive->bytes;
    header.target = xgdr_target_of(machine, receive, chunk);
    xgdr_tell(machine, header, NULL);
}

static xgdr_chunk_t *next_full_stage(const xgdr_transfer_t *receive)
{
    XGDR_FOREACH (xgdr_chunk_t, chunk, &receive->chunks) {
        if (!chunk->copying) {
            return chunk->offset + chunk->length <= receive->moved ? chunk : NULL;
        }
    }
    return NULL;
}

static bool stage_is_full(__attribute__((unused)) xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    return next_full_stage(receive) != NULL;
}

static void copy_stage(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    xgdr_chunk_t *chunk = next_full_stage(receive);

    chunk->copying = true;
    chunk->copy = xgdr_start_copy(machine, receive, receive->buffer + chunk->offset, chunk->stage,
                                  chunk->length);
}

static bool stage_is_copied(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    const xgdr_chunk_t *chunk = xgdr_fifo_first(&receive->chunks);

    return chunk != NULL && chunk->copying && xgdr_copy_is_over(machine, receive, chunk->copy);
}

static bool is_all_in(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    return receive->moved == receive->bytes && xgdr_is_quiet(machine, receive);
}

#define UNDER_WAY (IN(ISSUING) | IN(MOVING))

/* clang-format off */
const xgdr_transition_t xgdr_receive_table[] = {
    /* from              earlier ones  guard                  action                 to */

    /* The sender takes offers in order, and chunks land in that order. This also leaves only one
     * receive to poll its event. */
    {IN(QUEUED),         XGDR_MOVING,  xgdr_is_empty,         NULL,                  XGDR_MOVING},
    {IN(QUEUED),         XGDR_MOVING,  knows_protocol,        choose_target,         XGDR_AWAITING_EVENT},
    {IN(AWAITING_EVENT), XGDR_ANY,     xgdr_event_has_passed, NULL,                  XGDR_ISSUING},

    {IN(ISSUING),        XGDR_ANY,     is_all_offered,        NULL,                  XGDR_MOVING},
    {IN(ISSUING),        XGDR_ANY,     has_payload,           copy_payload,          XGDR_MOVING},
    {IN(ISSUING),        XGDR_ANY,     can_offer,             offer,                 XGDR_ANY},
    {UNDER_WAY,          XGDR_ANY,     stage_is_full,         copy_stage,            XGDR_ANY},
    {UNDER_WAY,          XGDR_ANY,     stage_is_copied,       xgdr_drop_first_chunk, XGDR_ANY},
    {IN(MOVING),         XGDR_ANY,     xgdr_message_is_copied, xgdr_drop_message,      XGDR_ANY},
    {IN(MOVING),         XGDR_ANY,     is_all_in,             xgdr_flush,            XGDR_FLUSHING},

    /* Callbacks come in order. */
    {IN(FLUSHING),       XGDR_DONE,    xgdr_is_quiet,         NULL,                  XGDR_DONE},
    {0},
};
/* clang-format on */
