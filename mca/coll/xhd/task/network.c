/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs an algorithm over the communicator's channel, for one segment at a time. This rank's lanes
 * of the segment are cut into chunks, and each chunk runs the whole algorithm. The chunks take
 * turns, one round each, so while one is reduced the others are on the wire:
 *
 *     chunk 0   send/receive 1 | reduce, send/receive 2 | ...
 *     chunk 1       send/receive 1 ........ | reduce, send/receive 2 | ...
 *
 * The turns are in a fixed order, which is what lets a channel do without tags.
 */
#include <stdlib.h>

#include "mca/coll/xhd/task/task.h"

/* More in a lane would add nothing to the overlap. */
#define MAX_CHUNKS 64

typedef struct {
    xhd_span_t span; /* of the segment */
    int lane, outstanding;
} chunk_t;

typedef struct {
    xhd_scratch_t *scratch;
    char *rooms[XHD_BUFFER_COUNT], *bounces[XHD_BUFFER_COUNT]; /* each starts at `origin` */

    /* Of the current segment. */
    xhd_parts_t parts;
    size_t origin; /* of this rank's first lane */
    chunk_t *chunks;
    int chunk_count, turn;
    int round, round_count;
    xhd_round_t rounds[2]; /* the current one and the one before, by turns */
    xhd_mark_t mark;
} network_t;

static bool has_lanes(const xhd_request_t *request)
{
    return request->network.end_lane > request->network.first_lane;
}

/* By the grains too, since one huge element is still one chunk. */
static int chunks_per_lane(const xhd_request_t *request, size_t bytes)
{
    const xhd_network_stage_t *stage = &request->network;

    return (int)xhd_min(
        xhd_min(xhd_divide_up(xhd_divide_up(bytes, stage->lanes), stage->chunk_bytes),
                xhd_divide_up(bytes, request->grain)),
        MAX_CHUNKS);
}

/* On the host, the scratch holds INCOMING and CARRY. On a GPU those are in the arena, and it holds
 * the bounces. INPUT and OUTPUT are never on the wire in one range at once, so they share one. */
static bool borrow_memory(xhd_request_t *request, network_t *network)
{
    const xhd_network_stage_t *stage = &request->network;
    const int lanes = stage->end_lane - stage->first_lane;
    const size_t each =
        xhd_longest_cut(request->segment_bytes, request->grain, lanes, stage->lanes);
    const bool on_device = request->reducer.queue != NULL;
    const int rooms = on_device ? 3 * request->comm->channel->class->needs_bounces
                                : 2 * (request->arguments.flow != XHD_FROM_OWNERS);
    char **in_scratch = on_device ? network->bounces : network->rooms;

    network->chunks = calloc((size_t)lanes * chunks_per_lane(request, request->segment_bytes),
                             sizeof *network->chunks);
    if (network->chunks == NULL) {
        xhd_fail(&request->comm->sequence, MPI_ERR_NO_MEM, "cannot cut chunks: out of memory");
        return false;
    }
    if (rooms > 0 &&
        (network->scratch = xhd_scratch_borrow(
             rooms * each, on_device ? xhd_leading_view(request)->gpu : NULL)) == NULL) {
        xhd_fail_quietly(&request->comm->sequence, MPI_ERR_NO_MEM);
        return false;
    }
    for (int i = 0; i < rooms; i++) {
        in_scratch[XHD_CARRY - i] = network->scratch->base + i * each;
    }
    if (on_device) {
        network->bounces[XHD_INPUT] = network->bounces[XHD_OUTPUT];
        network->rooms[XHD_INCOMING] = xhd_arena_room(request, 0);
        network->rooms[XHD_CARRY] = xhd_arena_room(request, 1);
    }
    return true;
}

static void plan_round(const xhd_network_stage_t *stage, network_t *network, int index)
{
    xhd_round_t *round = &network->rounds[index % 2];

    network->round = index;
    network->turn = 0;
    round->length = 0;
    if (index == 0 || index < network->round_count) {
        network->round_count = stage->algorithm(&stage->args, index, round);
    }
}

static bool start(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    const xhd_network_stage_t *stage = &request->network;
    network_t *network = task->state;

    if (task->finished < task->started ||
        (task->started == 0 && !borrow_memory(request, network))) {
        return false;
    }
    network->parts = xhd_segment_of(request, task->started).parts;
    network->parts.root = stage->root;

    const xhd_span_t segment = {0, network->parts.window.bytes};
    const int chunks = chunks_per_lane(request, segment.bytes);

    network->chunk_count = 0;
    for (int lane = stage->first_lane; lane < stage->end_lane; lane++) {
        const xhd_span_t span = xhd_span_cut(segment, request->grain, lane, lane + 1, stage->lanes);

        for (int i = 0; i < chunks; i++) {
            network->chunks[network->chunk_count++] =
                (chunk_t){xhd_span_cut(span, request->grain, i, i + 1, chunks), lane, 0};
        }
    }
    network->origin = network->chunks[0].span.offset;
    network->rounds[1].length = 0;
    plan_round(stage, network, 0);
    return true;
}

