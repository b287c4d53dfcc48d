/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/table.h"

#include "mca/coll/xhd/node/collectives.h"
#include "mca/coll/xhd/request/blocks.h"

typedef struct {
    xhd_network_algorithm_t name;
    xhd_algorithm_t *run;
    xhd_algorithm_t *nested; /* the form that keeps the tree of groups without shared memory */
} algorithm_t;

typedef struct {
    const xhd_ring_job_t *long_in_node;
    const xhd_ring_job_t *before_network; /* NULL if every rank goes to the network by itself */
    const algorithm_t *short_between_nodes, *long_between_nodes;
} row_t;

/* clang-format off */
static const algorithm_t
    doubling         = {XHD_RECURSIVE_DOUBLING, xhd_recursive_doubling, xhd_nested_recursive_doubling},
    binary_blocks    = {XHD_HALVING_DOUBLING,   xhd_binary_blocks,      xhd_nested_binary_blocks},
    halving_doubling = {XHD_HALVING_DOUBLING,   xhd_halving_doubling,   NULL},
    tree             = {XHD_TREE,               xhd_knomial_tree,       xhd_nested_tree},
    pairwise         = {XHD_PAIRWISE_EXCHANGE,  xhd_pairwise_exchange,  NULL},
    scan             = {XHD_RECURSIVE_DOUBLING, xhd_doubling_scan,      NULL};

/* The collectives that go by pairs need no row here. */
static const row_t table[XHD_ROW_COUNT] = {
    [XHD_ROW_ALLREDUCE]      = {&xhd_ring_allreduce,      &xhd_ring_reduce_scatter, &doubling, &halving_doubling},
    [XHD_ROW_REDUCE]         = {&xhd_ring_allreduce,      &xhd_ring_reduce_scatter, &tree,     &pairwise},
    [XHD_ROW_REDUCE_SCATTER] = {&xhd_ring_reduce_scatter, &xhd_ring_reduce_scatter, &doubling, &pairwise},
    [XHD_ROW_ALLGATHER]      = {&xhd_ring_allgather,      &xhd_ring_bcast,          &doubling, &pairwise},
    [XHD_ROW_BCAST]          = {&xhd_ring_bcast,          &xhd_ring_bcast,          &tree,     &pairwise},
    [XHD_ROW_SCAN]           = {&xhd_ring_scan,           NULL,                     &scan,     &scan},
    [XHD_ROW_EXSCAN]         = {&xhd_ring_exscan,         NULL,                     &scan,     &scan},
    [XHD_ROW_BARRIER]        = {&xhd_ring_allreduce,      &xhd_ring_reduce_scatter, &doubling, &doubling},
};

/* The tasks for each stage in the node. Those that a request has no use for are left out. */
static xhd_task_class_t *const *const tasks[] = {
    [XHD_NO_NODE_STAGE] = (xhd_task_class_t *const[]){
        &xhd_task_post_stamp,
        &xhd_task_load, &xhd_task_copy_own_part, &xhd_task_network, &xhd_task_store, NULL},
    [XHD_MAILBOXES] = (xhd_task_class_t *const[]){
        &xhd_task_load, &xhd_task_mailbox, &xhd_task_network, &xhd_task_mailbox_bcast, &xhd_task_store, NULL},
    [XHD_SLICES] = (xhd_task_class_t *const[]){
        &xhd_task_post_stamp, &xhd_task_direct,
        &xhd_task_load, &xhd_task_ring, &xhd_task_network, &xhd_task_ring_allgather, &xhd_task_store,
        &xhd_task_await_peers, NULL},
};

static xhd_task_class_t *const tasks_by_pairs[] = {
    &xhd_task_post_stamp, &xhd_task_route, &xhd_task_pairs, &xhd_task_pairwise, &xhd_task_own_block, NULL};
/* clang-format on */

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
    if (request->by_pairs ||
        request->arguments.bytes < comm->short_limits[request->arguments.row]) {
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
    if (are_parts_scattered(request)) {
        stage->args.flow = XHD_TO_ALL;
    } else if (stage->args.root >= 0) {
        stage->args.root = xhd_placement_group_of(placement, stage->args.root);
    }
    if (in_nodes == XHD_MAILBOXES) {
        stage->end_lane = group->rank == 0;
    } else {
        stage->lanes = placement->lanes;
        stage->first_lane = xhd_first_lane(group->rank, group->size, stage->lanes);
        stage->end_lane = xhd_first_lane(group->rank + 1, group->size, stage->lanes);
    }
}

/* Where each rank is a group, or all are one, the two trees are the same. */
static bool is_nested(const xhd_request_t *request)
{
    const xhd_placement_t *placement = &request->comm->placement;

    return !request->network.among_groups && request->arguments.op != NULL &&
           placement->lanes > 1 && placement->groups > 1 && may_use_groups(request);
}

