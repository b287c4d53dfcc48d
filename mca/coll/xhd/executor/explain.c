/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/table.h"

#include "mca/coll/xhd/executor/explain.h"
#include "mca/coll/xhd/request/blocks.h"
#include "mca/coll/xhd/task/choose_reducer.h"

typedef struct {
    const char *name;
    xhd_table_row_t row;
    xhd_flow_t flow;
    int root;
    bool is_irregular;
} shape_t;

static const shape_t shapes[] = {
    {"allreduce", XHD_ROW_ALLREDUCE, XHD_TO_ALL, XHD_EVERYONE, false},
    {"barrier", XHD_ROW_BARRIER, XHD_TO_ALL, XHD_EVERYONE, false},
    {"reduce", XHD_ROW_REDUCE, XHD_TO_OWNERS, 0, false},
    {"reduce_scatter", XHD_ROW_REDUCE_SCATTER, XHD_TO_OWNERS, XHD_BLOCKS, false},
    {"reduce_scatter_block", XHD_ROW_REDUCE_SCATTER, XHD_TO_OWNERS, XHD_BLOCKS, false},
    {"scan", XHD_ROW_SCAN, XHD_SCAN, XHD_EVERYONE, false},
    {"exscan", XHD_ROW_EXSCAN, XHD_EXSCAN, XHD_EVERYONE, false},
    {"bcast", XHD_ROW_BCAST, XHD_FROM_OWNERS, 0, false},
    {"allgather", XHD_ROW_ALLGATHER, XHD_FROM_OWNERS, XHD_BLOCKS, false},
    {"allgatherv", XHD_ROW_ALLGATHER, XHD_FROM_OWNERS, XHD_BLOCKS, false},
    {"alltoall", XHD_ROW_ALLTOALL, XHD_BY_PAIRS, XHD_BLOCKS, false},
    {"alltoallv", XHD_ROW_ALLTOALL, XHD_BY_PAIRS, XHD_BLOCKS, true},
    {"alltoallw", XHD_ROW_ALLTOALL, XHD_BY_PAIRS, XHD_BLOCKS, true},
    {"gather", XHD_ROW_GATHER, XHD_BY_PAIRS, 0, false},
    {"gatherv", XHD_ROW_GATHER, XHD_BY_PAIRS, 0, true},
    {"scatter", XHD_ROW_SCATTER, XHD_BY_PAIRS, 0, false},
    {"scatterv", XHD_ROW_SCATTER, XHD_BY_PAIRS, 0, true},
};

static bool describe(const xhd_scenario_t *scenario, xhd_arguments_t *arguments)
{
    const char *name = scenario->collective != NULL ? scenario->collective : "allreduce";

    for (const shape_t *shape = shapes; shape < shapes + sizeof shapes / sizeof *shapes; shape++) {
        const bool reduces = shape->flow != XHD_FROM_OWNERS && shape->flow != XHD_BY_PAIRS;
        const size_t blocks = reduces || shape->row == XHD_ROW_BCAST ? 1 : scenario->ranks;
        const size_t bytes = shape->row == XHD_ROW_BARRIER ? 1 : blocks * scenario->bytes;
        const xhd_operand_t vector = {NULL, bytes / sizeof(float), MPI_FLOAT};

        if (strcmp(shape->name, name) == 0) {
            *arguments = (xhd_arguments_t){.row = shape->row,
                                           .flow = shape->flow,
                                           .send = vector,
                                           .receive = vector,
                                           .op = reduces ? MPI_SUM : NULL,
                                           .bytes = bytes,
                                           .block = scenario->bytes,
                                           .root = shape->root,
                                           .is_irregular = shape->is_irregular};
            return true;
        }
    }
    return false;
}

/* What the pairs would settle among themselves for blocks of this length. */
static void follow_blocks(const xhd_request_t *request, size_t block, int taking_turns,
                          xhd_path_t *path)
{
    const xhd_comm_t *comm = request->comm;
    const xhd_arguments_t *arguments = &request->arguments;

    if (path->network && block > request->longest_routed) {
        path->network = XHD_PAIRWISE_EXCHANGE;
    }
    if (path->node == XHD_NO_NODE_STAGE || block < comm->short_limits[XHD_ROW_ALLTOALL]) {
        return;
    }
    path->on_device =
        arguments->flow == XHD_BY_PAIRS && taking_turns > 0 && comm->settings->cuda_ipc &&
        block >= xhd_device_threshold(comm->settings, (int)xhd_min(taking_turns, 2), false);
    path->node = taking_turns == 0 && block >= xhd_shortest_lent(comm, arguments) ? XHD_SINGLE_COPY
                                                                                  : XHD_SLICES;
}

bool xhd_explain_path(const xhd_settings_t *settings, const xhd_scenario_t *scenario,
                      xhd_path_t *path)
{
    xhd_comm_t comm = {
        .node.slot_bytes = XHD_SLOT_BYTES, .settings = settings, .size = scenario->ranks};
    xhd_request_t request = {.comm = &comm};
    const bool placed =
        describe(scenario, &request.arguments) &&
        xhd_placement_init(&comm.placement, (xhd_layout_t){comm.size, scenario->per_node, NULL}, 0,
                           (int)settings->node_size, settings->reproducible);
    const int taking_turns = request.arguments.row != XHD_ROW_BARRIER
                                 ? (int)xhd_min(scenario->per_gpu, comm.placement.own.size)
                                 : 0;

    if (placed) {
        comm.has[XHD_REGIONS] = comm.has[XHD_RINGS] = comm.placement.lanes > 1;
        xhd_comm_set_limits(&comm);
        xhd_reducer_for(&request.reducer, settings->kernels, &request.arguments);
        request.parts = xhd_parts_of(&request.arguments, comm.size);
        xhd_table_look_up(&request);
        *path = request.path;
        path->transport = scenario->has_xgdr && settings->link != XHD_LINK_PML ? XHD_XGDR : XHD_PML;
        path->device_buffers = taking_turns > 0;
        path->on_device = taking_turns > 0 && request.arguments.flow != XHD_BY_PAIRS &&
                          xhd_would_reduce_on_device(&request, taking_turns);
        if (path->on_device && path->node != XHD_NO_NODE_STAGE) {
            path->node = xhd_goes_direct(&request, taking_turns) ? XHD_DIRECT : XHD_SLICES;
        } else if (request.by_pairs) {
            follow_blocks(&request, scenario->bytes, taking_turns, path);
        }
    }
    xhd_placement_free(&comm.placement);
    return placed;
}
