/* SPDX-License-Identifier: BSD-3-Clause */
/* A call from beginning to end: its path, its states, and what happens when it fails. */
#include "mca/coll/xhd/engine/call.h"

#include "mca/coll/xhd/reduce/layout.h"
#include "mca/coll/xhd/reduce/user_op.h"
#include "mca/common/xhd/shim.h"

void xhd_team_fail(xhd_team_t *team, int status)
{
    if (team->status == OMPI_SUCCESS) {
        team->status = team->wiring.link.status = status;
        if (team->node.regions != NULL) {
            xhd_node_fail(&team->node);
        }
    }
}

void xhd_team_watch_group(xhd_team_t *team)
{
    const int rank = team->node.regions != NULL ? xhd_node_failed_rank(&team->node) : -1;

    if (rank >= 0 && team->status == OMPI_SUCCESS) {
        xhd_team_fail(team, xhd_error(OMPI_ERROR, "MPI_Allreduce needs rank %d, which has failed",
                                      xhd_world_rank_of(team->comm, rank)));
    }
}

static void fail_on_gpu(xhd_call_t *call, const char *cause)
{
    if (call->team->status == OMPI_SUCCESS) {
        xhd_team_fail(call->team,
                      xhd_error(OMPI_ERROR, "MPI_Allreduce failed on a device buffer: %s%s", cause,
                                call->worker.queue != NULL
                                    ? ". Vectors below coll_xhd_device_threshold are reduced "
                                      "without kernels or CUDA IPC"
                                    : ""));
    }
}

static void watch_for_failure(xhd_call_t *call)
{
    xhd_queue_t *const queues[] = {call->send.queue, call->receive.queue};

    for (int i = 0; i < 2; i++) {
        if (queues[i] != NULL && xhd_queue_failure(queues[i]) != NULL) {
            fail_on_gpu(call, xhd_queue_failure(queues[i]));
        }
    }
    xhd_team_watch_group(call->team);
}

static xhd_plan_t choose_plan(const xhd_call_t *call)
{
    const xhd_team_t *team = call->team;

    if (!team->placement.consecutive && !ompi_op_is_commute(call->reducer->op)) {
        return XHD_FLAT;
    }
    const bool fits_a_ring =
        team->has[XHD_RINGS] && call->grain * team->placement.lanes <= XHD_SLOT_BYTES;
    return call->bytes < team->mailbox_limit || fits_a_ring ? XHD_ACROSS : XHD_NESTED;
}

/* Everything here follows from what all ranks share, so that their messages match. */
static void choose_path(xhd_call_t *call)
{
    const xhd_team_t *team = call->team;
    const xhd_settings_t *settings = team->settings;
    const xhd_placement_t *placement = &team->placement;
    const xhd_plan_t plan = choose_plan(call);
    const xhd_party_t group = xhd_placement_group(placement);
    const bool is_short = call->bytes < team->mailbox_limit;
    xhd_route_t *route = &call->relay.route;

    call->segment_bytes = plan == XHD_ACROSS && is_short
                              ? call->bytes
                              : xhd_even_part(call->bytes, call->grain, settings->segment_size);
    if (plan == XHD_ACROSS && group.size > 1) {
        call->path.node = is_short ? XHD_BY_MAILBOX : XHD_BY_RING;
    }
    call->path.links = plan == XHD_ACROSS ? placement->groups > 1 : team->size > 1;
    if (!call->path.links) {
        return;
    }

    *route = (xhd_route_t){.lanes = 1, .end_lane = 1, .grain = call->grain};
    route->chunk_bytes = is_short ? SIZE_MAX / 2 : (size_t)settings->link_chunk_size;
    if (plan == XHD_ACROSS) {
        route->placement = placement;
        if (is_short) {
            route->end_lane = group.rank == 0;
        } else {
            route->lanes = placement->lanes;
            route->first_lane = xhd_first_lane(group.rank, group.size, route->lanes);
            route->end_lane = xhd_first_lane(group.rank + 1, group.size, route->lanes);
        }
    }
    call->path.algorithm = call->bytes <= (size_t)settings->link_short_size * route->lanes
                               ? XHD_EXCHANGE
                               : XHD_HALVING_DOUBLING;
    route->schedule = &team->schedules[plan][call->path.algorithm];
}

