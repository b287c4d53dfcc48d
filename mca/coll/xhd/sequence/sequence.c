/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/sequence/sequence.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "mca/common/xhd/shim.h"
#include "mca/common/xhd/shim_ulfm.h"

void xhd_check_ulfm(xhd_sequence_t *sequence)
{
    const xhd_status_t status = xhd_ulfm_status(sequence->comm);

    if (status != MPI_SUCCESS && sequence->status == MPI_SUCCESS) {
        sequence->status =
            xhd_error(status, "%s on \"%s\" cannot finish: %s. Shrink it to go on", sequence->name,
                      xhd_name_of(sequence->comm), xhd_ulfm_cause(status));
    }
}

bool xhd_is_dead(const xhd_sequence_t *sequence, int rank)
{
    return xhd_ulfm_is_dead(sequence->comm, rank);
}

/* A program that recovers from faults must get ULFM's error, not that of its consequences. */
static bool is_first_error(xhd_sequence_t *sequence)
{
    xhd_check_ulfm(sequence);
    return sequence->status == MPI_SUCCESS;
}

void xhd_fail_quietly(xhd_sequence_t *sequence, xhd_status_t status)
{
    if (is_first_error(sequence)) {
        sequence->status = status;
        sequence->must_announce = xhd_ulfm_cause(status) == NULL;
    }
}

void xhd_fail(xhd_sequence_t *sequence, xhd_status_t status, const char *format, ...)
{
    char text[320];
    va_list arguments;

    if (is_first_error(sequence)) {
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
        xhd_fail_quietly(sequence, xhd_error(status, "%s %s", sequence->name, text));
    }
}

void xhd_fail_for_mismatch(xhd_sequence_t *sequence, int rank)
{
    xhd_fail(sequence, MPI_ERR_TRUNCATE,
             "does not match rank %d: in call %" PRIu64 " on \"%s\" or before, it was called with "
             "another count or datatype, root, op or collective. coll_xhd_check_args=1 shows which",
             xhd_world_rank_of(sequence->comm, rank), sequence->calls, xhd_name_of(sequence->comm));
}

void xhd_fail_for_truncation(xhd_sequence_t *sequence, int sender, size_t bytes, size_t room)
{
    xhd_fail(sequence, MPI_ERR_TRUNCATE,
             "on \"%s\" gets %zu bytes from rank %d, but its count and datatype allow for only %zu",
             xhd_name_of(sequence->comm), bytes, xhd_world_rank_of(sequence->comm, sender), room);
}

void xhd_fail_after_peer(xhd_sequence_t *sequence, int rank, xhd_status_t status)
{
    if (is_first_error(sequence)) {
        sequence->status = xhd_error(status, "%s needs rank %d, which has failed", sequence->name,
                                     xhd_world_rank_of(sequence->comm, rank));
    }
}
