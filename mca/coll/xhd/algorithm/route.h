/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The way of short blocks between groups, on which they share messages. In each round a rank sends
 * one message to each of a few peers, with all blocks that go there next.
 *
 * In an alltoall, the distances between groups are dealt out to the lanes. A block goes to the rank
 * that owns its lane, from there to the lane's owner in the receiver's group, and on to the
 * receiver. So two groups exchange one message. A lane that has many distances takes them digit by
 * digit, as in Bruck's algorithm (Bruck et al., 1997), in a logarithmic number of messages.
 *
 * In a gather, a block goes to the first rank of its group, and along a k-nomial tree of groups to
 * the root. A scatter is the reverse.
 */
#ifndef XHD_ALGORITHM_ROUTE_H
#define XHD_ALGORITHM_ROUTE_H

#include "mca/coll/xhd/algorithm/placement.h"

typedef struct {
    const xhd_placement_t *placement; /* with two groups or more */
    int root;                         /* negative in an alltoall */
    bool gathers;
    int radix, hops; /* between groups */
} xhd_route_t;

xhd_route_t xhd_route_of(const xhd_placement_t *placement, int root, bool gathers);

int xhd_route_rounds(const xhd_route_t *route);

/* Whether every block goes straight from its sender to its receiver. */
static inline bool xhd_route_is_direct(const xhd_route_t *route)
{
    return route->hops == 1 && route->placement->lanes == 1;
}

/* The rank that holds a block after the round. Its two ends are in different groups. */
int xhd_route_holder(const xhd_route_t *route, int round, int sender, int receiver);

/* No rank has more peers than this in one direction of one round. */
int xhd_route_most_peers(const xhd_route_t *route);

/* Lists, once each, the ranks that `rank` sends to in the round, or receives from. Returns their
 * number. */
int xhd_route_peers(const xhd_route_t *route, int round, int rank, bool sending, int *peers);

#endif