/* A pairwise exchange of blocks lasts as long as if every owner had as much as the one with most.
 */
static bool are_blocks_even_enough(const xhd_request_t *request, const xhd_problem_t *problem)
{
    const xhd_network_stage_t *stage = &request->network;
    const size_t ranks = stage->among_groups ? request->comm->placement.lanes : 1;

    return (request->parts.offsets == NULL || ranks == 1) &&
           problem->size * ranks * request->parts.block <= 2 * problem->bytes &&
           request->comm->size * problem->grain <= xhd_segment_limit(problem);
}

static const algorithm_t *choose_algorithm(const xhd_request_t *request,
                                           const xhd_problem_t *problem)
{
    const xhd_algorithm_args_t *args = &request->network.args;
    const row_t *row =
        &table[args->flow != request->arguments.flow ? XHD_ROW_ALLREDUCE : request->arguments.row];
    const bool is_short = xhd_is_short(problem, args->flow);
    const algorithm_t *chosen = is_short ? row->short_between_nodes : row->long_between_nodes;
    const int odd_factor = xhd_odd_factor(args->size);

    /* For an allgather in one lane, recursive doubling sends no byte twice. */
    const bool may_double =
        args->flow == XHD_FROM_OWNERS && args->root == XHD_BLOCKS && problem->lanes == 1;

    if (is_nested(request) && chosen != &tree) {
        return xhd_is_short(problem, XHD_TO_ALL) ? &doubling : &binary_blocks;
    }
    if (chosen == &halving_doubling) {
        return xhd_is_worth_pairing(problem, odd_factor) ? chosen : &binary_blocks;
    }
    if (chosen != &pairwise) {
        return chosen;
    }
    if (problem->has_root && args->size == 2) {
        return &tree;
    }
    if (may_double && odd_factor == 1 && problem->bytes <= xhd_segment_limit(problem)) {
        return &doubling;
    }
    if (xhd_is_worth_pairing(problem, args->size) &&
        (problem->has_root || are_blocks_even_enough(request, problem))) {
        return chosen;
    }
    return may_double || xhd_is_short(problem, XHD_TO_ALL) ? &doubling : &binary_blocks;
}

/* The longest that a chunk of a lane can be or, if blocks are cut, one of an owner's part. */
static size_t longest_chunk(const xhd_request_t *request, size_t limit)
{
    const xhd_network_stage_t *stage = &request->network;
    const size_t bytes = request->arguments.bytes, grain = request->grain;
    const size_t segment =
        xhd_is_one_segment(request) ? bytes : xhd_min(bytes, xhd_max(limit, grain));
    const size_t slice = segment < bytes
                             ? xhd_min(limit / request->comm->size, request->parts.block)
                             : request->parts.block;

    return xhd_longest_cut(stage->cuts_blocks
                               ? slice * (stage->among_groups ? request->comm->placement.lanes : 1)
                               : xhd_longest_cut(segment, grain, 1, stage->lanes),
                           grain, 1, stage->chunks);
}

static xhd_problem_t problem_of(const xhd_request_t *request)
{
    const xhd_network_stage_t *stage = &request->network;
    const xhd_settings_t *settings = request->comm->settings;

    return (xhd_problem_t){.bytes = request->arguments.bytes,
                           .grain = request->grain,
                           .size = stage->args.size,
                           .lanes = stage->lanes,
                           .has_root = stage->args.root >= 0,
                           .is_allreduce_over_rdma = xhd_comm_has_rdma(request->comm) &&
                                                     request->arguments.flow == XHD_TO_ALL,
                           .segment_size = settings->segment_size,
                           .chunk_size = xhd_comm_chunk_size(request->comm),
                           .short_size = settings->link_short_size};
}

