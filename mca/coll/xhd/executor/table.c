/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/table.h"

#include "mca/coll/xhd/node/collectives.h"

typedef struct {
    xhd_mailbox_step_t *short_in_node;
    const xhd_ring_job_t *long_in_node;
    const xhd_ring_job_t *before_network; /* NULL if every rank goes to the network by itself */
    xhd_network_algorithm_t short_between_nodes, long_between_nodes;
} row_t;

/* clang-format off */
static const row_t table[XHD_ROW_COUNT] = {
    [XHD_ROW_ALLREDUCE]      = {xhd_mailbox_reduce,    &xhd_ring_allreduce,      &xhd_ring_reduce_scatter, XHD_RECURSIVE_DOUBLING, XHD_HALVING_DOUBLING},
    [XHD_ROW_REDUCE]         = {xhd_mailbox_reduce,    &xhd_ring_allreduce,      &xhd_ring_reduce_scatter, XHD_RECURSIVE_DOUBLING, XHD_HALVING_DOUBLING},
    [XHD_ROW_REDUCE_SCATTER] = {xhd_mailbox_reduce,    &xhd_ring_reduce_scatter, &xhd_ring_reduce_scatter, XHD_RECURSIVE_DOUBLING, XHD_HALVING_DOUBLING},
    [XHD_ROW_ALLGATHER]      = {xhd_mailbox_allgather, &xhd_ring_allgather,      &xhd_ring_bcast,          XHD_RECURSIVE_DOUBLING, XHD_HALVING_DOUBLING},
    [XHD_ROW_BCAST]          = {xhd_mailbox_allgather, &xhd_ring_bcast,          &xhd_ring_bcast,          XHD_RECURSIVE_DOUBLING, XHD_HALVING_DOUBLING},
    [XHD_ROW_ALLTOALL]       = {xhd_mailbox_alltoall,  &xhd_ring_alltoall,       NULL,                     XHD_PAIRWISE_EXCHANGE,  XHD_PAIRWISE_EXCHANGE},
    [XHD_ROW_BARRIER]        = {xhd_mailbox_reduce,    &xhd_ring_allreduce,      &xhd_ring_reduce_scatter, XHD_RECURSIVE_DOUBLING, XHD_RECURSIVE_DOUBLING},
};

/* Each algorithm, and the form that keeps the tree of groups that have no shared memory. */
static xhd_algorithm_t *const algorithms[XHD_NETWORK_STAGE_COUNT][2] = {
    [XHD_RECURSIVE_DOUBLING] = {xhd_recursive_doubling, xhd_nested_recursive_doubling},
    [XHD_HALVING_DOUBLING]   = {xhd_halving_doubling,   xhd_nested_halving_doubling},
    [XHD_PAIRWISE_EXCHANGE]  = {xhd_pairwise_exchange},
};

/* The tasks for each stage in the node. Those that a request has no use for are left out. */
static xhd_task_class_t *const *const tasks[] = {
    [XHD_NO_NODE_STAGE] = (xhd_task_class_t *const[]){
        &xhd_task_post_stamp,
        &xhd_task_load, &xhd_task_copy_own_part, &xhd_task_network, &xhd_task_store, NULL},
    [XHD_MAILBOXES] = (xhd_task_class_t *const[]){
        &xhd_task_load, &xhd_task_mailbox, &xhd_task_network, &xhd_task_mailbox_bcast, &xhd_task_store, NULL},
    [XHD_SLICES] = (xhd_task_class_t *const[]){
        &xhd_task_post_stamp, &xhd_task_direct, &xhd_task_single_copy,
        &xhd_task_load, &xhd_task_ring, &xhd_task_network, &xhd_task_ring_allgather, &xhd_task_store,
        &xhd_task_await_peers, NULL},
};
/* clang-format on */

xhd_mailbox_step_t *xhd_table_mailbox_step(xhd_table_row_t row)
{
    return table[row].short_in_node;
}

/* Open MPI's own algorithms never cut the vector of such an op, and programs have come to rely on
 * that, with elements that are fields of one record. */
static bool needs_whole_vector(const xhd_request_t *request)
{
    return request->arguments.op != NULL && !ompi_op_is_commute(request->arguments.op);
}

/* A group's blocks are one stretch of the vector only if its ranks follow one another. */
static bool are_parts_scattered(const xhd_request_t *request)
{
    return request->parts.root == XHD_BLOCKS && !request->comm->placement.consecutive;
}

/* Whether the result is defined by the groups' tree, and not by the flat one. */
static bool may_use_groups(const xhd_request_t *request)
{
    const xhd_placement_t *placement = &request->comm->placement;

    if (placement->groups > 1 && table[request->arguments.row].before_network == NULL) {
        return false;
    }
    return request->arguments.op != NULL ? placement->consecutive || !needs_whole_vector(request)
                                         : !are_parts_scattered(request);
}

