/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/table.h"

#include "mca/coll/xhd/executor/explain.h"
#include "mca/coll/xhd/task/choose_reducer.h"

bool xhd_explain_path(const xhd_settings_t *settings, const xhd_scenario_t *scenario,
                      xhd_path_t *path)
{
    const xhd_operand_t vector = {NULL, scenario->bytes / sizeof(float), MPI_FLOAT};
    xhd_comm_t comm = {
        .node.slot_bytes = XHD_SLOT_BYTES, .settings = settings, .size = scenario->ranks};
    xhd_request_t request = {.arguments = {.row = XHD_ROW_ALLREDUCE,
                                           .flow = XHD_TO_ALL,
                                           .send = vector,
                                           .receive = vector,
                                           .op = MPI_SUM,
                                           .bytes = scenario->bytes,
                                           .root = XHD_EVERYONE},
                             .comm = &comm};
    const bool placed =
        xhd_placement_init(&comm.placement, (xhd_layout_t){comm.size, scenario->per_node, NULL}, 0,
                           (int)settings->node_size, settings->reproducible);
    const int taking_turns = (int)xhd_min(scenario->per_gpu, comm.placement.own.size);

    if (placed) {
        comm.has[XHD_REGIONS] = comm.has[XHD_RINGS] = comm.placement.lanes > 1;
        xhd_comm_set_limits(&comm);
        xhd_reducer_for(&request.reducer, settings->kernels, &request.arguments);
        request.parts = xhd_parts_of(&request.arguments, comm.size);
        xhd_table_look_up(&request);
        *path = request.path;
        path->transport = scenario->has_xgdr && settings->link != XHD_LINK_PML ? XHD_XGDR : XHD_PML;
        path->device_buffers = taking_turns > 0;
        path->on_device = taking_turns > 0 && xhd_would_reduce_on_device(&request, taking_turns);
        if (path->on_device && path->node != XHD_NO_NODE_STAGE) {
            path->node = xhd_goes_direct(&request, taking_turns) ? XHD_DIRECT : XHD_SLICES;
        }
    }
    xhd_placement_free(&comm.placement);
    return placed;
}
