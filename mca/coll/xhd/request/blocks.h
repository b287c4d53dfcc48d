/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A call as blocks that go from one rank to another. Alltoall, gather and scatter are nothing else.
 * Within a node, some calls of the other collectives are fastest that way too.
 */
#ifndef XHD_REQUEST_BLOCKS_H
#define XHD_REQUEST_BLOCKS_H

#include "mca/coll/xhd/algorithm/route.h"
#include "mca/coll/xhd/node/pairs.h"
#include "mca/coll/xhd/request/comm.h"
#include "mca/coll/xhd/request/path.h"

typedef struct {
    xhd_blocks_t sent, received;
} xhd_traffic_t;

/* The two views are those of the arguments' `send` and `receive`. */
xhd_traffic_t xhd_traffic_of(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                             xhd_view_t *send, xhd_view_t *receive);

/* What this rank sends to itself. The spans are empty if that needs no copy. */
void xhd_own_block(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                   const xhd_traffic_t *traffic, xhd_block_t *from, xhd_block_t *to);

/* ---- Within a node ---- */

/* Whether the blocks between the ranks of a group go through its shared memory. */
static inline bool xhd_has_pairs(const xhd_comm_t *comm)
{
    return comm->has[XHD_REGIONS] && comm->placement.lanes <= XHD_MOST_IN_PAIRS;
}

/* Whether a call that is about one vector goes as blocks, unless it is reduced on GPUs. */
bool xhd_goes_by_pairs(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                       const xhd_reducer_t *reducer);

/* The shortest block that this rank would lend. */
size_t xhd_shortest_lent(const xhd_comm_t *comm, const xhd_arguments_t *arguments);

/* `reducer` is the call's, and `send` is the view of its send buffer. */
void xhd_pairs_init(xhd_pairs_t *pairs, xhd_comm_t *comm, const xhd_arguments_t *arguments,
                    const xhd_reducer_t *reducer, xhd_view_t *send, xhd_view_t *receive);

static inline xhd_node_stage_t xhd_stage_of_pairs(const xhd_pairs_t *pairs)
{
    return pairs->has_copied_once ? XHD_SINGLE_COPY
           : pairs->has_queued    ? XHD_SLICES
                                  : XHD_MAILBOXES;
}

/* ---- Between nodes ---- */

/* The groups that blocks travel between. Without pairs, each rank is one. The copy owns nothing. */
xhd_placement_t xhd_placement_of_blocks(const xhd_comm_t *comm);

static inline xhd_route_t xhd_route_for(const xhd_placement_t *placement,
                                        const xhd_arguments_t *arguments)
{
    return xhd_route_of(placement, arguments->root, arguments->row == XHD_ROW_GATHER);
}

/* xgdr is only for the ranks of other nodes. */
static inline xhd_channel_t *xhd_channel_to(xhd_comm_t *comm, int rank)
{
    return xhd_placement_group_of(&comm->placement, rank) == comm->placement.group
               ? &comm->pml.super
               : comm->channel;
}

#endif