static void choose_network_stage(xhd_request_t *request, xhd_node_stage_t in_nodes)
{
    const xhd_comm_t *comm = request->comm;
    xhd_network_stage_t *stage = &request->network;

    *stage = (xhd_network_stage_t){.args = {request->arguments.flow, comm->size, comm->rank,
                                            &comm->placement, .root = request->parts.root},
                                   .lanes = 1,
                                   .end_lane = 1};
    if (in_nodes != XHD_NO_NODE_STAGE) {
        assign_lanes(request, in_nodes);
    }
    const xhd_problem_t problem = problem_of(request);
    const algorithm_t *algorithm = choose_algorithm(request, &problem);
    const bool is_pairwise = algorithm == &pairwise || algorithm == &halving_doubling;

    request->path.network = algorithm->name;
    request->segment_limit = xhd_segment_limit(&problem);

    /* A rank of a tree holds the vectors of all its children at once. */
    const bool is_wide_tree =
        algorithm == &tree && problem.bytes * XHD_TREE_RADIX <= request->segment_limit;

    stage->algorithm = is_nested(request) ? algorithm->nested : algorithm->run;
    if (stage->args.flow == XHD_TO_OWNERS && problem.has_root && algorithm != &tree) {
        stage->stamp_tree = is_nested(request) ? tree.nested : tree.run;
    }
    stage->args.radix = is_pairwise ? XHD_MAX_PIECES : is_wide_tree ? XHD_TREE_RADIX : 2;
    stage->cuts_blocks = algorithm == &pairwise && !problem.has_root;

    /* Otherwise a chunk of even blocks would hold only some ranks', and give only those work. */
    const bool is_cut =
        algorithm != &doubling && in_nodes != XHD_MAILBOXES &&
        (stage->cuts_blocks || request->parts.root != XHD_BLOCKS || request->parts.offsets != NULL);

    stage->chunks = is_cut ? xhd_chunks_per_segment(&problem, is_pairwise) : 1;
    stage->room_bytes = xhd_room_for_chunk(stage->algorithm, &stage->args,
                                           longest_chunk(request, request->segment_limit),
                                           request->grain, &stage->rounds);
    stage->window = xhd_window(&problem, stage->chunks, stage->rounds);
}

static void look_up_vector(xhd_request_t *request)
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

    request->segment_limit = comm->settings->segment_size;
    request->by_pairs = xhd_goes_by_pairs(comm, arguments, &request->reducer);

    const xhd_node_stage_t in_nodes = choose_node_stage(request);

    request->path.node = comm->placement.own.size > 1 ? in_nodes : XHD_NO_NODE_STAGE;
    if (in_nodes != XHD_NO_NODE_STAGE ? comm->placement.groups > 1 : comm->size > 1) {
        choose_network_stage(request, in_nodes);
    }
    request->ring_job = request->path.network ? row->before_network : row->long_in_node;
}

/* The most blocks that a rank of an alltoall holds at once. The ranks of a small group pass on as
 * many as those of a large one together. */
static size_t most_held(const xhd_route_t *route)
{
    const xhd_placement_t *placement = route->placement;
    const size_t lanes = placement->lanes;
    size_t smallest = lanes;

    for (int group = 0; route->hops > 1 && lanes > 1 && group < placement->groups; group++) {
        smallest = xhd_min(smallest, xhd_group_size(placement, group));
    }
    return xhd_max(placement->size * xhd_divide_up(lanes, smallest), lanes * lanes);
}

/* An alltoall's route carries a block up to three times, and more often with Bruck's digits. */
static size_t longest_routed(const xhd_comm_t *comm, const xhd_route_t *route)
{
    const size_t short_size = comm->settings->link_short_size;
    const bool is_roundabout = route->root < 0 && !xhd_route_is_direct(route);

    return xhd_min(is_roundabout ? short_size / 8 : short_size / 8 * 3,
                   comm->settings->segment_size /
                       (is_roundabout ? most_held(route) : (size_t)comm->size));
}

/* Irregular calls need the route to learn their lengths. With a root, ranks that disagree on the
 * length might otherwise never hear from each other. */
static void look_up_blocks(xhd_request_t *request)
{
    const xhd_arguments_t *arguments = &request->arguments;
    const xhd_comm_t *comm = request->comm;
    const xhd_placement_t placement = xhd_placement_of_blocks(comm);

    request->by_pairs = true;
    request->path.node = placement.own.size > 1 ? XHD_MAILBOXES : XHD_NO_NODE_STAGE;
    if (placement.groups == 1) {
        return;
    }
    const xhd_route_t route = xhd_route_for(&placement, arguments);
    const size_t longest = longest_routed(comm, &route);
    const bool is_direct = xhd_route_is_direct(&route);
    const bool is_short = arguments->is_irregular || arguments->block <= longest;

    request->is_routed = arguments->is_irregular || (!is_direct && (is_short || route.root >= 0));
    request->longest_routed = request->is_routed ? longest : 0;
    request->chunk_bytes = xhd_chunk_of_blocks(comm);
    request->path.network = is_direct || !is_short ? XHD_PAIRWISE_EXCHANGE
                            : route.root >= 0      ? XHD_TREE
                                                   : XHD_BRUCK;
}

void xhd_table_look_up(xhd_request_t *request)
{
    if (request->arguments.flow == XHD_BY_PAIRS) {
        look_up_blocks(request);
    } else {
        look_up_vector(request);
    }
}

static bool look_up(xhd_task_t *task)
{
    xhd_table_look_up(task->request);
    return true;
}

/* Only now, since any vector that is reduced on GPUs goes through the ring. */
static bool choose_tasks(xhd_task_t *task)
{
    xhd_request_t *request = task->request;

    request->by_pairs &= request->reducer.queue == NULL;
    request->tasks = request->by_pairs ? tasks_by_pairs : tasks[request->path.node];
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
