/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/queue/transitions.h"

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
    return transfer->in_flight == 0 && transfer->message == NULL &&
           xgdr_fifo_first(&transfer->chunks) == NULL;
}

bool xgdr_message_is_copied(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    return transfer->message != NULL &&
           (transfer->started == 0 || xgdr_copy_is_over(machine, transfer, transfer->message_copy));
}

void xgdr_drop_message(__attribute__((unused)) xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    xgdr_return_message(transfer->message);
    transfer->message = NULL;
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
                            .stripe = transfer->stripe,
                            .offset = transfer->started,
                            .length = XGDR_MIN(limit, transfer->bytes - transfer->started)};
    transfer->started += chunk->length;
    xgdr_fifo_push(&transfer->chunks, chunk);
    return chunk;
}

void xgdr_drop_first_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    xgdr_chunk_t *chunk = xgdr_fifo_pop(&transfer->chunks);

    xgdr_lane_of(machine, transfer)->staging -= chunk->stage != NULL;
    xgdr_return_chunk(chunk);
}
