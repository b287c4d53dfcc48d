/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An on-node group and its shared memory: a region for each member. Every flag has one writer, its
 * region's owner, who stores it with release after the data that it announces; readers load it
 * with acquire. Why data is not overwritten too early is argued where each protocol is described.
 */
#ifndef XHD_NODE_NODE_H
#define XHD_NODE_NODE_H

#include <stdatomic.h>

#include "mca/coll/xhd/node/shared.h"
#include "mca/coll/xhd/schedule/levels.h"
#include "mca/coll/xhd/schedule/schedule.h"
#include "mca/coll/xhd/schedule/span.h"
#include "mca/common/xhd/gpu.h"

#define XHD_POSTCARD_BYTES 60
#define XHD_LETTER_BYTES (16 << 10)
#define XHD_RING_SLOTS 4

/* A communicator's persistent requests have a node of their own, with what is left of 1 MiB. */
#define XHD_SLOT_BYTES ((size_t)192 << 10)
#define XHD_PERSISTENT_SLOT_BYTES ((size_t)46 << 10)

/* Keeps what different events write out of the same pair of cache lines. */
#define XHD_APART _Alignas(XHD_CUT_ALIGNMENT)

typedef enum {
    XHD_STAGE,
    XHD_SERVE,
    XHD_COLLECT,
    XHD_PHASE_COUNT
} xhd_phase_t;

typedef enum {
    XHD_OFFER,
    XHD_CONFIRM,
    XHD_EXPOSE,
    XHD_CONCLUDE,
    XHD_INVITE,
    XHD_REPORT,
    XHD_QUESTION_COUNT
} xhd_question_t;

/* The flag, with a tiny vector in its own cache line. */
typedef struct {
    XHD_APART char data[XHD_POSTCARD_BYTES];
    _Atomic uint32_t call;
} xhd_postcard_t;

/* A member's buffers, for pair.h. It has no padding. */
typedef struct {
    char *input, *output; /* where the vector starts, or would start */
    void *original;       /* of this invitation, in its writer's private memory */
    uint64_t bytes;
    int32_t root, reduces, member, process;
} xhd_buffers_t;

/* What comes with a yes. */
typedef union {
    struct {
        xhd_arena_pass_t arena;
        xhd_gpu_identity_t gpu;
    } offer;
    struct {
        xhd_buffer_pass_t buffers[2]; /* the input and the output */
        uint64_t bytes;
    } exposed;
    xhd_buffers_t invitation;
} xhd_pledge_t;

typedef struct {
    XHD_APART _Atomic uint64_t vote; /* twice the poll's number, plus one for yes */
    xhd_pledge_t pledge;
    xhd_reason_t why_not;
} xhd_ballot_t;

typedef struct {
    xhd_postcard_t postcards[2];
    XHD_APART _Atomic uint64_t rounds[XHD_PHASE_COUNT]; /* how many have been through each phase */
    xhd_ballot_t ballots[XHD_QUESTION_COUNT];
    XHD_APART atomic_bool reaching; /* into the other member's buffers, in a pair */

    /* In the first region only, and the exception to one writer: a failed member's rank, plus 1. */
    XHD_APART _Atomic int failed;

    _Alignas(4096) char letters[2][XHD_LETTER_BYTES];
} xhd_region_t;

/* Rings are most of the memory, so a communicator gets them only with its first long vector. */
typedef enum {
    XHD_REGIONS,
    XHD_RINGS,
    XHD_MEMORY_COUNT
} xhd_node_memory_t;

typedef struct {
    xhd_region_t *regions; /* NULL if this rank has no on-node stage */
    xhd_party_t group;     /* names are ranks of the communicator */
    xhd_levels_t levels;

    size_t slot_bytes;

    uint32_t mailbox_calls,
        mailbox_heard; /* the last call for which all are known to have posted */
    int awaited;       /* for messages: the member that was last found behind, plus 1 */
    uint64_t polls, rounds;
    uint64_t peers_past[XHD_PHASE_COUNT]; /* a lower bound of the other members' counts */

    /* Whether two members can reach each other's buffers. They refuse together. */
    enum {
        XHD_REACH_UNTRIED,
        XHD_REACH_PROVEN,
        XHD_REACH_REFUSED
    } reach;

    /* A pointer for each member. */
    char **sources, **host_slots, **device_slots;
    xhd_shared_t memory[XHD_MEMORY_COUNT];
} xhd_node_t;

/* Returns false when out of memory. */
bool xhd_node_init(xhd_node_t *node, xhd_party_t group, size_t slot_bytes);

/* Once all members have opened that memory. `domains` is as xhd_levels_plan() takes it. */
void xhd_node_use_regions(xhd_node_t *node, const int *domains);
void xhd_node_use_rings(xhd_node_t *node);

/* Accepts a node that is all zeroes. */
void xhd_node_close(xhd_node_t *node);

/* Tells every member that waits, now or later, that this one will not go on. */
static inline void xhd_node_fail(const xhd_node_t *node)
{
    int nobody = 0;

    atomic_compare_exchange_strong(&node->regions->failed, &nobody,
                                   node->group.names[node->group.rank] + 1);
}

/* The rank of the first member that failed, or -1. */
static inline int xhd_node_failed_rank(const xhd_node_t *node)
{
    return atomic_load_explicit(&node->regions->failed, memory_order_acquire) - 1;
}

#endif