/* The bytes of a chunk that an action is about. */
static xhd_span_t span_of(const xhd_task_t *task, const chunk_t *chunk, const xhd_action_t *action)
{
    const xhd_request_t *request = task->request;
    const network_t *network = task->state;
    const xhd_span_t span =
        xhd_span_cut(chunk->span, request->grain, action->range.from, action->range.to, XHD_WHOLE);
    xhd_ranks_t owners = action->owners;

    if (owners.end == XHD_ALL_RANKS.end) {
        return span;
    }
    if (request->network.among_groups && network->parts.root == XHD_BLOCKS) {
        owners = (xhd_ranks_t){xhd_group_start(&request->comm->placement, owners.first),
                               xhd_group_start(&request->comm->placement, owners.end)};
    }
    return xhd_span_clip(span, xhd_part(&network->parts, owners.first, owners.end));
}

/* A stage within the node has left its result in the output. */
static char *address_of(const xhd_task_t *task, xhd_buffer_t buffer, size_t offset)
{
    const xhd_request_t *request = task->request;
    const network_t *network = task->state;
    const bool is_input = buffer == XHD_INPUT && request->path.node == XHD_NO_NODE_STAGE;

    if (buffer >= XHD_INCOMING) {
        return network->rooms[buffer] + (offset - network->origin);
    }
    return xhd_segment_address(request, is_input ? &request->send : &request->receive,
                               task->finished, offset);
}

static void start_transfer(const xhd_task_t *task, chunk_t *chunk, const xhd_action_t *action,
                           xhd_span_t span)
{
    const xhd_request_t *request = task->request;
    const network_t *network = task->state;
    char *bounce = network->bounces[action->buffer];

    xhd_channel_start(
        request->comm->channel,
        &(xhd_transfer_t){
            .sending = action->verb == XHD_SEND,
            .peer = request->network.among_groups
                        ? xhd_lane_owner(&request->comm->placement, action->peer, chunk->lane)
                        : action->peer,
            .data = address_of(task, action->buffer, span.offset),
            .bytes = span.bytes,
            .queue = request->reducer.queue,
            .bounce = bounce != NULL ? bounce + (span.offset - network->origin) : NULL,
            .outstanding = &chunk->outstanding});
}

static void compute(const xhd_task_t *task, const xhd_action_t *action, xhd_span_t span)
{
    const xhd_reducer_t *reducer = &task->request->reducer;
    char *target = address_of(task, XHD_OUTPUT, span.offset);
    char *sources[] = {address_of(task, action->buffer, span.offset),
                       address_of(task, action->right, span.offset)};

    if (action->verb == XHD_REDUCE) {
        xhd_reducer_reduce(
            reducer,
            &(xhd_reduction_t){
                .sources = sources, .count = 2, .target = target, .bytes = span.bytes},
            false);
    } else if (target != sources[0]) {
        xhd_reducer_copy(reducer, target, sources[0], span.bytes, false);
    }
}

/* Does either the transfers of a round, or the rest of it. */
static void act(const xhd_task_t *task, chunk_t *chunk, const xhd_round_t *round, bool transfers)
{
    for (const xhd_action_t *each = round->actions; each < round->actions + round->length; each++) {
        const xhd_span_t span =
            xhd_is_transfer(each) == transfers ? span_of(task, chunk, each) : (xhd_span_t){0, 0};

        if (span.bytes > 0 && transfers) {
            start_transfer(task, chunk, each, span);
        } else if (span.bytes > 0) {
            compute(task, each, span);
        }
    }
}

/* One more round than the algorithm has finishes its last. */
static bool progress(xhd_task_t *task)
{
    const xhd_request_t *request = task->request;
    network_t *network = task->state;
    bool moved = false;

    if (task->finished == task->started) {
        return false;
    }
    while (network->round <= network->round_count &&
           network->chunks[network->turn].outstanding == 0 &&
           request->comm->sequence.status == MPI_SUCCESS) {
        chunk_t *chunk = &network->chunks[network->turn];

        act(task, chunk, &network->rounds[(network->round + 1) % 2], false);
        act(task, chunk, &network->rounds[network->round % 2], true);
        if (++network->turn == network->chunk_count) {
            plan_round(&request->network, network, network->round + 1);
        }
        moved = true;
    }
    if (network->round <= network->round_count) {
        return moved;
    }
    if (moved) {
        network->mark = xhd_mark(request->reducer.queue);
    }
    const bool finished = xhd_reached(request->reducer.queue, network->mark);

    task->finished += finished;
    return moved || finished;
}

static void finalize(xhd_task_t *task)
{
    network_t *network = task->state;

    xhd_scratch_return(network->scratch);
    free(network->chunks);
}

xhd_task_class_t xhd_task_network = {.segmented = true,
                                     .state_bytes = sizeof(network_t),
                                     .is_needed = has_lanes,
                                     .start = start,
                                     .progress = progress,
                                     .finalize = finalize};
