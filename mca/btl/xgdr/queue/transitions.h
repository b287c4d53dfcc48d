/* SPDX-License-Identifier: BSD-3-Clause */
/* The form of the transition tables, and the guards that several share. Private to the machine. */
#ifndef XGDR_QUEUE_TRANSITIONS_H
#define XGDR_QUEUE_TRANSITIONS_H

#include "mca/btl/xgdr/base/settings.h"
#include "mca/btl/xgdr/queue/services.h"

#define IN(state) (1u << XGDR_##state)

/* As `earlier`, no condition; as `to`, no change. Nothing ever goes back to it. */
#define XGDR_ANY XGDR_QUEUED

/* The first row that holds is taken, again and again until none does. */
typedef struct {
    unsigned from;        /* a set of states; none ends the table */
    xgdr_state_t earlier; /* every earlier transfer of the lane has come this far */
    bool (*guard)(xgdr_machine_t *machine, xgdr_transfer_t *transfer);
    void (*action)(xgdr_machine_t *machine, xgdr_transfer_t *transfer); /* may be NULL */
    xgdr_state_t to;
} xgdr_transition_t;

static inline bool xgdr_header_matches(const xgdr_header_t *header, const xgdr_transfer_t *transfer)
{
    return header->sequence == transfer->sequence && header->bytes == transfer->bytes &&
           header->stamp == transfer->stamp;
}

static inline xgdr_header_t xgdr_header_of(xgdr_header_kind_t kind, const xgdr_transfer_t *transfer)
{
    return (xgdr_header_t){.kind = kind,
                           .sequence = transfer->sequence,
                           .stamp = transfer->stamp,
                           .bytes = transfer->bytes};
}

/* Guards. */
bool xgdr_is_empty(xgdr_machine_t *machine, xgdr_transfer_t *transfer);
bool xgdr_event_has_passed(xgdr_machine_t *machine, xgdr_transfer_t *transfer);
bool xgdr_has_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer);
bool xgdr_is_quiet(xgdr_machine_t *machine, xgdr_transfer_t *transfer);
bool xgdr_message_is_copied(xgdr_machine_t *machine, xgdr_transfer_t *transfer);

/* Actions. */
void xgdr_drop_first_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer);
void xgdr_drop_message(xgdr_machine_t *machine, xgdr_transfer_t *transfer);

/* Gives the transfer's next bytes, at most `limit`, to a new chunk at the end of its list. */
xgdr_chunk_t *xgdr_cut_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer, size_t limit);

#endif
