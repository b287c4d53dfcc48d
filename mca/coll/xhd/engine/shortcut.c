/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/engine.h"
#include "mca/common/xhd/idle.h"

static bool is_plain(const xhd_operand_t *operand)
{
    return operand->count == 0 ||
           (xhd_operand_is_dense(operand) && !xhd_gpu_holds(xhd_operand_start(operand)));
}

static xhd_segment_t whole_segment(xhd_team_t *team, const xhd_arguments_t *arguments)
{
    const xhd_span_t whole = {0, arguments->bytes};
    xhd_segment_t segment = {.input = xhd_operand_start(&arguments->send),
                             .output = xhd_operand_start(&arguments->receive),
                             .parts = {.root = arguments->root, .window = whole},
                             .wanted = whole,
                             .shared = whole};

    if (arguments->flow == XHD_TO_ALL) {
        return segment;
    }
    segment.parts = xhd_parts_of(team, arguments);

    const xhd_span_t part = xhd_part(&segment.parts, team->rank, team->rank + 1);
    char **partial_side = arguments->flow == XHD_TO_OWNERS ? &segment.output : &segment.input;

    *partial_side = xhd_displace(*partial_side, -(ptrdiff_t)part.offset);
    segment.wanted = part;
    segment.shared.bytes = arguments->root == team->rank ? 0 : whole.bytes;
    return segment;
}

bool xhd_shortcut_try(xhd_team_t *team, const xhd_arguments_t *arguments)
{
    xhd_reducer_t reducer;

    if (arguments->bytes >= team->mailbox_limits[arguments->flow] || team->placement.groups != 1 ||
        team->status != OMPI_SUCCESS || (arguments->counts != NULL && team->offsets == NULL) ||
        !is_plain(&arguments->send) || !is_plain(&arguments->receive)) {
        return false;
    }
    xhd_reducer_for(&reducer, team->settings->kernels, arguments);
    if (reducer.op != NULL && reducer.host_kernel == NULL) {
        return false;
    }
    const xhd_segment_t segment = whole_segment(team, arguments);
    xhd_mailbox_t mailbox = xhd_mailbox_begin(&team->node, &reducer, false);
    unsigned spins = 0;
    int failed_member = -1;

    while (!(reducer.op != NULL ? xhd_mailbox_reduce : xhd_mailbox_spread)(&mailbox, &segment)) {
        if (failed_member >= 0) {
            xhd_team_give_up(team, arguments->name, failed_member);
            break;
        }
        xhd_idle(&spins, false);
        failed_member = xhd_team_failed_member(team);
    }
    return true;
}
