/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/engine/relay.h"

#include "mca/coll/xhd/view/layout.h"

/* More would add nothing to the overlap, and each takes memory for as long as its communicator. */
#define MAX_CHUNKS 64

int xhd_relay_chunks(size_t lane_bytes, size_t chunk_bytes)
{
    return (int)xhd_min(xhd_divide_up(lane_bytes, chunk_bytes), MAX_CHUNKS);
}

bool xhd_relay_push(xhd_relay_t *relay, char *input, char *output, const xhd_parts_t *parts)
{
    if (relay->state != XHD_RELAY_IDLE) {
        return false;
    }
    const xhd_route_t *route = &relay->route;
    const size_t bytes = parts->window.bytes;
    const xhd_span_t segment = {0, bytes};
    const size_t origin =
        xhd_span_cut(segment, route->grain, route->first_lane, route->end_lane, route->lanes)
            .offset;

    /* By the grains, since one huge element is still one chunk. */
    const int chunks =
        (int)xhd_min(xhd_relay_chunks(xhd_divide_up(bytes, route->lanes), route->chunk_bytes),
                     xhd_divide_up(bytes, route->grain));

    relay->tracks = 0;
    for (int lane = route->first_lane; lane < route->end_lane; lane++) {
        xhd_span_t span = xhd_span_cut(segment, route->grain, lane, lane + 1, route->lanes);

        span.offset -= origin;
        for (int chunk = 0; chunk < chunks; chunk++) {
            relay->wiring->tracks[relay->tracks++] = (xhd_track_t){
                .span = xhd_span_cut(span, route->grain, chunk, chunk + 1, chunks), .lane = lane};
        }
    }
    relay->buffers[XHD_INPUT] = xhd_displace(input, (ptrdiff_t)origin);
    relay->buffers[XHD_OUTPUT] = xhd_displace(output, (ptrdiff_t)origin);
    relay->parts = *parts;
    relay->parts.root = route->root;
    relay->origin = origin;
    relay->turn = relay->step = 0;
    relay->state = XHD_RELAY_STEPPING;
    return true;
}

static void reduce(const xhd_relay_t *relay, const xhd_action_t *action, xhd_span_t span)
{
    char *sources[] = {relay->buffers[action->buffer] + span.offset,
                       relay->buffers[action->right] + span.offset};

    xhd_worker_reduce(relay->worker,
                      &(xhd_reduction_t){.sources = sources,
                                         .count = 2,
                                         .target = relay->buffers[XHD_OUTPUT] + span.offset,
                                         .bytes = span.bytes},
                      false);
}

static void start_transfer(const xhd_relay_t *relay, xhd_track_t *track, const xhd_action_t *action,
                           xhd_span_t span)
{
    const xhd_placement_t *placement = relay->route.placement;
    xhd_wiring_t *wiring = relay->wiring;
    char *bounce = relay->bounces[action->buffer];
    xhd_transfer_t *transfer =
        &wiring->transfers[relay->turn * relay->route.schedule->width + track->outstanding];

    *transfer = (xhd_transfer_t){
        .sending = action->verb == XHD_SEND,
        .peer =
            placement != NULL ? xhd_lane_owner(placement, action->peer, track->lane) : action->peer,
        .data = xhd_displace(relay->buffers[action->buffer], (ptrdiff_t)span.offset),
        .bytes = span.bytes,
        .queue = relay->worker->queue,
        .bounce = bounce != NULL ? bounce + span.offset : NULL,
        .outstanding = &track->outstanding};
    xhd_link_start(&wiring->link, transfer);
}

/* The bytes of a track that an action is about. */
static xhd_span_t span_of(const xhd_relay_t *relay, const xhd_track_t *track,
                          const xhd_action_t *action)
{
    const xhd_placement_t *placement = relay->route.placement;
    xhd_members_t owners = action->owners;
    xhd_span_t span = xhd_span_cut(track->span, relay->route.grain, action->range.from,
                                   action->range.to, XHD_WHOLE);

    if (owners.end == XHD_ALL_MEMBERS) {
        return span;
    }
    if (placement != NULL && relay->parts.root == XHD_BLOCKS) {
        owners = (xhd_members_t){xhd_group_start(placement, owners.first),
                                 xhd_group_start(placement, owners.end)};
    }
    span.offset += relay->origin;
    span = xhd_span_clip(span, xhd_part(&relay->parts, owners.first, owners.end));
    span.offset -= relay->origin;
    return span;
}

/* Does a track's actions from the current step's first to its wait, and returns where that is. */
static int take_turn(const xhd_relay_t *relay, xhd_track_t *track)
{
    const xhd_schedule_t *schedule = relay->route.schedule;
    int next = relay->step;

    for (; next < schedule->length && schedule->actions[next].verb != XHD_WAIT; next++) {
        const xhd_action_t *action = &schedule->actions[next];
        const xhd_span_t span = span_of(relay, track, action);

        if (span.bytes > 0 && action->verb != XHD_REDUCE) {
            start_transfer(relay, track, action, span);
        } else if (span.bytes > 0 && relay->wiring->link.status == OMPI_SUCCESS) {
            reduce(relay, action, span);
        }
    }
    return next;
}

bool xhd_relay_advance(xhd_relay_t *relay)
{
    xhd_link_t *link = &relay->wiring->link;
    bool moved = xhd_link_advance(link);

    while (relay->state == XHD_RELAY_STEPPING &&
           relay->wiring->tracks[relay->turn].outstanding == 0) {
        const int stop = take_turn(relay, &relay->wiring->tracks[relay->turn]);

        if (++relay->turn == relay->tracks) {
            relay->turn = 0;
            relay->step = stop + 1;
            if (stop == relay->route.schedule->length) {
                relay->mark = xhd_mark(relay->worker->queue);
                relay->state = XHD_RELAY_AWAITING_WORKER;
            }
        }
        moved = true;
    }
    if (relay->state == XHD_RELAY_AWAITING_WORKER &&
        (link->status != OMPI_SUCCESS || xhd_reached(relay->worker->queue, relay->mark))) {
        relay->state = XHD_RELAY_IDLE;
        relay->finished++;
        moved = true;
    }
    return moved;
}
