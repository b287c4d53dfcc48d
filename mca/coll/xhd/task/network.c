/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs an algorithm over the communicator's channel, chunk by chunk (algorithm/chunks.h). */
#include "mca/coll/xhd/task/task.h"

typedef struct {
    xhd_scratch_t *scratch;
    char *rooms; /* one for each place in the window and each lane */
    xhd_turn_t places[XHD_MAX_WINDOW];
    int outstanding[XHD_MAX_WINDOW];
    size_t enqueued; /* segments whose last round is over, but for work on the GPU */
    xhd_mark_t marks[XHD_PIPELINE_DEPTH];
    xhd_round_t round;
    char filler[2]; /* what a stamp is sent and received with */
} network_t;

/* One lane of the chunk whose turn it is. Spans are within the segment. */
typedef struct {
    const xhd_request_t *request;
    size_t segment;
    int index; /* of the chunk within the segment */
    int lane;
    xhd_parts_t parts;
    xhd_span_t lane_span, span;
    char *room;
} chunk_t;

/* The bytes that an action is about, and the range of which a piece holds all. */
typedef struct {
    xhd_span_t span, range;
} extent_t;

static bool has_lanes(const xhd_request_t *request)
{
    return request->network.end_lane > request->network.first_lane;
}

static int peer_of(const xhd_request_t *request, const xhd_action_t *action, int lane)
{
    return request->network.among_groups
               ? xhd_lane_owner(&request->comm->placement, action->peer, lane)
               : action->peer;
}

/* The inner ranks of a short reduce only wait. If their children took it for a long one, nobody
 * might send them anything, so a long one sends its stamp up the same tree. */
static void send_stamp_up_the_tree(const xhd_request_t *request, network_t *network)
{
    xhd_algorithm_args_t args = request->network.args;
    const xhd_round_t *round = &network->round;

    args.radix = XHD_TREE_RADIX;
    for (int index = 0, rounds = 1; index < rounds; index++) {
        rounds = request->network.stamp_tree(&args, index, &network->round);
        for (const xhd_action_t *each = round->actions;
             each < round->actions + round->length && xhd_is_transfer(each); each++) {
            xhd_channel_start(request->comm->channel,
                              &(xhd_transfer_t){.sending = each->verb == XHD_SEND,
                                                .peer = peer_of(request, each, 0),
                                                .data = &network->filler[each->verb],
                                                .bytes = 1,
                                                .outstanding = &network->outstanding[0]});
        }
    }
}

static bool start(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    const xhd_network_stage_t *stage = &request->network;
    network_t *network = task->state;

    if (task->started > 0) {
        return true;
    }
    for (int i = 0; i < stage->window; i++) {
        network->places[i].chunk = i;
    }
    if (request->reducer.queue != NULL) {
        network->rooms = xhd_arena_rooms(request);
    } else if (stage->room_bytes > 0) {
        network->scratch =
            xhd_scratch_borrow(xhd_rooms_bytes(stage, stage->end_lane - stage->first_lane), NULL);
        if (network->scratch == NULL) {
            xhd_fail_quietly(&request->comm->sequence, MPI_ERR_NO_MEM);
            return false;
        }
        network->rooms = network->scratch->base;
    }
    if (stage->stamp_tree != NULL && stage->first_lane == 0) {
        send_stamp_up_the_tree(request, network);
    }
    return true;
}

static xhd_span_t part_of(const chunk_t *chunk, xhd_ranks_t owners)
{
    const xhd_request_t *request = chunk->request;
    const xhd_placement_t *placement = &request->comm->placement;

    if (!request->network.among_groups || chunk->parts.root != XHD_BLOCKS) {
        return xhd_segment_part(request, chunk->segment, &chunk->parts, owners);
    }
    if (chunk->parts.per_lane > 0) {
        const int rank = xhd_group_rank(placement, owners.first, chunk->lane);

        return xhd_part(&chunk->parts, rank, rank + 1);
    }
    return xhd_part(&chunk->parts, xhd_group_start(placement, owners.first),
                    xhd_group_start(placement, owners.end));
}

static extent_t extent_of(const chunk_t *chunk, const xhd_action_t *action)
{
    const xhd_request_t *request = chunk->request;

    if (request->network.cuts_blocks) {
        const xhd_span_t range =
            xhd_span_cut(part_of(chunk, action->owners), request->grain, chunk->index,
                         chunk->index + 1, request->network.chunks);

        return (extent_t){xhd_span_clip(range, chunk->lane_span), range};
    }
    const xhd_span_t range =
        xhd_span_cut(chunk->span, request->grain, action->range.from, action->range.to, XHD_WHOLE);

    return (extent_t){action->owners.end == XHD_ALL_RANKS.end
                          ? range
                          : xhd_span_clip(range, part_of(chunk, action->owners)),
                      range};
}

/* A stage within the node has left its result in the output. */
static char *address_of(const chunk_t *chunk, int buffer, const extent_t *extent)
{
    const xhd_request_t *request = chunk->request;
    const bool is_input = buffer == XHD_INPUT && request->path.node == XHD_NO_NODE_STAGE;

    if (buffer >= XHD_INCOMING) {
        const bool is_piece = buffer >= XHD_PIECE;
        const xhd_span_t held = is_piece ? extent->range : chunk->span;

        return chunk->room + (buffer - (is_piece ? XHD_PIECE : XHD_INCOMING)) * held.bytes +
               (extent->span.offset - held.offset);
    }
    return xhd_segment_address(request, is_input ? &request->send : &request->receive,
                               chunk->segment, extent->span.offset);
}

/* A broadcast's root hears from nobody, so nothing else would keep its sends to different ranks in
 * step, and all would wait for the one that lags. */
