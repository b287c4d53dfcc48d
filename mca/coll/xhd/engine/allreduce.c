/* SPDX-License-Identifier: BSD-3-Clause */
/* The blocking allreduce: a straight line for short host vectors on one node, else the engine. */
#include "mca/coll/xhd/engine/allreduce.h"

#include "mca/coll/xhd/engine/call.h"
#include "mca/coll/xhd/reduce/layout.h"
#include "mca/common/xhd/idle.h"

/* It speaks the engine's protocol, so ranks need not agree on taking it. */
static bool is_straight(const xhd_team_t *team, const xhd_arguments_t *arguments,
                        const xhd_reducer_t *reducer, size_t bytes)
{
    return bytes < team->mailbox_limit && team->placement.groups == 1 &&
           team->status == OMPI_SUCCESS && reducer->host_kernel != NULL &&
           xhd_is_dense(arguments->type, arguments->count) && !xhd_gpu_holds(arguments->send) &&
           !xhd_gpu_holds(arguments->receive);
}

static __attribute__((noinline)) void run_engine(xhd_team_t *team, const xhd_arguments_t *arguments,
                                                 xhd_reducer_t *reducer, xhd_path_t *path)
{
    xhd_call_t call;
    unsigned spins = 0;

    if (team->rings_pending &&
        arguments->count * arguments->type->super.size >= team->mailbox_limit) {
        const int status = xhd_team_share_rings(team);

        if (status != OMPI_SUCCESS) {
            xhd_team_fail(team, status);
        }
    }
    xhd_call_begin(&call, team, arguments, reducer);
    while (call.state != XHD_FINISHED) {
        if (xhd_call_advance(&call)) {
            spins = 0;
        } else {
            xhd_idle(&spins);
        }
    }
    *path = call.path;
}

int xhd_allreduce(xhd_team_t *team, const xhd_arguments_t *arguments, xhd_path_t *path)
{
    const size_t bytes = arguments->count * arguments->type->super.size;
    xhd_reducer_t reducer;

    xhd_reducer_init(&reducer, team->settings->kernels, arguments->op, arguments->type);
    if (!is_straight(team, arguments, &reducer, bytes)) {
        run_engine(team, arguments, &reducer, path);
        return team->status;
    }

    xhd_mailbox_t mailbox = xhd_mailbox_begin(&team->node, &reducer, bytes, false);
    unsigned spins = 0;

    while (team->status == OMPI_SUCCESS &&
           !xhd_mailbox_reduce(&mailbox, arguments->send, arguments->receive)) {
        xhd_idle(&spins);
        xhd_team_watch_group(team);
    }
    *path = (xhd_path_t){.node = XHD_BY_MAILBOX};
    return team->status;
}
