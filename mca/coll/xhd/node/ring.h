/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Long vectors within a node, through slots in shared memory or in CUDA IPC buffers. Each rank owns
 * one slice of a segment: its lanes or, where ranks own blocks, a stretch of its block. A round
 * moves one piece of every slice through one slot of every rank's ring, in up to three phases.
 *
 * A rank counts the rounds that it has taken through each phase. It enters a phase when all have
 * left the one before, and writes to a slot again when all have left that slot's previous round.
 * On a GPU, a round is counted once its event has fired, so no kernel ever waits for a peer.
 */
#ifndef XHD_NODE_RING_H
#define XHD_NODE_RING_H

#include "mca/coll/xhd/node/node.h"
#include "mca/coll/xhd/node/segment.h"
#include "mca/coll/xhd/reduce/device_copy.h"
#include "mca/coll/xhd/reduce/dispatch.h"

typedef struct xhd_ring xhd_ring_t;
typedef struct xhd_ring_round xhd_ring_round_t;

typedef void xhd_ring_phase_t(const xhd_ring_t *ring, const xhd_ring_round_t *round);

/* What a collective does with a round. The first phase may only write to this rank's slot. */
typedef struct {
    xhd_ring_phase_t *phases[XHD_RING_PHASES];
    bool replies;  /* the second phase leaves results for the third */
    bool unsliced; /* each round takes the next bytes of the segment, whoever owns them */
} xhd_ring_job_t;

struct xhd_ring_round {
    const xhd_ring_job_t *job;
    xhd_segment_t segment;
    size_t *finished;                 /* counts the segment after its last round */
    bool final;                       /* xhd will not read the output again */
    bool swapped;                     /* two ranks use each other's places */
    size_t piece_bytes, index, count; /* this round is `index` of the segment's `count` */
    xhd_mark_t marks[XHD_RING_PHASES];
};

/* What all ranks must give alike. */
typedef struct {
    size_t slot_bytes; /* at least a grain for each rank */
    size_t piece_limit;
    size_t grain;
    int lanes;
    bool fuses_copies; /* on GPUs: those of a phase are one kernel */
} xhd_ring_shape_t;

/* All zeroes at first, and kept from call to call. */
struct xhd_ring {
    xhd_node_t *node;
    const xhd_reducer_t *reducer;
    char *const *slots; /* each rank's */
    xhd_ring_shape_t shape;
    xhd_copies_t *copies, own_copies; /* the first points to the second, if they are fused */
    size_t pushed;                    /* segments, in this call */

    uint64_t begun[XHD_RING_PHASES], ended[XHD_RING_PHASES];
    uint64_t peers_past[XHD_RING_PHASES]; /* a lower bound of the other ranks' counts */
    xhd_ring_round_t next, rounds[XHD_RING_SLOTS];
};

/* For each call. On a GPU, node->device_slots must be filled in. */
void xhd_ring_begin(xhd_ring_t *ring, xhd_node_t *node, const xhd_reducer_t *reducer,
                    xhd_ring_shape_t shape);

/* Returns false while the previous segment has rounds that have not begun. All ranks push the same
 * jobs in the same order. */
bool xhd_ring_push(xhd_ring_t *ring, const xhd_ring_job_t *job, const xhd_segment_t *segment,
                   bool final, size_t *finished);

/* Returns whether anything moved. It reads no other rank's slot before all have posted the stamp.
 */
bool xhd_ring_advance(xhd_ring_t *ring);

/* Whether the other ranks, too, are done with all that was pushed. */
bool xhd_ring_peers_are_done(xhd_ring_t *ring);

/* ---- For the phases ---- */

/* What one rank owns of a round. */
typedef struct {
    char *input, *output;
    xhd_span_t span; /* within the window */
} xhd_piece_t;

xhd_piece_t xhd_ring_piece(const xhd_ring_t *ring, const xhd_ring_round_t *round, int owner);

/* The ranks from this one on, so that they are not all visited by everyone at once. */
static inline int xhd_ring_peer(const xhd_ring_t *ring, int step)
{
    const xhd_group_t *group = &ring->node->group;

    return group->rank + step - (group->rank + step < group->size ? 0 : group->size);
}

static inline char *xhd_ring_slot(const xhd_ring_t *ring, const xhd_ring_round_t *round, int holder)
{
    return ring->slots[holder] + (round - ring->rounds) * ring->shape.slot_bytes;
}

/* Where `holder`'s slot has room for `owner`'s piece. */
static inline char *xhd_ring_place(const xhd_ring_t *ring, const xhd_ring_round_t *round,
                                   int holder, int owner)
{
    return xhd_ring_slot(ring, round, holder ^ round->swapped) +
           (owner ^ round->swapped) * round->piece_bytes;
}

/* Where `owner` leaves its finished piece for the others. */
char *xhd_ring_result(const xhd_ring_t *ring, const xhd_ring_round_t *round, int owner);

/* Copies what `span` has in common with `wanted`, between two places that hold all of `span`. */
void xhd_ring_copy(const xhd_ring_t *ring, char *to, const char *from, xhd_span_t span,
                   xhd_span_t wanted, bool final, bool from_peer);

/* Writes every other rank's piece of the input to this rank's slot. */
xhd_ring_phase_t xhd_ring_write_pieces;

/* Reads what this rank wants of every other rank's finished piece. */
xhd_ring_phase_t xhd_ring_read_results;

#endif
