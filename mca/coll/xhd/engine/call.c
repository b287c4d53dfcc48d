/* SPDX-License-Identifier: BSD-3-Clause */
/* A call from beginning to end: its states, and what happens when it fails. */
#include "mca/coll/xhd/engine/call.h"

#include "mca/coll/xhd/reduce/user_op.h"
#include "mca/common/xhd/shim.h"

static void fail_on_gpu(xhd_call_t *call, const char *cause)
{
    if (call->team->status == OMPI_SUCCESS) {
        xhd_team_fail(call->team, xhd_error(OMPI_ERROR, "%s failed on a device buffer: %s%s",
                                            call->arguments->name, cause,
                                            call->worker.queue != NULL
                                                ? ". Vectors below coll_xhd_device_threshold are "
                                                  "reduced without kernels or CUDA IPC"
                                                : ""));
    }
}

static void watch_queues(xhd_call_t *call)
{
    xhd_queue_t *const queues[] = {call->send.view->queue, call->receive.view->queue};

    for (int i = 0; i < XHD_SIDE_COUNT; i++) {
        if (queues[i] != NULL && xhd_queue_failure(queues[i]) != NULL) {
            fail_on_gpu(call, xhd_queue_failure(queues[i]));
        }
    }
}

static void describe_sides(xhd_call_t *call)
{
    const xhd_arguments_t *arguments = call->arguments;
    const int rank = call->team->rank;
    const xhd_span_t whole = call->parts.window, part = xhd_part(&call->parts, rank, rank + 1);
    const bool spreading = arguments->flow == XHD_FROM_OWNERS;

    call->send = (xhd_side_t){&arguments->send, !spreading, spreading ? part : whole,
                              .view = &call->operation->views[XHD_SEND_SIDE]};
    call->receive = (xhd_side_t){&arguments->receive, spreading, spreading ? whole : part,
                                 .view = &call->operation->views[XHD_RECEIVE_SIDE]};
    if (spreading && call->parts.root == rank) {
        call->receive.span.bytes = 0;
    }
    call->path.device_buffers = call->send.view->gpu != NULL || call->receive.view->gpu != NULL;
}

static void borrow_queue(xhd_call_t *call, xhd_side_t *side)
{
    xhd_reason_t why_not;

    if (call->team->status == OMPI_SUCCESS && !xhd_view_open(side->view, &why_not)) {
        fail_on_gpu(call, why_not.text);
    }
}

static void run(xhd_call_t *call)
{
    call->path.on_device = call->worker.queue != NULL;
    if (call->path.node == XHD_DIRECTLY || call->path.node == XHD_AS_PAIR) {
        call->state = XHD_AWAITING_DESERTION;
        return;
    }
    call->state = XHD_RUNNING;
    xhd_pipeline_build(call);
}

static void after_placing(xhd_call_t *call)
{
    if (xhd_pairing_propose(call)) {
        run(call);
    }
}

/* The program's work is over, or the team has failed. */
static void propose(xhd_call_t *call)
{
    xhd_team_t *team = call->team;

    xhd_operation_drop_fences(call->operation);
    if (call->operation->spoiled) {
        fail_on_gpu(call, call->operation->why.text);
    }
    borrow_queue(call, &call->send);
    borrow_queue(call, &call->receive);
    if (team->status == OMPI_SUCCESS && call->reducer.op != NULL &&
        call->reducer.host_kernel == NULL && team->size > 1) {
        const int status =
            xhd_user_op_prepare(&call->reducer, call->send.operand->count, team->placement.lanes);

        if (status != OMPI_SUCCESS) {
            xhd_team_fail(team, status);
        }
    }
    if (team->status != OMPI_SUCCESS || xhd_place_propose(call)) {
        after_placing(call);
    }
}

void xhd_call_begin(xhd_call_t *call, xhd_team_t *team, xhd_operation_t *operation)
{
    const xhd_arguments_t *arguments = &operation->arguments;

    memset(call, 0, offsetof(xhd_call_t, reducer));
    call->team = team;
    call->operation = operation;
    call->arguments = arguments;
    call->worker.reducer = &call->reducer;
    call->parts = xhd_parts_of(team, arguments);
    xhd_reducer_for(&call->reducer, team->settings->kernels, arguments);
    team->wiring.link.transport = team->wiring.link.ops->transport;
    team->wiring.link.user = arguments->name;
    describe_sides(call);
    xhd_path_choose(call);
    if (team->status != OMPI_SUCCESS) {
        xhd_team_report_past_failure(team, arguments->name);
    }
}

static void finish(xhd_call_t *call)
{
    /* Queues first: after a failure they may still be using the memory. */
    xhd_view_close(call->send.view);
    xhd_view_close(call->receive.view);
    /* After a failure there is no telling when peers leave the arena, so it is never lent again. */
    if (call->arena != NULL &&
        (call->team->status == OMPI_SUCCESS || call->path.node == XHD_NO_NODE_STAGE)) {
        xhd_arena_return(call->arena);
    }
    xhd_scratch_return(call->scratch);
    xhd_scratch_return(call->reducer.scratch);
    call->path.transport = call->team->wiring.link.transport;
    call->state = XHD_FINISHED;
}

bool xhd_call_advance(xhd_call_t *call)
{
    const xhd_call_state_t before = call->state;
    const bool failed = call->team->status != OMPI_SUCCESS;
    const int failed_member = xhd_team_failed_member(call->team);
    bool moved = false;

    if (call->state == XHD_AWAITING_PROGRAM) {
        if (failed || xhd_operation_is_due(call->operation)) {
            propose(call);
        }
    } else if (call->state < XHD_AWAITING_PAIR && xhd_place_decide(call)) {
        after_placing(call);
    }
    if (call->state == XHD_AWAITING_PAIR && xhd_pairing_decide(call, &moved)) {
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
    if (moved || call->state != before) {
        return true;
    }
    watch_queues(call);
    if (failed_member >= 0) {
        xhd_team_give_up(call->team, call->arguments->name, failed_member);
    }
    return false;
}
