/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A schedule is one rank's list of actions for a collective over links. It names ranges as
 * fractions of the vector, so it is planned once and serves every count and type.
 */
#ifndef XHD_SCHEDULE_SCHEDULE_H
#define XHD_SCHEDULE_SCHEDULE_H

#include <stdbool.h>
#include <stdint.h>

#define XHD_WHOLE (UINT32_C(1) << 31)

/* The part of the vector from from/XHD_WHOLE up to to/XHD_WHOLE. */
typedef struct {
    uint32_t from, to;
} xhd_range_t;

/* A range lies at the same offset in every buffer. INPUT is only read, and may be OUTPUT. */
typedef enum {
    XHD_INPUT,
    XHD_OUTPUT,
    XHD_INCOMING, /* a partner's partial result */
    XHD_CARRY,    /* the partial result of all smaller blocks */
    XHD_BUFFER_COUNT
} xhd_buffer_t;

typedef enum {
    XHD_SEND,    /* start sending `buffer` to `peer` */
    XHD_RECEIVE, /* start receiving `buffer` from `peer`, in the order that it sends */
    XHD_WAIT,    /* finish every transfer started so far */
    XHD_REDUCE   /* OUTPUT = `buffer` op `right` */
} xhd_verb_t;

/* The members of a party from `first` to before `end`. */
typedef struct {
    int first, end;
} xhd_members_t;

#define XHD_ALL_MEMBERS INT32_MAX

typedef struct {
    xhd_verb_t verb;
    xhd_buffer_t buffer, right;
    int peer;
    xhd_range_t range;
    xhd_members_t owners; /* unless it ends with XHD_ALL_MEMBERS, only their part of the range */
} xhd_action_t;

typedef struct {
    xhd_action_t *actions;
    int length;
    int width; /* most transfers between two waits */
} xhd_schedule_t;

typedef enum {
    XHD_EXCHANGE,
    XHD_HALVING_DOUBLING,
    XHD_ALGORITHM_COUNT
} xhd_algorithm_t;

/* Which way the parts of the vector (parts.h) go. */
typedef enum {
    XHD_TO_ALL,      /* allreduce */
    XHD_TO_OWNERS,   /* reduce and reduce-scatter */
    XHD_FROM_OWNERS, /* broadcast and allgather; only OUTPUT is used, and holds a rank's own part */
    XHD_FLOW_COUNT
} xhd_flow_t;

/* Ranks in tree order. In the schedule, member i is called names[i]; or else like the lowest rank
 * of group i of `leading`; or else i. */
typedef struct {
    int size, rank;
    const int *names;
    const struct xhd_placement *leading;
} xhd_party_t;

/*
 * Plans a collective that runs the tree within `group` and then over `leaders`, the first member
 * of each group; leaders.rank is this group's place among them. With one leader it is the flat
 * tree; only XHD_TO_ALL may have more. A rank that is alone in both gets no actions. Every flow
 * talks to the same peers. Returns false when out of memory.
 */
bool xhd_schedule_plan(xhd_schedule_t *schedule, xhd_flow_t flow, xhd_algorithm_t algorithm,
                       xhd_party_t group, xhd_party_t leaders);

void xhd_schedule_free(xhd_schedule_t *schedule);

#endif
