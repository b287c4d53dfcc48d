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

/* INPUT is only read, and may be OUTPUT. */
typedef enum {
    XHD_INPUT, /* in these four, a range lies at its place in the vector */
    XHD_OUTPUT,
    XHD_INCOMING, /* what a partner has sent */
    XHD_CARRY,    /* the partial result of all smaller binary blocks */
    XHD_PIECE     /* the first of several, each with room for one range, which is the same in all */
} xhd_buffer_t;

#define XHD_MAX_PIECES 80

/* A round starts all its sends and receives, waits for them, and then reduces. Between two ranks,
 * the sends of a round meet the receives of the same round, in the order in which both list them.
 */
typedef enum {
    XHD_SEND,    /* `buffer` to `peer` */
    XHD_RECEIVE, /* `buffer` from `peer` */
    XHD_REDUCE   /* as xhd_sources_t says */
} xhd_verb_t;

/* `target` gets the tree over `count` buffers, or a copy of the only one. The action's `buffer` is
 * number `position` of them. The rest are those from `others` on, which may be overwritten if
 * `count` is over 2. */
typedef struct {
    uint8_t target, count, position, others;
} xhd_sources_t;

typedef struct {
    uint8_t verb, buffer;
    xhd_sources_t sources;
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
    int root;                         /* as in xhd_parts_t */
    int radix; /* the most sources of a reduction; for a tree, a power of two */
} xhd_algorithm_args_t;

/* For two ranks or more. Writes round `index` of this rank, which may be empty, and returns the
 * number of rounds, which is the same on all ranks. From owners an algorithm uses OUTPUT alone,
 * which holds a rank's own part. */
typedef int xhd_algorithm_t(const xhd_algorithm_args_t *args, int index, xhd_round_t *round);

/* An allreduce that sends no more than it must. The odd factor of the size is at most
 * XHD_MOST_PAIRED. */
xhd_algorithm_t xhd_halving_doubling;

/* The same for the flows to and from owners, for up to XHD_MOST_PAIRED ranks. */
xhd_algorithm_t xhd_pairwise_exchange;

#define XHD_MOST_PAIRED 1024

/* For any size and the same three flows, with a logarithmic number of messages. */
xhd_algorithm_t xhd_binary_blocks, xhd_recursive_doubling;

/* The same two as an allreduce within each group and then across the groups. */
xhd_algorithm_t xhd_nested_binary_blocks, xhd_nested_recursive_doubling;

/* Whole vectors to or from a root, with one message for each other rank. */
xhd_algorithm_t xhd_knomial_tree;

/* The same to a root, within each group and then across the groups. */
xhd_algorithm_t xhd_nested_tree;

#define XHD_TREE_RADIX 8

/* For both scans, with whole vectors. */
xhd_algorithm_t xhd_doubling_scan;

static inline bool xhd_is_transfer(const xhd_action_t *action)
{
    return action->verb != XHD_REDUCE;
}

/* Source `index` of a reduction. */
static inline int xhd_source(const xhd_action_t *action, int index)
{
    const xhd_sources_t *sources = &action->sources;

    return index == sources->position ? action->buffer
                                      : sources->others + index - (index > sources->position);
}

static inline void xhd_round_add(xhd_round_t *round, xhd_action_t action)
{
    if (action.owners.first < action.owners.end) {
        round->actions[round->length++] = action;
    }
}

#endif
