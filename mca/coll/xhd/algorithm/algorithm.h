/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The algorithms between nodes. Each is a pure function that says what one rank does in one round.
 * It names ranges as fractions of the vector, so it serves every count and type, and nothing is
 * planned ahead or stored.
 */
#ifndef XHD_ALGORITHM_ALGORITHM_H
#define XHD_ALGORITHM_ALGORITHM_H

#include <stdbool.h>
#include <stdint.h>

#include "mca/coll/xhd/algorithm/parts.h"
#include "mca/coll/xhd/algorithm/placement.h"

#define XHD_WHOLE (UINT32_C(1) << 31)

/* The part of the vector from from/XHD_WHOLE up to to/XHD_WHOLE. */
typedef struct {
    uint32_t from, to;
} xhd_range_t;

#define XHD_WHOLE_RANGE ((xhd_range_t){0, XHD_WHOLE})

/* The ranks from `first` to before `end`. */
typedef struct {
    int first, end;
} xhd_ranks_t;

#define XHD_ALL_RANKS ((xhd_ranks_t){0, INT32_MAX})

/* A range lies at the same offset in every buffer. INPUT is only read, and may be OUTPUT. */
typedef enum {
    XHD_INPUT,
    XHD_OUTPUT,
    XHD_INCOMING, /* what a partner has sent */
    XHD_CARRY,    /* the partial result of all smaller binary blocks */
    XHD_BUFFER_COUNT
} xhd_buffer_t;

/* A round starts all its sends and receives, waits for them, and then reduces and copies. Between
 * two ranks, sends meet receives in the order in which both were started. */
typedef enum {
    XHD_SEND,    /* `buffer` to `peer` */
    XHD_RECEIVE, /* `buffer` from `peer` */
    XHD_REDUCE,  /* OUTPUT = `buffer` op `right` */
    XHD_COPY     /* OUTPUT = `buffer` */
} xhd_verb_t;

typedef struct {
    xhd_verb_t verb;
    xhd_buffer_t buffer, right;
    int peer;
    xhd_range_t range;
    xhd_ranks_t owners; /* the action is about their parts (parts.h) of the range alone */
} xhd_action_t;

#define XHD_MAX_ACTIONS 64

typedef struct {
    int length;
    xhd_action_t actions[XHD_MAX_ACTIONS];
} xhd_round_t;

typedef struct {
    xhd_flow_t flow;
    int size, rank;
    const xhd_placement_t *placement; /* only the nested algorithms read it */
} xhd_algorithm_args_t;

/* Writes round `index` of this rank, which may be empty, and returns its number of rounds. */
typedef int xhd_algorithm_t(const xhd_algorithm_args_t *args, int index, xhd_round_t *round);

/* For two ranks or more. From owners they use OUTPUT alone, which holds a rank's own part. */
xhd_algorithm_t xhd_halving_doubling, xhd_recursive_doubling;

/* The same two as an allreduce within each group and then across the groups. */
xhd_algorithm_t xhd_nested_halving_doubling, xhd_nested_recursive_doubling;

/* An alltoall of a vector whose block i is the one for, and from, rank (i - rank) mod size. */
xhd_algorithm_t xhd_pairwise_exchange;

static inline bool xhd_is_transfer(const xhd_action_t *action)
{
    return action->verb == XHD_SEND || action->verb == XHD_RECEIVE;
}

static inline void xhd_round_add(xhd_round_t *round, xhd_action_t action)
{
    if (action.owners.first < action.owners.end) {
        round->actions[round->length++] = action;
    }
}

#endif
