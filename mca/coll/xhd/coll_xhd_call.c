/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/coll_xhd_call.h"

#include "ompi/mca/topo/base/base.h"

/* How a buffer is divided. A peer is a neighbor, or a rank of the remote group. */
typedef enum {
    UNUSED,
    SINGLE,
    REGULAR, /* a block for each peer, one after another */
    VARYING, /* a count and a displacement for each peer */
    TYPED,   /* and a type for each, with displacements in bytes */
    SHARE,   /* this rank's part of a reduce-scatter */
    SHARES   /* the parts of all ranks of the local group */
} division_t;

typedef enum {
    AMONG_GROUPS,
    TO_ROOT,
    FROM_ROOT,
    AMONG_NEIGHBORS
} pattern_t;

#define ROW(name) [MCA_COLL_XHD_STOCK_##name]

/* A barrier has no buffers, and an intercommunicator has no scans. */
static const struct {
    division_t divisions[MCA_COLL_XHD_SIDES];
    pattern_t pattern;
    bool reduces;
} shapes[MCA_COLL_XHD_STOCK_COUNT] = {
    ROW(allgather) = {{SINGLE, REGULAR}, AMONG_GROUPS, false},
    ROW(allgatherv) = {{SINGLE, VARYING}, AMONG_GROUPS, false},
    ROW(allreduce) = {{SINGLE, SINGLE}, AMONG_GROUPS, true},
    ROW(alltoall) = {{REGULAR, REGULAR}, AMONG_GROUPS, false},
    ROW(alltoallv) = {{VARYING, VARYING}, AMONG_GROUPS, false},
    ROW(alltoallw) = {{TYPED, TYPED}, AMONG_GROUPS, false},
    ROW(bcast) = {{UNUSED, SINGLE}, FROM_ROOT, false},
    ROW(gather) = {{SINGLE, REGULAR}, TO_ROOT, false},
    ROW(gatherv) = {{SINGLE, VARYING}, TO_ROOT, false},
    ROW(neighbor_allgather) = {{SINGLE, REGULAR}, AMONG_NEIGHBORS, false},
    ROW(neighbor_allgatherv) = {{SINGLE, VARYING}, AMONG_NEIGHBORS, false},
    ROW(neighbor_alltoall) = {{REGULAR, REGULAR}, AMONG_NEIGHBORS, false},
    ROW(neighbor_alltoallv) = {{VARYING, VARYING}, AMONG_NEIGHBORS, false},
    ROW(neighbor_alltoallw) = {{TYPED, TYPED}, AMONG_NEIGHBORS, false},
    ROW(reduce) = {{SINGLE, SINGLE}, TO_ROOT, true},
    ROW(reduce_scatter) = {{SHARES, SHARE}, AMONG_GROUPS, true},
    ROW(reduce_scatter_block) = {{SHARES, SHARE}, AMONG_GROUPS, true},
    ROW(scatter) = {{REGULAR, SINGLE}, FROM_ROOT, false},
    ROW(scatterv) = {{VARYING, SINGLE}, FROM_ROOT, false},
};

bool mca_coll_xhd_is_foreign(mca_coll_xhd_stock_t collective, const ompi_communicator_t *comm)
{
    return shapes[collective].divisions[MCA_COLL_XHD_RECEIVE] != UNUSED &&
           (shapes[collective].pattern == AMONG_NEIGHBORS) == !OMPI_COMM_IS_INTER(comm);
}

bool mca_coll_xhd_reduces(mca_coll_xhd_stock_t collective)
{
    return shapes[collective].reduces;
}

bool mca_coll_xhd_call_writes(const mca_coll_xhd_call_t *call)
{
    return call->collective != MCA_COLL_XHD_STOCK_bcast || call->root != MPI_ROOT;
}

static bool is_significant(const mca_coll_xhd_call_t *call, mca_coll_xhd_side_t side)
{
    const pattern_t pattern = shapes[call->collective].pattern;
    const mca_coll_xhd_side_t of_root =
        pattern == TO_ROOT ? MCA_COLL_XHD_RECEIVE : MCA_COLL_XHD_SEND;

    if (pattern != TO_ROOT && pattern != FROM_ROOT) {
        return true;
    }
    return call->root != MPI_PROC_NULL && (call->collective == MCA_COLL_XHD_STOCK_bcast ||
                                           (call->root == MPI_ROOT) == (side == of_root));
}

static int count_peers(const mca_coll_xhd_call_t *call, mca_coll_xhd_side_t side)
{
    int sources = 0, destinations = 0;

    if (OMPI_COMM_IS_INTER(call->comm)) {
        return ompi_comm_remote_size(call->comm);
    }
    mca_topo_base_neighbor_count(call->comm, &sources, &destinations);
    return side == MCA_COLL_XHD_SEND ? destinations : sources;
}

