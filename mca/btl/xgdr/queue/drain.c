/* SPDX-License-Identifier: BSD-3-Clause */
/* The state machine of a transfer that has failed. */
#include "mca/btl/xgdr/queue/tables.h"

/* What was offered is the peer's to write, until it has written it or has said that it will not. */
static bool may_still_land(const xgdr_machine_t *machine, const xgdr_transfer_t *transfer)
{
    return !transfer->sending && transfer->moved < transfer->started &&
           (!machine->peer_stopped || machine->receives.chunks < machine->peer_chunks);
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
    {IN(DRAINING), XGDR_ANY,  xgdr_message_is_copied, xgdr_drop_message,      XGDR_ANY},
    {IN(DRAINING), XGDR_DONE, is_let_go,             NULL,                  XGDR_DONE},
    {0},
};
/* clang-format on */