static xhd_node_stage_t choose_node_stage(const xhd_request_t *request)
{
    const xhd_comm_t *comm = request->comm;

    if (!may_use_groups(request)) {
        return XHD_NO_NODE_STAGE;
    }
    if (request->arguments.bytes < comm->short_limits[request->arguments.flow]) {
        return XHD_MAILBOXES;
    }
    return comm->has[XHD_RINGS] && request->grain * comm->placement.lanes <= comm->node.slot_bytes
               ? XHD_SLICES
               : XHD_NO_NODE_STAGE;
}

static void assign_lanes(xhd_request_t *request, xhd_node_stage_t in_nodes)
{
    const xhd_placement_t *placement = &request->comm->placement;
    const xhd_group_t *group = &placement->own;
    xhd_network_stage_t *stage = &request->network;

    stage->among_groups = true;
    stage->args.size = placement->groups;
    stage->args.rank = placement->group;
    stage->args.flow = are_parts_scattered(request) ? XHD_TO_ALL : stage->args.flow;
    stage->root = stage->root >= 0 ? xhd_placement_group_of(placement, stage->root) : stage->root;
    if (in_nodes == XHD_MAILBOXES) {
        stage->end_lane = group->rank == 0;
    } else {
        stage->lanes = placement->lanes;
        stage->first_lane = xhd_first_lane(group->rank, group->size, stage->lanes);
        stage->end_lane = xhd_first_lane(group->rank + 1, group->size, stage->lanes);
    }
}

static void choose_network_stage(xhd_request_t *request, xhd_node_stage_t in_nodes)
{
    const xhd_arguments_t *arguments = &request->arguments;
    const xhd_comm_t *comm = request->comm;
    const xhd_placement_t *placement = &comm->placement;
    const bool even_blocks = request->parts.root == XHD_BLOCKS && request->parts.offsets == NULL;

    /* Where each rank is a group, or all are one, the two trees are the same. */
    const bool nested = in_nodes == XHD_NO_NODE_STAGE && arguments->op != NULL &&
                        placement->lanes > 1 && placement->groups > 1 && may_use_groups(request);

    /* A chunk would hold only some ranks' blocks, and so give only those their work. */
    request->network =
        (xhd_network_stage_t){.args = {arguments->flow, comm->size, comm->rank, placement},
                              .root = request->parts.root,
                              .lanes = 1,
                              .end_lane = 1,
                              .chunk_bytes = in_nodes == XHD_MAILBOXES || even_blocks
                                                 ? SIZE_MAX / 2
                                                 : (size_t)comm->settings->link_chunk_size};
    if (in_nodes != XHD_NO_NODE_STAGE) {
        assign_lanes(request, in_nodes);
    }
    /* For an allgather in one lane, recursive doubling sends no byte twice. */
    const int lanes = request->network.lanes;
    const bool is_short = arguments->bytes <= (size_t)comm->settings->link_short_size * lanes ||
                          (arguments->flow == XHD_FROM_OWNERS && even_blocks && lanes == 1);

    request->path.network = is_short ? table[arguments->row].short_between_nodes
                                     : table[arguments->row].long_between_nodes;
    request->network.algorithm = algorithms[request->path.network][nested];
}

void xhd_table_look_up(xhd_request_t *request)
{
    const xhd_arguments_t *arguments = &request->arguments;
    const xhd_comm_t *comm = request->comm;

    request->reduces_all_blocks =
        comm->size > 1 && request->parts.root == XHD_BLOCKS && needs_whole_vector(request);

    const row_t *row = &table[request->reduces_all_blocks ? XHD_ROW_ALLREDUCE : arguments->row];

    /* Without an op, the ranks' types may differ in size. */
    request->grain = needs_whole_vector(request)
                         ? arguments->bytes
                         : xhd_grain(arguments->op != NULL ? arguments->send.type->super.size : 1);

    const xhd_node_stage_t in_nodes = choose_node_stage(request);

    request->path.node = comm->placement.own.size > 1 ? in_nodes : XHD_NO_NODE_STAGE;
    if (in_nodes != XHD_NO_NODE_STAGE ? comm->placement.groups > 1 : comm->size > 1) {
        choose_network_stage(request, in_nodes);
    }
    request->mailbox_step = row->short_in_node;
    request->ring_job = request->path.network ? row->before_network : row->long_in_node;
}

static bool look_up(xhd_task_t *task)
{
    xhd_table_look_up(task->request);
    return true;
}

/* Only now, since a short vector that is reduced on GPUs goes through the ring. */
static bool choose_tasks(xhd_task_t *task)
{
    task->request->tasks = tasks[task->request->path.node];
    return true;
}

static xhd_task_class_t task_look_up = {.start = look_up}, task_choose = {.start = choose_tasks};

xhd_task_class_t *const xhd_first_tasks[] = {&xhd_task_check_arguments,
                                             &xhd_task_begin,
                                             &xhd_task_set_up_regions,
                                             &xhd_task_set_up_xgdr,
                                             &xhd_task_set_up_rings,
                                             &xhd_task_await_streams,
                                             &xhd_task_copy_overlapping_input,
                                             &task_look_up,
                                             &xhd_task_choose_reducer,
                                             &task_choose,
                                             NULL};