/* A neighbor that is MPI_PROC_NULL has a block, which the call neither reads nor writes. */
static bool is_absent(const ompi_communicator_t *comm, mca_coll_xhd_side_t side, int peer)
{
    if (OMPI_COMM_IS_CART(comm)) {
        const __auto_type grid = comm->c_topo->mtc.cart;
        const int axis = peer / 2, edge = peer % 2 == 0 ? 0 : grid->dims[axis] - 1;

        return !grid->periods[axis] && grid->coords[axis] == edge;
    }
    if (OMPI_COMM_IS_DIST_GRAPH(comm)) {
        const __auto_type graph = comm->c_topo->mtc.dist_graph;

        return (side == MCA_COLL_XHD_SEND ? graph->out : graph->in)[peer] == MPI_PROC_NULL;
    }
    return false;
}

static size_t count_shares(const mca_coll_xhd_call_t *call, int first, int ranks)
{
    size_t count = 0;

    if (call->collective == MCA_COLL_XHD_STOCK_reduce_scatter_block) {
        return (size_t)ranks * call->receive_count;
    }
    for (int rank = first; rank < first + ranks; rank++) {
        count += XHD_COUNT_AT(call->receive_counts, rank);
    }
    return count;
}

/* The address of an element of a buffer that has one type. */
static char *element_of(const void *buffer, ptrdiff_t index, const ompi_datatype_t *type)
{
    return xhd_displace(buffer, index * (type->super.ub - type->super.lb));
}

/* A reduction has one count and one type, which are named as the receive buffer's. */
#define OF_SIDE(member) \
    (side == MCA_COLL_XHD_SEND && call->op == NULL ? call->send_##member : call->receive_##member)

static xhd_operand_t block_of(const mca_coll_xhd_call_t *call, mca_coll_xhd_side_t side, int peer)
{
    const division_t division = shapes[call->collective].divisions[side];
    const void *buffer = side == MCA_COLL_XHD_SEND ? call->send : call->receive;
    ompi_datatype_t *type = division == TYPED ? OF_SIDE(types)[peer] : OF_SIDE(type);
    const size_t count = division == SHARES  ? count_shares(call, 0, ompi_comm_size(call->comm))
                         : division == SHARE ? count_shares(call, ompi_comm_rank(call->comm), 1)
                         : division == VARYING || division == TYPED
                             ? XHD_COUNT_AT(OF_SIDE(counts), peer)
                             : (size_t)OF_SIDE(count);

    if (count == 0 || buffer == MPI_IN_PLACE) {
        return XHD_NO_OPERAND;
    }
    if (division == REGULAR) {
        buffer = element_of(buffer, peer * (ptrdiff_t)count, type);
    } else if (division == VARYING) {
        buffer = element_of(buffer, XHD_DISPLACEMENT_AT(OF_SIDE(displacements), peer), type);
    } else if (call->collective == MCA_COLL_XHD_STOCK_neighbor_alltoallw) {
        buffer = xhd_displace(buffer, XHD_DISPLACEMENT_AT(OF_SIDE(offsets), peer));
    } else if (division == TYPED) {
        buffer = xhd_displace(buffer, XHD_DISPLACEMENT_AT(OF_SIDE(displacements), peer));
    }
    return xhd_operand_of(buffer, count, type);
}

void mca_coll_xhd_visit_blocks(const mca_coll_xhd_call_t *call, mca_coll_xhd_side_t side,
                               mca_coll_xhd_block_visitor_t *visitor, void *context)
{
    const division_t division = shapes[call->collective].divisions[side];
    const bool by_peer = division == REGULAR || division == VARYING || division == TYPED;
    xhd_operand_t joined = XHD_NO_OPERAND;

    if (division == UNUSED || !is_significant(call, side)) {
        return;
    }
    for (int peer = 0, peers = by_peer ? count_peers(call, side) : 1; peer < peers; peer++) {
        const xhd_operand_t block = by_peer && is_absent(call->comm, side, peer)
                                        ? XHD_NO_OPERAND
                                        : block_of(call, side, peer);

        if (block.type == joined.type &&
            block.buffer == element_of(joined.buffer, (ptrdiff_t)joined.count, joined.type)) {
            joined.count += block.count;
        } else if (block.count > 0) {
            if (joined.count > 0) {
                visitor(context, &joined);
            }
            joined = block;
        }
    }
    if (joined.count > 0) {
        visitor(context, &joined);
    }
}
