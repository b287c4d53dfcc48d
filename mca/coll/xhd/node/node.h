/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A group of ranks in one node, and its shared memory: a region for each rank. A flag has one
 * writer at a time, nearly always its region's owner, who stores it with release after the data
 * that it announces; readers load it with acquire. Why data is not overwritten too early is argued
 * where each protocol is described.
 *
 * Whatever its path, every call posts its stamp in one of the rank's flags, by turns. Its data lies
 * beside the flag, in that flag's small mailbox, or in one of two large mailboxes. A post that
 * others may need stays until all have posted for the next call, and so have finished reading for
 * this one. So a rank that only sends a few bytes need look at the others only once in several
 * calls.
 */
#ifndef XHD_NODE_NODE_H
#define XHD_NODE_NODE_H

#include <stdatomic.h>

#include "mca/coll/xhd/algorithm/levels.h"
#include "mca/coll/xhd/algorithm/placement.h"
#include "mca/coll/xhd/algorithm/span.h"
#include "mca/coll/xhd/node/peer.h"
#include "mca/coll/xhd/node/shared.h"
#include "mca/coll/xhd/sequence/sequence.h"
#include "mca/common/xhd/gpu.h"
#include "mca/common/xhd/inline.h"

#define XHD_FLAGS 8
#define XHD_INLINE_BYTES 56
#define XHD_SMALL_MAILBOX_BYTES 512
#define XHD_MAILBOX_BYTES (16 << 10)
#define XHD_RING_SLOTS 4
#define XHD_RING_PHASES 3

/* A communicator's persistent requests have a node of their own, with what is left of 1 MiB. */
#define XHD_SLOT_BYTES ((size_t)192 << 10)
#define XHD_PERSISTENT_SLOT_BYTES ((size_t)44 << 10)

/* Room for what comes with a vote (agreement.h), and the votes that one call may need. */
#define XHD_VOTE_BYTES 184
#define XHD_VOTES 4

/* Keeps what different events write out of the same pair of cache lines. */
#define XHD_APART _Alignas(XHD_CUT_ALIGNMENT)

/* A process, for single_copy.c. It has no padding. */
typedef struct {
    int64_t process;
    void *original; /* of this record, in the process's private memory */
    uint64_t nonce;
} xhd_identity_t;

typedef struct {
    /* A flag is a stamp, and a tiny vector shares its cache line. */
    struct {
        XHD_APART char data[XHD_INLINE_BYTES];
        _Atomic xhd_stamp_t stamp;
    } flags[XHD_FLAGS];

    XHD_APART _Atomic uint64_t rounds[XHD_RING_PHASES]; /* how many have been through each phase */

    struct {
        XHD_APART _Atomic uint64_t vote; /* twice the call's number, plus one for yes */
        char details[XHD_VOTE_BYTES];
    } votes[XHD_VOTES];

    XHD_APART atomic_bool accessing; /* the buffers of other ranks */
    XHD_APART xhd_identity_t identity;

    /* In the first region only, and written by any rank: the earliest failed call. */
    XHD_APART _Atomic uint64_t failure;

    _Alignas(4096) char small_mailboxes[XHD_FLAGS][XHD_SMALL_MAILBOX_BYTES];
    char mailboxes[2][XHD_MAILBOX_BYTES];
} xhd_region_t;

/* Rings are most of the memory, so a communicator gets them only with its first long vector. */
typedef enum {
    XHD_REGIONS,
    XHD_RINGS,
    XHD_MEMORY_COUNT
} xhd_node_memory_t;

typedef struct {
    xhd_region_t *regions; /* NULL if this rank shares no memory */
    xhd_sequence_t *sequence;
    xhd_group_t group;
    xhd_levels_t levels;

    uint64_t all_posted;        /* the last call for which all ranks are known to have posted */
    bool needed[XHD_FLAGS];     /* whether others may need each of this rank's posts */
    uint64_t call_after_queues; /* the last in which this rank has used those of pairs.h, plus 1 */
    xhd_peer_t *peers;
    xhd_identity_t identity;

    size_t slot_bytes;
    char **sources, **host_slots, **device_slots; /* a pointer for each rank */
    xhd_shared_t memory[XHD_MEMORY_COUNT];
} xhd_node_t;

