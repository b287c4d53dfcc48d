/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs a schedule over a link, for one segment at a time. This rank's lanes of the segment are cut
 * into chunks, and each chunk runs the whole schedule on its own track. The tracks take turns, one
 * step each, so while one chunk is reduced the others are on the wire:
 *
 *     track 0   send/receive 1 | reduce, send/receive 2 | ...
 *     track 1       send/receive 1 ........ | reduce, send/receive 2 | ...
 *
 * The turns are in a fixed order, which is what lets a link do without tags.
 */
#ifndef XHD_ENGINE_RELAY_H
#define XHD_ENGINE_RELAY_H

#include "mca/coll/xhd/link/link.h"
#include "mca/coll/xhd/reduce/worker.h"
#include "mca/coll/xhd/schedule/parts.h"
#include "mca/coll/xhd/schedule/placement.h"

typedef struct {
    xhd_span_t span; /* from the start of this rank's first lane */
    int lane, outstanding;
} xhd_track_t;

/* What a communicator keeps for its relays. */
typedef struct {
    xhd_link_t link;
    xhd_track_t *tracks;
    xhd_transfer_t *transfers;
    size_t transfer_count;
} xhd_wiring_t;

typedef struct {
    const xhd_schedule_t *schedule;
    const xhd_placement_t *placement; /* if set, the schedule's peers are groups, not ranks */
    int root;                         /* as in xhd_parts_t, but one of the schedule's peers */
    int lanes, first_lane, end_lane;
    size_t grain, chunk_bytes;
} xhd_route_t;

typedef struct {
    xhd_route_t route;
    xhd_wiring_t *wiring;
    const xhd_worker_t *worker;

    /* The caller sets INCOMING and CARRY, in the worker's place, and the bounces that the link
     * needs. Each holds xhd_relay_room() bytes. */
    char *buffers[XHD_BUFFER_COUNT], *bounces[XHD_BUFFER_COUNT];

    enum {
        XHD_RELAY_IDLE,
        XHD_RELAY_STEPPING,
        XHD_RELAY_AWAITING_WORKER
    } state;
    xhd_parts_t parts;
    size_t origin; /* of this rank's first lane */
    int tracks, turn, step;
    xhd_mark_t mark;
    size_t finished; /* segments */
} xhd_relay_t;

/* The most chunks that a lane is cut into. */
int xhd_relay_chunks(size_t lane_bytes, size_t chunk_bytes);

static inline size_t xhd_relay_room(const xhd_route_t *route, size_t segment_bytes)
{
    return xhd_longest_cut(segment_bytes, route->grain, route->end_lane - route->first_lane,
                           route->lanes);
}

/* The segment is the window of `parts`. Returns false while the previous one is running. */
bool xhd_relay_push(xhd_relay_t *relay, char *input, char *output, const xhd_parts_t *parts);

/* Returns whether anything moved. After the link has failed it goes on, without reducing. */
bool xhd_relay_advance(xhd_relay_t *relay);

#endif