static void open_side(xhd_call_t *call, xhd_side_t *side, void *buffer)
{
    xhd_reason_t why_not;

    side->buffer = buffer;
    if (!xhd_gpu_locate(xhd_first_byte(call->reducer->type, buffer), &side->gpu, &why_not) ||
        (side->gpu != NULL && (side->queue = xhd_queue_borrow(side->gpu, &why_not)) == NULL)) {
        fail_on_gpu(call, why_not.text);
    }
}

static void run(xhd_call_t *call)
{
    call->path.on_device = call->worker.queue != NULL;
    if (call->path.node == XHD_DIRECTLY) {
        call->state = XHD_AWAITING_DESERTION;
        return;
    }
    call->state = XHD_RUNNING;
    xhd_pipeline_build(call);
}

void xhd_call_begin(xhd_call_t *call, xhd_team_t *team, const xhd_arguments_t *arguments,
                    xhd_reducer_t *reducer)
{
    memset(call, 0, offsetof(xhd_call_t, stages));
    call->team = team;
    call->reducer = reducer;
    call->worker.reducer = reducer;
    call->count = arguments->count;
    call->bytes = arguments->count * reducer->type->super.size;
    call->grain = xhd_grain(reducer->type->super.size);
    team->wiring.link.transport = team->wiring.link.ops->transport;
    choose_path(call);

    if (team->status != OMPI_SUCCESS) {
        xhd_error(team->status, "MPI_Allreduce has failed on this communicator before");
    } else {
        open_side(call, &call->send, arguments->send);
        open_side(call, &call->receive, arguments->receive);
        call->path.device_buffers = call->send.gpu != NULL || call->receive.gpu != NULL;
    }
    if (team->status == OMPI_SUCCESS && reducer->host_kernel == NULL && team->size > 1) {
        const int status = xhd_user_op_prepare(reducer, call->count, team->placement.lanes);

        if (status != OMPI_SUCCESS) {
            xhd_team_fail(team, status);
        }
    }
    if (team->status != OMPI_SUCCESS || xhd_place_propose(call)) {
        run(call);
    }
}

static void finish(xhd_call_t *call)
{
    /* Queues first: after a failure they may still be using the memory. */
    if (call->send.queue != NULL) {
        xhd_queue_return(call->send.queue);
    }
    if (call->receive.queue != NULL) {
        xhd_queue_return(call->receive.queue);
    }
    /* After a failure there is no telling when peers leave the arena, so it is never lent again. */
    if (call->arena != NULL &&
        (call->team->status == OMPI_SUCCESS || call->path.node == XHD_NO_NODE_STAGE)) {
        xhd_arena_return(call->arena);
    }
    xhd_scratch_return(call->scratch);
    xhd_scratch_return(call->reducer->scratch);
    call->path.transport = call->team->wiring.link.transport;
    call->state = XHD_FINISHED;
}

bool xhd_call_advance(xhd_call_t *call)
{
    const xhd_call_state_t before = call->state;
    const bool failed = call->team->status != OMPI_SUCCESS;
    bool moved = false;

    if (call->state < XHD_RUNNING && (failed || xhd_place_decide(call))) {
        run(call);
    }
    if (call->state == XHD_RUNNING) {
        moved = xhd_pipeline_advance(call);
        if (xhd_pipeline_is_empty(call)) {
            call->state = XHD_AWAITING_DESERTION;
        }
    }
    if (call->state == XHD_AWAITING_DESERTION &&
        (call->team->status != OMPI_SUCCESS || !call->path.on_device ||
         call->path.node != XHD_BY_RING || xhd_ring_deserted(&call->ring))) {
        finish(call);
        return true;
    }
    if (!moved) {
        watch_for_failure(call);
    }
    return moved || call->state != before;
}
