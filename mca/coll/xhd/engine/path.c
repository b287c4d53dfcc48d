/* SPDX-License-Identifier: BSD-3-Clause */
/* The way that a call takes. All of it follows from what the ranks share, so their messages match.
 */
#include "mca/coll/xhd/engine/call.h"

xhd_parts_t xhd_parts_of(xhd_team_t *team, const xhd_arguments_t *arguments)
{
    xhd_parts_t parts = {.root = arguments->root, .window = {0, arguments->bytes}};

    if (arguments->counts != NULL) {
        for (int rank = 0; rank < team->size; rank++) {
            const size_t bytes = arguments->counts[rank] * arguments->send.type->super.size;

            team->offsets[rank + 1] = team->offsets[rank] + bytes;
            parts.block = xhd_max(parts.block, bytes);
        }
        parts.offsets = team->offsets;
    } else if (parts.root == XHD_BLOCKS) {
        parts.block = arguments->bytes / team->size;
    }
    return parts;
}

/* A group's blocks are one stretch of the vector only if its ranks follow one another. */
static bool are_parts_scattered(const xhd_call_t *call)
{
    return call->parts.root == XHD_BLOCKS && !call->team->placement.consecutive;
}

static xhd_plan_t choose_plan(const xhd_call_t *call, bool is_short)
{
    const xhd_team_t *team = call->team;
    ompi_op_t *op = call->arguments->op;

    if (op != NULL ? !team->placement.consecutive && !ompi_op_is_commute(op)
                   : are_parts_scattered(call)) {
        return XHD_FLAT;
    }
    if (is_short ||
        (team->has[XHD_RINGS] && call->grain * team->placement.lanes <= team->node.slot_bytes)) {
        return XHD_ACROSS;
    }
    /* Where each rank is a group, the two are the same tree. */
    return op != NULL && team->placement.lanes > 1 && team->placement.groups > 1 ? XHD_NESTED
                                                                                 : XHD_FLAT;
}

static void choose_segments(xhd_call_t *call, bool in_one)
{
    const size_t bytes = call->arguments->bytes, limit = call->team->settings->segment_size;
    const size_t ranks = call->team->size;

    /* Links cannot carry the padding of uneven slices, and one segment is in rank order anyway. */
    call->sliced = call->parts.root == XHD_BLOCKS && !in_one &&
                   (call->path.links ? call->parts.offsets == NULL && bytes > limit &&
                                           ranks * call->grain <= limit
                                     : call->path.node == XHD_BY_RING);
    if (call->sliced) {
        call->segment_bytes = ranks * xhd_even_part(call->parts.block, call->grain, limit / ranks);
    } else {
        call->segment_bytes = in_one ? bytes : xhd_even_part(bytes, call->grain, limit);
    }
}

static void choose_route(xhd_call_t *call, xhd_plan_t plan, bool is_short)
{
    const xhd_team_t *team = call->team;
    const xhd_party_t group = xhd_placement_group(&team->placement);
    const bool even_blocks = call->parts.root == XHD_BLOCKS && call->parts.offsets == NULL;
    xhd_flow_t flow = call->arguments->flow;
    xhd_route_t *route = &call->relay.route;

    *route =
        (xhd_route_t){.root = call->parts.root, .lanes = 1, .end_lane = 1, .grain = call->grain};
    /* A chunk would hold only some ranks' blocks, and so give only those their work. */
    route->chunk_bytes =
        is_short || even_blocks ? SIZE_MAX / 2 : (size_t)team->settings->link_chunk_size;
    if (plan == XHD_ACROSS) {
        route->placement = &team->placement;
        if (route->root >= 0) {
            route->root = xhd_placement_group_of(&team->placement, route->root);
        }
        if (is_short) {
            route->end_lane = group.rank == 0;
        } else {
            route->lanes = team->placement.lanes;
            route->first_lane = xhd_first_lane(group.rank, group.size, route->lanes);
            route->end_lane = xhd_first_lane(group.rank + 1, group.size, route->lanes);
        }
    }
    /* For an allgather in one lane, the exchange is plain doubling and sends no byte twice. */
    const bool exchanges =
        call->arguments->bytes <= (size_t)team->settings->link_short_size * route->lanes ||
        (flow == XHD_FROM_OWNERS && even_blocks && route->lanes == 1);

    if (plan == XHD_NESTED || (plan == XHD_ACROSS && are_parts_scattered(call))) {
        flow = XHD_TO_ALL;
    }
    call->path.algorithm = exchanges ? XHD_EXCHANGE : XHD_HALVING_DOUBLING;
    route->schedule = &team->plans.schedules[flow][plan][call->path.algorithm];
}

size_t xhd_path_exchange_limit(const xhd_team_t *team)
{
    const xhd_settings_t *settings = team->settings;

    /* Without mailboxes it must fit one chunk, and one segment that is rounded down to grains. */
    const size_t in_one = team->placement.lanes > 1
                              ? team->mailbox_limits[XHD_TO_ALL]
                              : xhd_min(settings->link_chunk_size, settings->segment_size / 2) + 1;

    return team->placement.groups > 1 ? xhd_min(in_one, settings->link_short_size + 1) : 0;
}

void xhd_path_choose(xhd_call_t *call)
{
    const xhd_team_t *team = call->team;
    const xhd_arguments_t *arguments = call->arguments;
    const bool is_short = arguments->bytes < team->mailbox_limits[arguments->flow];

    /* Without an op, the ranks' types may differ in size. */
    call->grain = xhd_grain(arguments->op != NULL ? arguments->send.type->super.size : 1);

    const xhd_plan_t plan = choose_plan(call, is_short);

    if (plan == XHD_ACROSS && team->node.group.size > 1) {
        call->path.node = is_short ? XHD_BY_MAILBOX : XHD_BY_RING;
    }
    call->path.links = plan == XHD_ACROSS ? team->placement.groups > 1 : team->size > 1;
    choose_segments(call, plan == XHD_ACROSS && is_short);
    if (call->path.links) {
        memset(&call->relay, 0, sizeof call->relay);
        choose_route(call, plan, is_short);
    }
}
