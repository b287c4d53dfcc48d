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

XHD_INLINE xhd_blocks_t xhd_one_for_each(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                                         xhd_view_t *view, xhd_view_t *list)
{
    const size_t block = arguments->block;

    return (xhd_blocks_t){0,     comm->size, list != NULL ? list : view, list != NULL,
                          block, block,      arguments->offsets};
}

XHD_INLINE xhd_blocks_t xhd_same_for(int first, int end, xhd_view_t *view)
{
    return (xhd_blocks_t){first, end, view, .bytes = xhd_operand_bytes(&view->operand)};
}

/* The two views are those of the arguments' `send` and `receive`. */
XHD_INLINE xhd_traffic_t xhd_traffic_of(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                                        xhd_view_t *send, xhd_view_t *receive)
{
    const int root = arguments->root, size = comm->size;
    const bool is_root = comm->rank == root;
    const xhd_blocks_t none = {0};

    switch (arguments->row) {
    case XHD_ROW_ALLTOALL:
        return (xhd_traffic_t){
            xhd_one_for_each(comm, arguments, send, arguments->send_blocks),
            xhd_one_for_each(comm, arguments, receive, arguments->receive_blocks)};
    case XHD_ROW_GATHER:
        return (xhd_traffic_t){
            xhd_same_for(root, root + 1, send),
            is_root ? xhd_one_for_each(comm, arguments, receive, arguments->receive_blocks) : none};
    case XHD_ROW_SCATTER:
        return (xhd_traffic_t){
            is_root ? xhd_one_for_each(comm, arguments, send, arguments->send_blocks) : none,
            xhd_same_for(root, root + 1, receive)};
    case XHD_ROW_ALLGATHER:
        return (xhd_traffic_t){xhd_same_for(0, size, send),
                               xhd_one_for_each(comm, arguments, receive, NULL)};
    case XHD_ROW_BCAST:
        return is_root ? (xhd_traffic_t){xhd_same_for(0, size, send), none}
                       : (xhd_traffic_t){none, xhd_same_for(root, root + 1, receive)};
    case XHD_ROW_REDUCE:
        return is_root ? (xhd_traffic_t){none, xhd_same_for(1 - root, 2 - root, receive)}
                       : (xhd_traffic_t){xhd_same_for(root, root + 1, send), none};
    default: /* a scan of two ranks, in which the first rank's result is its own input */
        return (xhd_traffic_t){comm->rank == 0 ? xhd_same_for(0, 2, send) : none,
                               xhd_same_for(0, 1, receive)};
    }
}

/* What this rank sends to itself. The spans are empty if that needs no copy. */
XHD_INLINE void xhd_own_block(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                              const xhd_traffic_t *traffic, xhd_block_t *from, xhd_block_t *to)
{
    *from = *to = (xhd_block_t){0};
    if (!arguments->in_place && xhd_has_block(&traffic->sent, comm->rank) &&
        xhd_has_block(&traffic->received, comm->rank)) {
        *from = xhd_block_of(&traffic->sent, comm->rank);
        *to = xhd_block_of(&traffic->received, comm->rank);
        from->span.bytes = to->span.bytes = xhd_min(from->span.bytes, to->span.bytes);
    }
}

/* ---- Within a node ---- */

/* Whether the blocks between the ranks of a group go through its shared memory. */
XHD_INLINE bool xhd_has_pairs(const xhd_comm_t *comm)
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

XHD_INLINE xhd_node_stage_t xhd_stage_of_pairs(const xhd_pairs_t *pairs)
{
    return pairs->has_copied_once ? XHD_SINGLE_COPY
           : pairs->has_queued    ? XHD_SLICES
                                  : XHD_MAILBOXES;
}

/* ---- Between nodes ---- */

/* A rank exchanges long blocks with so many partners at once. With more, senders are paced. */
#define XHD_PARTNER_WINDOW 8

/* The most of a block that one transfer carries. */
size_t xhd_chunk_of_blocks(const xhd_comm_t *comm);

/* The groups that blocks travel between. Without pairs, each rank is one. The copy owns nothing. */
xhd_placement_t xhd_placement_of_blocks(const xhd_comm_t *comm);

XHD_INLINE xhd_route_t xhd_route_for(const xhd_placement_t *placement,
                                     const xhd_arguments_t *arguments)
{
    return xhd_route_of(placement, arguments->root, arguments->row == XHD_ROW_GATHER);
}

/* xgdr is only for the ranks of other nodes. */
XHD_INLINE xhd_channel_t *xhd_channel_to(xhd_comm_t *comm, int rank)
{
    return xhd_placement_group_of(&comm->placement, rank) == comm->placement.group
               ? &comm->pml.super
               : comm->channel;
}

#endif
