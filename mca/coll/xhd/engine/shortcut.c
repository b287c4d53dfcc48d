/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/engine.h"
#include "mca/common/xhd/idle.h"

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

/* Takes one of the mailbox's steps to its end, unless a member fails. */
static inline void see_through(xhd_team_t *team, const char *name,
                               bool (*step)(xhd_mailbox_t *, const xhd_segment_t *),
                               xhd_mailbox_t *mailbox, const xhd_segment_t *segment)
{
    unsigned spins = 0;
    int failed_member = -1;

    while (!step(mailbox, segment)) {
        if (failed_member >= 0) {
            xhd_team_give_up(team, name, failed_member);
            break;
        }
        xhd_idle(&spins, false);
        failed_member = xhd_team_failed_member(team);
    }
}

/* Failures pass between the link and the group at once, since the transfers may take for ever. */
static void await_transfers(xhd_team_t *team, const int *outstanding)
{
    xhd_link_t *link = &team->wiring.link;

    for (unsigned spins = 0; *outstanding > 0;) {
        if (!xhd_link_advance(link)) {
            const int failed_member = xhd_team_failed_member(team);

            if (failed_member >= 0) {
                xhd_team_give_up(team, link->user, failed_member);
            }
            xhd_idle(&spins, true);
        }
        if (link->status != OMPI_SUCCESS) {
            xhd_team_fail(team, link->status);
        }
    }
}

/* What a relay does with one track. It too goes on after a failure, so that peers hear of it. */
static void exchange(xhd_team_t *team, const xhd_reducer_t *reducer, char *input, char *output,
                     size_t bytes)
{
    const xhd_schedule_t *schedule = &team->plans.schedules[XHD_TO_ALL][XHD_ACROSS][XHD_EXCHANGE];
    const size_t room = xhd_round_up(bytes, XHD_CUT_ALIGNMENT);
    xhd_scratch_t *scratch = xhd_scratch_borrow(2 * room, NULL);
    xhd_link_t *link = &team->wiring.link;
    char *buffers[XHD_BUFFER_COUNT] = {[XHD_INPUT] = input, [XHD_OUTPUT] = output};
    int outstanding = 0;

    if (scratch != NULL) {
        buffers[XHD_INCOMING] = scratch->base;
        buffers[XHD_CARRY] = scratch->base + room;
    } else {
        xhd_team_fail(team, OMPI_ERR_OUT_OF_RESOURCE);
    }
    for (int next = 0; next < schedule->length; next++) {
        const xhd_action_t *action = &schedule->actions[next];

        if (action->verb == XHD_WAIT) {
            await_transfers(team, &outstanding);
        } else if (action->verb != XHD_REDUCE) {
            xhd_transfer_t *transfer = &team->wiring.transfers[outstanding];

            *transfer =
                (xhd_transfer_t){.sending = action->verb == XHD_SEND,
                                 .peer = xhd_group_member(&team->placement, action->peer, 0),
                                 .data = buffers[action->buffer],
                                 .bytes = bytes,
                                 .outstanding = &outstanding};
            xhd_link_start(link, transfer);
        } else if (link->status == OMPI_SUCCESS) {
            char *sources[] = {buffers[action->buffer], buffers[action->right]};

            xhd_reduce_on_host(
                reducer,
                &(xhd_reduction_t){
                    .sources = sources, .count = 2, .target = output, .bytes = bytes},
                false);
        }
    }
    xhd_scratch_return(scratch);
}

static __attribute__((noinline)) xhd_path_t across_nodes(xhd_team_t *team, const char *name,
                                                         const xhd_reducer_t *reducer,
                                                         const xhd_segment_t *segment)
{
    const bool has_group = team->node.group.size > 1;
    xhd_link_t *link = &team->wiring.link;
    xhd_mailbox_t mailbox;

    link->transport = link->ops->transport;
    link->user = name;
    if (has_group) {
        mailbox = xhd_mailbox_begin(&team->node, reducer, true);
        see_through(team, name, xhd_mailbox_reduce, &mailbox, segment);
    }
    if (team->node.group.rank == 0) {
        exchange(team, reducer, has_group ? segment->output : segment->input, segment->output,
                 segment->parts.window.bytes);
    }
    if (has_group && team->status == OMPI_SUCCESS) {
        see_through(team, name, xhd_mailbox_share, &mailbox, segment);
    }
    return (xhd_path_t){.node = has_group ? XHD_BY_MAILBOX : XHD_NO_NODE_STAGE,
                        .links = true,
                        .algorithm = XHD_EXCHANGE,
                        .transport = link->transport};
}

static bool is_short(const xhd_team_t *team, const xhd_arguments_t *arguments)
{
    if (team->placement.groups == 1) {
        return arguments->bytes < team->mailbox_limits[arguments->flow];
    }
    return arguments->flow == XHD_TO_ALL && arguments->bytes < team->exchange_limit;
}

bool xhd_shortcut_try(xhd_team_t *team, const xhd_arguments_t *arguments, xhd_path_t *path)
{
    xhd_reducer_t reducer;

    if (!is_short(team, arguments) || team->status != OMPI_SUCCESS ||
        (arguments->counts != NULL && team->offsets == NULL) ||
        !xhd_operand_is_plain(&arguments->send) || !xhd_operand_is_plain(&arguments->receive)) {
        return false;
    }
    xhd_reducer_for(&reducer, team->settings->kernels, arguments);
    if (reducer.op != NULL && reducer.host_kernel == NULL) {
        return false;
    }
    const xhd_segment_t segment = whole_segment(team, arguments);

    if (team->placement.groups > 1) {
        *path = across_nodes(team, arguments->name, &reducer, &segment);
        return true;
    }
    xhd_mailbox_t mailbox = xhd_mailbox_begin(&team->node, &reducer, false);

    see_through(team, arguments->name, reducer.op != NULL ? xhd_mailbox_reduce : xhd_mailbox_spread,
                &mailbox, &segment);
    *path = (xhd_path_t){.node = XHD_BY_MAILBOX};
    return true;
}
