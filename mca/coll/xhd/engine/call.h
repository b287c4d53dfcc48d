/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One collective call as a state machine: nothing in it waits for a peer, so whoever drives it
 * decides how to wait. It chooses its path (path.c), settles where to reduce (place.c), and then
 * sends the vector through the stages that the path needs, a segment at a time (pipeline.c).
 */
#ifndef XHD_ENGINE_CALL_H
#define XHD_ENGINE_CALL_H

#include "mca/coll/xhd/engine/operation.h"
#include "mca/coll/xhd/engine/team.h"
#include "mca/coll/xhd/node/direct.h"
#include "mca/coll/xhd/node/mailbox.h"
#include "mca/coll/xhd/node/pair.h"
#include "mca/coll/xhd/node/ring.h"

/* Segments between the first stage and the last. */
#define XHD_PIPELINE_DEPTH 3
#define XHD_MAX_STAGES 5

typedef struct xhd_call xhd_call_t;

/* The send or the receive buffer. */
typedef struct {
    const xhd_operand_t *operand;
    bool whole;      /* it holds all of the vector, or else this rank's part */
    xhd_span_t span; /* what the call reads of it or writes to it */
    xhd_view_t *view;
    bool staged; /* the stages work on a packed copy */
} xhd_side_t;

typedef struct xhd_stage {
    /* Returns false if the stage cannot take its next segment yet. */
    bool (*start)(xhd_call_t *call, struct xhd_stage *stage);
    size_t started;

    /* The ring and the relay count their own. Else it points to `settled`: the segments whose marks
     * `queue` has reached. */
    const size_t *finished;
    size_t settled;
    xhd_queue_t *queue;
    xhd_mark_t marks[XHD_PIPELINE_DEPTH];
} xhd_stage_t;

typedef enum {
    XHD_AWAITING_PROGRAM, /* its earlier work on a GPU */
    XHD_AWAITING_OFFERS,
    XHD_AWAITING_CONFIRMATIONS,
    XHD_AWAITING_DIRECT, /* which either does the whole call or leaves it to the pipeline */
    XHD_AWAITING_PAIR,   /* likewise */
    XHD_RUNNING,
    XHD_AWAITING_DESERTION, /* peers may still be reading this rank's arena */
    XHD_FINISHED
} xhd_call_state_t;

struct xhd_call {
    xhd_team_t *team;
    xhd_operation_t *operation;
    const xhd_arguments_t *arguments;
    xhd_call_state_t state;
    xhd_path_t path;
    xhd_worker_t worker;
    xhd_side_t send, receive;
    xhd_parts_t parts; /* the window is the whole vector */
    size_t grain;

    xhd_arena_t *arena;
    xhd_scratch_t *scratch;

    /* A sliced segment is the same stretch of every block, so that all ranks have work in it. */
    bool sliced;
    size_t segment_bytes, segments;
    char *staging;
    int stage_count;

    /* Set up only for the paths that use them. */
    xhd_reducer_t reducer;
    xhd_relay_t relay;
    xhd_stage_t stages[XHD_MAX_STAGES];
    xhd_direct_t direct;
    xhd_pair_t pair;
    xhd_mailbox_t mailbox;
    xhd_ring_t ring;
};

/* Errors are left in team->status; a failed call must still be advanced until it has finished. */
void xhd_call_begin(xhd_call_t *call, xhd_team_t *team, xhd_operation_t *operation);

/* Returns whether anything moved. */
bool xhd_call_advance(xhd_call_t *call);

/* The side whose GPU the call would reduce on. */
static inline const xhd_side_t *xhd_leading_side(const xhd_call_t *call)
{
    return call->send.operand->count > 0 ? &call->send : &call->receive;
}

/* path.c. */
xhd_parts_t xhd_parts_of(xhd_team_t *team, const xhd_arguments_t *arguments);
void xhd_path_choose(xhd_call_t *call);

/* The team's exchange_limit, for commutative ops on predefined types. Needs the mailbox limits. */
size_t xhd_path_exchange_limit(const xhd_team_t *team);

/* segments.c: segment `index`, as the stages between load and store see it. */
xhd_segment_t xhd_segment_of(const xhd_call_t *call, size_t index);

/* Copies what a staged side holds of that segment to or from its packed copy. */
void xhd_segment_convert(const xhd_call_t *call, size_t index, xhd_packing_t way);

/* place.c. Both return true once it is settled where to reduce: in call->worker.queue.
 * If path.node has become XHD_DIRECTLY, the reduction is done too. */
bool xhd_place_propose(xhd_call_t *call);
bool xhd_place_decide(xhd_call_t *call);

/* Sets the path as those two would for device buffers, if no rank objected. */
void xhd_place_foresee(xhd_call_t *call, int taking_turns);

/* The arena holds the ring's slots and then rooms for a segment each: the relay's two buffers, and
 * those that are staged. */
size_t xhd_arena_slot_bytes(const xhd_call_t *call);
char *xhd_arena_room(const xhd_call_t *call, int index);

/* pairing.c, for a call that has settled on the host. Each returns true once the pipeline is to do
 * the call, or path.node has become XHD_AS_PAIR and it is done. */
bool xhd_pairing_propose(xhd_call_t *call);
bool xhd_pairing_decide(xhd_call_t *call, bool *moved);

/* pipeline.c. */
void xhd_pipeline_build(xhd_call_t *call);
bool xhd_pipeline_advance(xhd_call_t *call);
bool xhd_pipeline_is_empty(const xhd_call_t *call);

#endif
