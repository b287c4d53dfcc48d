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
        receive->awaits_announcement = false;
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

/* The set is not empty. */
static int least_used(const xgdr_machine_t *machine, unsigned stripes)
{
    int least = __builtin_ctz(stripes);

    for (int stripe = least + 1; stripe < XGDR_MAX_STRIPES; stripe++) {
        if ((stripes >> stripe & 1) && machine->lead[stripe] < machine->lead[least]) {
            least = stripe;
        }
    }
    return least;
}

/* A transfer that is too short for all stripes takes the least used, so that they take turns. */
static unsigned choose_stripes(xgdr_machine_t *machine, size_t bytes)
{
    const unsigned all = machine->stripes != 0 ? machine->stripes : 1;
    const size_t common = machine->lead[least_used(machine, all)];
    unsigned chosen = 0;

    for (int stripe = 0; stripe < XGDR_MAX_STRIPES; stripe++) {
        machine->lead[stripe] -= XGDR_MIN(machine->lead[stripe], common);
    }
    for (size_t parts = XGDR_MAX(bytes / machine->stripe_size, 1); parts > 0 && chosen != all;
         parts--) {
        chosen |= 1U << least_used(machine, all & ~chosen);
    }
    return chosen;
}

/* A staged receive keeps to one stripe, so that its stages fill in order. */
static void choose_target(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    if (receive->message != NULL || receive->started > 0) {
        return;
    }
    receive->stripes = choose_stripes(machine, receive->bytes);
    for (unsigned left = receive->stripes; left != 0 && !receive->staged;) {
        receive->stripe = least_used(machine, left);
        receive->staged = !xgdr_register_buffer(machine, receive);
        left &= ~(1U << receive->stripe);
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
    const size_t offset = chunk != NULL ? 0 : receive->started;

    if (chunk != NULL) {
        header.length = chunk->length;
    } else {
        header.length = (receive->bytes - receive->started) / __builtin_popcount(receive->stripes);
        receive->started += header.length;
        receive->stripe = __builtin_ctz(receive->stripes);
        receive->stripes &= receive->stripes - 1;
    }
    receive->awaited[receive->stripe] += header.length;
    machine->lead[receive->stripe] += header.length;
    header.stripe = receive->stripe;
    header.target = xgdr_target_of(machine, receive, chunk);
    header.target.address += offset;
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

/* An announcement that came after the end of its receive would look like a mismatch. */
static bool is_all_in(xgdr_machine_t *machine, xgdr_transfer_t *receive)
{
    return receive->moved == receive->bytes && xgdr_is_quiet(machine, receive) &&
           (!receive->awaits_announcement || machine->fault == XGDR_PEER_LOST);
}

#define UNDER_WAY (IN(ISSUING) | IN(MOVING))

/* clang-format off */
const xgdr_transition_t xgdr_receive_table[] = {
    /* from              earlier ones  guard                  action                 to */

    /* The sender takes offers in order, and each stripe's chunks land in that order. This also
     * leaves only one receive to poll its event. */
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
