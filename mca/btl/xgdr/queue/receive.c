/* SPDX-License-Identifier: BSD-3-Clause */
/* The state machine of a receive. */
#include "mca/btl/xgdr/queue/transitions.h"

void xgdr_collect_letter(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    xgdr_letter_t *letter = xgdr_fifo_first(&machine->receives.letters);

    if (letter == NULL || letter->note.sequence < receive->sequence) {
        return;
    }
    if (letter->note.sequence > receive->sequence) {
        /* Only an empty send, or one that has our offer, says nothing. */
        if (receive->bytes > 0 && !receive->announced && receive->started == 0) {
            xgdr_machine_break(machine, XGDR_MISMATCH);
        }
    } else if (!xgdr_note_matches(&letter->note, receive)) {
        xgdr_machine_break(machine, XGDR_MISMATCH);
    } else {
        xgdr_fifo_pop(&machine->receives.letters);
        receive->announced = true;
        if (letter->note.kind == XGDR_SHORT) {
            receive->letter = letter;
        } else {
            xgdr_return_letter(letter);
        }
    }
}

/* What is too long to come as a note need not wait for its announcement. */
static bool knows_protocol(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    return receive->announced || receive->bytes > machine->peer_short_size;
}

static void choose_target(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    if (receive->letter == NULL && receive->started == 0) {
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
    return receive->letter != NULL;
}

static void copy_payload(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    receive->started = receive->moved = receive->bytes;
    receive->letter_copy = xgdr_start_copy(machine, receive, receive->buffer,
                                           receive->letter->payload, receive->bytes);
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
    xgdr_note_t note = xgdr_note_of(XGDR_OFFER, receive);

    if (chunk == NULL) {
        receive->started = receive->bytes;
    }
    note.length = chunk != NULL ? chunk->length : receive->bytes;
    note.target = xgdr_target_of(machine, receive, chunk);
    xgdr_tell(machine, note, NULL);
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
    {IN(MOVING),         XGDR_ANY,     xgdr_letter_is_copied, xgdr_drop_letter,      XGDR_ANY},
    {IN(MOVING),         XGDR_ANY,     is_all_in,             xgdr_flush,            XGDR_FLUSHING},

    /* Callbacks come in order. */
    {IN(FLUSHING),       XGDR_DONE,    xgdr_is_quiet,         NULL,                  XGDR_DONE},
    {0},
};
/* clang-format on */