/* Returns false when out of memory. */
bool xhd_node_init(xhd_node_t *node, xhd_sequence_t *sequence, xhd_group_t group,
                   size_t slot_bytes);

/* Once this rank has attached that memory, in the current call, and before it tells the others. */
void xhd_node_use(xhd_node_t *node, xhd_node_memory_t memory);

/* If some rank could not. */
void xhd_node_drop(xhd_node_t *node, xhd_node_memory_t memory);

/* Accepts a node that is all zeroes, and leaves it so. */
void xhd_node_close(xhd_node_t *node);

/* ---- Stamps. These return false while they wait for a rank, and after a mismatch. ---- */

/* Whether all ranks have posted for that call, which is before the current one. */
bool xhd_node_have_reached(xhd_node_t *node, uint64_t call);

/* Whether this call's places are free for a post with so much data. Others will need it or not, and
 * one that nobody needs can replace one that nobody needed. */
XHD_INLINE bool xhd_node_may_post(xhd_node_t *node, bool needed, size_t bytes)
{
    const uint64_t call = node->sequence->calls;
    const uint64_t lead = bytes > XHD_SMALL_MAILBOX_BYTES ? 1 : XHD_FLAGS - 1;

    return node->all_posted + lead >= call || (!needed && !node->needed[call % XHD_FLAGS]) ||
           xhd_node_have_reached(node, call - lead);
}

/* Before a call begins: lets the cache line of its flag travel while the call is checked. This does
 * not pay if other lines must be written first, since a waiting peer takes the line back. */
XHD_INLINE void xhd_node_claim_next_flag(const xhd_node_t *node, uint64_t calls)
{
    if (node->regions != NULL) {
        __builtin_prefetch(&node->regions[node->group.rank].flags[(calls + 1) % XHD_FLAGS], 1);
    }
}

XHD_INLINE void xhd_node_post(xhd_node_t *node, bool needed)
{
    const unsigned turn = node->sequence->calls % XHD_FLAGS;

    node->needed[turn] = needed;
    atomic_store_explicit(&node->regions[node->group.rank].flags[turn].stamp, node->sequence->stamp,
                          memory_order_release);
}

/* Whether that rank has made the post that this one needs. */
XHD_INLINE bool xhd_node_has_posted(const xhd_node_t *node, int rank)
{
    xhd_sequence_t *sequence = node->sequence;
    const xhd_stamp_t stamp = atomic_load_explicit(
        &node->regions[rank].flags[sequence->calls % XHD_FLAGS].stamp, memory_order_acquire);

    if (__builtin_expect(stamp == sequence->stamp, true)) {
        return true;
    }
    sequence->awaited = node->group.ranks[rank] + 1;
    if (xhd_calls_ahead(stamp, sequence->stamp) >= 0) {
        xhd_fail_for_mismatch(sequence, node->group.ranks[rank]);
    }
    return false;
}

XHD_INLINE bool xhd_node_have_all_posted(xhd_node_t *node)
{
    const uint64_t call = node->sequence->calls;

    for (int rank = 0; node->all_posted < call && rank < node->group.size; rank++) {
        if (rank != node->group.rank && !xhd_node_has_posted(node, rank)) {
            return false;
        }
    }
    node->all_posted = call;
    return true;
}

/* For a rank that has waited long for something else: compares all posts of this call. */
void xhd_node_check_stamps(const xhd_node_t *node);

/* ---- Failure ---- */

/* Tells every rank that waits in this call or a later one that the sequence has failed. */
void xhd_node_announce_failure(const xhd_node_t *node);

void xhd_node_read_failure(const xhd_node_t *node);

/* Fails the sequence if a rank has failed in this call or an earlier one. */
XHD_INLINE void xhd_node_check_failure(const xhd_node_t *node)
{
    if (node->regions != NULL &&
        atomic_load_explicit(&node->regions->failure, memory_order_relaxed) != 0) {
        xhd_node_read_failure(node);
    }
}

/* A rank touches the buffers of other ranks only between these two. The first fails if one of them
 * has, and the second must follow either way. */
bool xhd_node_begin_access(const xhd_node_t *node);
void xhd_node_end_access(const xhd_node_t *node);

/* After xhd_node_announce_failure(): whether that rank can no longer touch this one's buffers. */
bool xhd_node_access_has_ended(const xhd_node_t *node, int rank);

#endif
