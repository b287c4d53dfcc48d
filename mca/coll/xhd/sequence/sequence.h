/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sequence of calls on a communicator: the stamp of the current one, and whether one has
 * failed.
 *
 * A stamp is a call's number, above a digest of its collective, root, length and kernel and of all
 * calls before it. It travels with all data, and a rank uses none whose stamp is not its own. So
 * ranks that disagree on a call find out when they next hear from each other, in that call or
 * later.
 */
#ifndef XHD_SEQUENCE_SEQUENCE_H
#define XHD_SEQUENCE_SEQUENCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mca/common/xhd/inline.h"
#include "mca/common/xhd/message.h"

#define XHD_DIGEST_BITS 40
#define XHD_DIGEST_MASK ((UINT64_C(1) << XHD_DIGEST_BITS) - 1)

typedef uint64_t xhd_stamp_t;

/* MPI_SUCCESS or an MPI error class. Whoever finds an error prints it; it then only travels. */
typedef int xhd_status_t;

typedef struct {
    xhd_stamp_t stamp;
    uint64_t calls;      /* that have begun */
    uint64_t skipped;    /* a digest of the calls that were empty */
    xhd_status_t status; /* after an error the ranks are out of step, so it is final */
    bool must_announce;  /* this rank has found the error, and the others cannot know of it */
    bool in_background;  /* the progress thread is advancing the current call */
    xhd_stamp_t stale;   /* of an earlier call, if a message of that has shown a mismatch */
    int awaited;         /* the rank that was last found to be behind, plus 1 */
    const char *name;    /* of the current call, for messages */
    struct ompi_communicator_t *comm;
} xhd_sequence_t;

/* The factor is odd, so two digests differ whenever just one of their values does. */
static inline uint64_t xhd_digest(uint64_t digest, uint64_t value)
{
    return (digest + value) * UINT64_C(0x9e3779b97f4a7c15);
}

XHD_INLINE void xhd_sequence_begin_call(xhd_sequence_t *sequence, uint64_t digest)
{
    sequence->stamp = ++sequence->calls << XHD_DIGEST_BITS |
                      (xhd_digest(sequence->stamp + sequence->skipped, digest) & XHD_DIGEST_MASK);
}

/* An empty call sends nothing. If a peer's was not empty, the next stamp shows it. */
static inline void xhd_sequence_skip_call(xhd_sequence_t *sequence, uint64_t digest)
{
    sequence->skipped = xhd_digest(sequence->skipped + 1, digest);
}

/* By how many calls the first stamp is ahead. Flow control keeps that far below 2^23. */
static inline int64_t xhd_calls_ahead(xhd_stamp_t stamp, xhd_stamp_t of)
{
    return (int64_t)((stamp & ~XHD_DIGEST_MASK) - (of & ~XHD_DIGEST_MASK)) >> XHD_DIGEST_BITS;
}

/* Whether a message with this stamp, which still waits to be received, shows a mismatch. */
static inline bool xhd_contradicts(xhd_stamp_t stamp, const xhd_sequence_t *sequence)
{
    return stamp != sequence->stamp && xhd_calls_ahead(stamp, sequence->stamp) <= 0;
}

/* The earliest call that is known to be wrong. Ranks that are still in it may wait for ever. */
static inline xhd_stamp_t xhd_failed_call(const xhd_sequence_t *sequence)
{
    return sequence->stale != 0 ? sequence->stale : sequence->stamp;
}

/* These do nothing if the sequence has failed already. Ranks are those of the communicator. */

/* Prints the call's name and the text. */
XHD_PRINTF(3) void xhd_fail(xhd_sequence_t *sequence, xhd_status_t status, const char *format, ...);

/* For an error that a lower layer has printed. */
void xhd_fail_quietly(xhd_sequence_t *sequence, xhd_status_t status);

void xhd_fail_for_mismatch(xhd_sequence_t *sequence, int rank);
void xhd_fail_for_truncation(xhd_sequence_t *sequence, int sender, size_t bytes, size_t room);
void xhd_fail_after_peer(xhd_sequence_t *sequence, int rank, xhd_status_t status);

/* Fails the sequence if ULFM knows of a dead rank, or that the communicator is revoked. */
void xhd_check_ulfm(xhd_sequence_t *sequence);

/* Whether ULFM knows that this rank has died. */
bool xhd_is_dead(const xhd_sequence_t *sequence, int rank);

#endif