static bool is_paced(const xhd_request_t *request)
{
    const xhd_network_stage_t *stage = &request->network;

    return request->arguments.flow == XHD_FROM_OWNERS && stage->args.root == stage->args.rank &&
           stage->args.size > 2 && request->segments * stage->chunks > (size_t)stage->window;
}

static void start_transfer(const chunk_t *chunk, const xhd_action_t *action, const extent_t *extent,
                           int *outstanding)
{
    const xhd_request_t *request = chunk->request;

    xhd_channel_start(
        request->comm->channel,
        &(xhd_transfer_t){.sending = action->verb == XHD_SEND,
                          .peer = peer_of(request, action, chunk->lane),
                          .data = address_of(chunk, action->buffer, extent),
                          .bytes = extent->span.bytes,
                          .queue = request->reducer.queue,
                          .outstanding = outstanding,
                          .synchronous = action->verb == XHD_SEND && is_paced(request)});
}

static void reduce(const chunk_t *chunk, const xhd_action_t *action, const extent_t *extent)
{
    const xhd_reducer_t *reducer = &chunk->request->reducer;
    char *sources[XHD_MAX_PIECES];
    const xhd_reduction_t job = {.sources = sources,
                                 .count = action->sources.count,
                                 .precious = action->sources.position,
                                 .target = address_of(chunk, action->sources.target, extent),
                                 .bytes = extent->span.bytes};

    sources[0] = address_of(chunk, xhd_source(action, 0), extent);
    for (int i = 1; i < job.count; i++) {
        sources[i] = address_of(chunk, xhd_source(action, i), extent);
    }
    if (job.count > 1) {
        xhd_reducer_reduce(reducer, &job, false);
    } else if (job.target != sources[0]) {
        xhd_reducer_copy(reducer, job.target, sources[0], job.bytes, false);
    }
}

/* Does either the transfers of a round, or the rest of it, for all of this rank's lanes. */
static void act(xhd_task_t *task, int place, int index, bool transfers)
{
    const xhd_request_t *request = task->request;
    const xhd_network_stage_t *stage = &request->network;
    network_t *network = task->state;
    const xhd_round_t *round = &network->round;
    chunk_t chunk = {request, network->places[place].chunk / stage->chunks,
                     .index = (int)(network->places[place].chunk % stage->chunks)};

    chunk.parts = xhd_segment_parts(request, chunk.segment);
    chunk.parts.root = stage->args.root;
    stage->algorithm(&stage->args, index, &network->round);
    for (chunk.lane = stage->first_lane; chunk.lane < stage->end_lane; chunk.lane++) {
        const int lanes_before = stage->cuts_blocks ? 0 : chunk.lane - stage->first_lane;

        chunk.lane_span = xhd_span_cut((xhd_span_t){0, chunk.parts.window.bytes}, request->grain,
                                       chunk.lane, chunk.lane + 1, stage->lanes);
        chunk.span = xhd_span_cut(chunk.lane_span, request->grain, chunk.index, chunk.index + 1,
                                  stage->chunks);
        chunk.room =
            xhd_displace(network->rooms,
                         (ptrdiff_t)((lanes_before * stage->window + place) * stage->room_bytes));
        for (const xhd_action_t *each = round->actions; each < round->actions + round->length;
             each++) {
            const extent_t extent =
                xhd_is_transfer(each) == transfers ? extent_of(&chunk, each) : (extent_t){0};

            if (extent.span.bytes > 0 && transfers) {
                start_transfer(&chunk, each, &extent, &network->outstanding[place]);
            } else if (extent.span.bytes > 0) {
                reduce(&chunk, each, &extent);
            }
        }
    }
}

/* Finishes a round of the chunk whose turn it is, and starts its next, if it can. */
static bool take_turn(xhd_task_t *task)
{
    const xhd_request_t *request = task->request;
    const xhd_network_stage_t *stage = &request->network;
    network_t *network = task->state;
    const int place = xhd_next_turn(network->places, stage->window, stage->rounds,
                                    request->segments * stage->chunks);

    if (place < 0) {
        return false;
    }
    const xhd_turn_t turn = network->places[place];

    if (turn.round > 0 ? network->outstanding[place] > 0
                       : turn.chunk >= task->started * stage->chunks) {
        return false;
    }

    if (turn.round > 0 && request->arguments.flow != XHD_FROM_OWNERS) {
        act(task, place, turn.round - 1, false);
    }
    if (turn.round < stage->rounds) {
        act(task, place, turn.round, true);
    } else if ((turn.chunk + 1) % stage->chunks == 0) {
        network->marks[network->enqueued++ % XHD_PIPELINE_DEPTH] = xhd_mark(request->reducer.queue);
    }
    xhd_end_turn(&network->places[place], stage->window, stage->rounds);
    return true;
}

static bool progress(xhd_task_t *task)
{
    const xhd_request_t *request = task->request;
    const network_t *network = task->state;
    bool moved = false;

    while (request->comm->sequence.status == MPI_SUCCESS && take_turn(task)) {
        moved = true;
    }
    if (task->finished < network->enqueued &&
        xhd_reached(request->reducer.queue, network->marks[task->finished % XHD_PIPELINE_DEPTH])) {
        task->finished++;
        return true;
    }
    return moved;
}

static void finalize(xhd_task_t *task)
{
    xhd_scratch_return(((network_t *)task->state)->scratch);
}

xhd_task_class_t xhd_task_network = {.segmented = true,
                                     .state_bytes = sizeof(network_t),
                                     .is_needed = has_lanes,
                                     .start = start,
                                     .progress = progress,
                                     .finalize = finalize};
