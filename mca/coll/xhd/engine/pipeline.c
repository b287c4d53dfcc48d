/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The stages of a call. Each takes the segments in order, as soon as the stage before has finished
 * them, so several segments are under way at once. A call has only the stages that it needs:
 *
 *     load  ->  scatter in the node  ->  links  ->  gather in the node  ->  store
 *     load  ->  allreduce in the node                                   ->  store
 *     load  ->                           links                          ->  store
 *
 * Load and store exist for buffers that have gaps or are not where the call reduces; the segment
 * then lives in host scratch memory in between.
 */
#include "mca/coll/xhd/engine/call.h"
#include "mca/coll/xhd/reduce/layout.h"

static xhd_span_t next_segment(const xhd_call_t *call, const xhd_stage_t *stage)
{
    return xhd_span_part((xhd_span_t){0, call->bytes}, call->segment_bytes, stage->started);
}

/* Where the stage's next segment of that side lies packed. */
static char *packed(const xhd_call_t *call, const xhd_stage_t *stage, const xhd_side_t *side)
{
    if (side->staged) {
        return call->scratch->base + stage->started % XHD_PIPELINE_DEPTH * call->segment_bytes;
    }
    return xhd_displace(xhd_first_byte(call->reducer->type, side->buffer),
                        (ptrdiff_t)next_segment(call, stage).offset);
}

static bool convert(xhd_call_t *call, xhd_stage_t *stage, xhd_packing_t way, xhd_side_t *side)
{
    const xhd_span_t segment = next_segment(call, stage);
    const size_t size = call->reducer->type->super.size;

    xhd_convert(way, call->reducer->type, side->buffer, segment.offset / size, segment.bytes / size,
                packed(call, stage, side), side->queue);
    return true;
}

static bool load(xhd_call_t *call, xhd_stage_t *stage)
{
    return convert(call, stage, XHD_PACK, &call->send);
}

static bool store(xhd_call_t *call, xhd_stage_t *stage)
{
    return convert(call, stage, XHD_UNPACK, &call->receive);
}

static bool copy(xhd_call_t *call, xhd_stage_t *stage)
{
    char *input = packed(call, stage, &call->send), *output = packed(call, stage, &call->receive);

    if (input != output) {
        xhd_worker_copy(&call->worker, output, input, next_segment(call, stage).bytes, true);
    }
    return true;
}

static bool reduce_by_mailbox(xhd_call_t *call, xhd_stage_t *stage)
{
    return xhd_mailbox_reduce(&call->mailbox, packed(call, stage, &call->send),
                              packed(call, stage, &call->receive));
}

static bool share_by_mailbox(xhd_call_t *call, xhd_stage_t *stage)
{
    return xhd_mailbox_share(&call->mailbox, packed(call, stage, &call->receive));
}

static bool push_to_ring(xhd_call_t *call, xhd_stage_t *stage, xhd_ring_job_t job)
{
    return xhd_ring_push(&call->ring, job, packed(call, stage, &call->send),
                         packed(call, stage, &call->receive), next_segment(call, stage).bytes);
}

static bool allreduce_by_ring(xhd_call_t *call, xhd_stage_t *stage)
{
    return push_to_ring(call, stage, XHD_RING_ALLREDUCE);
}

/* Scatter and gather, two stages apart, share the ring. Every member pushes them in the order
 * s0 s1 g0 s2 g1 ..., in which the links have a segment to work on while the ring does both. */
static bool scatter(xhd_call_t *call, xhd_stage_t *stage)
{
    return stage->started <= stage[2].started + 1 && push_to_ring(call, stage, XHD_RING_SCATTER);
}

static bool gather(xhd_call_t *call, xhd_stage_t *stage)
{
    return stage[-2].started >= xhd_min(stage->started + 2, call->segments) &&
           push_to_ring(call, stage, XHD_RING_GATHER);
}

static bool relay(xhd_call_t *call, xhd_stage_t *stage)
{
    const xhd_side_t *source = call->path.node != XHD_NO_NODE_STAGE ? &call->receive : &call->send;

    return xhd_relay_push(&call->relay, packed(call, stage, source),
                          packed(call, stage, &call->receive), next_segment(call, stage).bytes);
}

static void add(xhd_call_t *call, bool (*start)(xhd_call_t *, xhd_stage_t *), xhd_queue_t *queue,
                const size_t *finished)
{
    xhd_stage_t *stage = &call->stages[call->stage_count++];

    *stage = (xhd_stage_t){
        .start = start, .queue = queue, .finished = finished != NULL ? finished : &stage->settled};
}

static bool has_relay(const xhd_call_t *call)
{
    return call->relay.route.end_lane > call->relay.route.first_lane;
}

static void add_relay(xhd_call_t *call)
{
    if (has_relay(call)) {
        add(call, relay, NULL, &call->relay.finished);
    }
}

static void add_ring(xhd_call_t *call)
{
    xhd_team_t *team = call->team;
    xhd_ring_shape_t shape = {.slot_bytes = call->path.on_device ? xhd_arena_slot_bytes(call)
                                                                 : XHD_SLOT_BYTES,
                              .grain = call->grain,
                              .lanes = team->placement.lanes};

    shape.piece_limit = shape.slot_bytes / team->node.group.size;
    if (!call->path.on_device) {
        shape.piece_limit = xhd_min(shape.piece_limit, team->settings->node_chunk_size);
    }
    xhd_ring_begin(&call->ring, &team->node, &call->worker, shape);
    if (call->path.links) {
        add(call, scatter, NULL, &call->ring.finished[XHD_RING_SCATTER]);
        add_relay(call);
        add(call, gather, NULL, &call->ring.finished[XHD_RING_GATHER]);
    } else {
        add(call, allreduce_by_ring, NULL, &call->ring.finished[XHD_RING_ALLREDUCE]);
    }
}

static void add_stages(xhd_call_t *call)
{
    if (call->send.staged) {
        add(call, load, call->send.queue, NULL);
    }
    if (call->path.node == XHD_BY_RING) {
        add_ring(call);
    } else if (call->path.node == XHD_BY_MAILBOX) {
        call->mailbox =
            xhd_mailbox_begin(&call->team->node, call->reducer, call->bytes, call->path.links);
        add(call, reduce_by_mailbox, NULL, NULL);
        if (call->path.links) {
            add_relay(call);
            add(call, share_by_mailbox, NULL, NULL);
        }
    } else if (call->path.links) {
        add_relay(call);
    } else {
        add(call, copy, call->worker.queue, NULL);
    }
    if (call->receive.staged) {
        add(call, store, call->receive.queue, NULL);
    }
}

/* How many of the relay's buffers and bounces lie in host scratch memory. */
static size_t relay_rooms(const xhd_call_t *call)
{
    if (!call->path.on_device) {
        return 2;
    }
    return call->team->wiring.link.ops->needs_bounces ? 3 : 0;
}

/* Input and output are never on the wire in the same range at once, so they share a bounce. */
static void give_relay_room(xhd_call_t *call, char *room, size_t each)
{
    xhd_relay_t *relay = &call->relay;

    if (call->path.on_device && relay_rooms(call) > 0) {
        relay->bounces[XHD_INCOMING] = room;
        relay->bounces[XHD_CARRY] = room + each;
        relay->bounces[XHD_INPUT] = relay->bounces[XHD_OUTPUT] = room + 2 * each;
    }
    for (int i = 0; i < 2; i++) {
        relay->buffers[XHD_INCOMING + i] =
            call->path.on_device ? xhd_arena_relay_buffer(call, i) : room + i * each;
    }
}

static void borrow_scratch(xhd_call_t *call)
{
    const size_t staged_segments =
        call->send.staged || call->receive.staged ? xhd_min(call->segments, XHD_PIPELINE_DEPTH) : 0;
    const size_t staging = xhd_round_up(staged_segments * call->segment_bytes, XHD_CUT_ALIGNMENT);
    const size_t each =
        has_relay(call) ? xhd_relay_room(&call->relay.route, call->segment_bytes) : 0;
    const size_t bytes = staging + each * relay_rooms(call);

    if (bytes > 0) {
        call->scratch =
            xhd_scratch_borrow(bytes, call->send.gpu != NULL ? call->send.gpu : call->receive.gpu);
        if (call->scratch == NULL) {
            xhd_team_fail(call->team, OMPI_ERR_OUT_OF_RESOURCE);
            return;
        }
    }
    if (each > 0) {
        give_relay_room(call, bytes > 0 ? call->scratch->base + staging : NULL, each);
    }
}

void xhd_pipeline_build(xhd_call_t *call)
{
    const bool dense = xhd_is_dense(call->reducer->type, call->count);

    call->send.staged = !call->path.on_device && (!dense || call->send.gpu != NULL);
    call->receive.staged = !call->path.on_device && (!dense || call->receive.gpu != NULL);
    call->worker.streaming = !call->receive.staged && call->send.buffer != call->receive.buffer &&
                             call->bytes >= (size_t)call->team->settings->streaming_size;

    /* With neither links nor staging on any rank, nothing needs the vector in segments. */
    if (call->path.on_device && !call->path.links) {
        call->segment_bytes = call->bytes;
    }
    call->segments = xhd_divide_up(call->bytes, call->segment_bytes);
    call->relay.wiring = &call->team->wiring;
    call->relay.worker = &call->worker;
    borrow_scratch(call);
    if (call->team->status == OMPI_SUCCESS) {
        add_stages(call);
    }
}

/* After a failure only the relay goes on, so that peers on other nodes hear of it. */
static bool drain(xhd_call_t *call)
{
    if (!has_relay(call)) {
        return false;
    }
    if (call->relay.finished < call->segments) {
        const xhd_stage_t next = {.started = call->relay.finished};

        xhd_relay_push(&call->relay, NULL, NULL, next_segment(call, &next).bytes);
    }
    return xhd_relay_advance(&call->relay);
}

static bool advance_stage(xhd_call_t *call, xhd_stage_t *stage, size_t available)
{
    const bool counts_marks = stage->finished == &stage->settled;
    bool moved = false;

    if (stage->started < available && stage->start(call, stage)) {
        stage->marks[stage->started++ % XHD_PIPELINE_DEPTH] = xhd_mark(stage->queue);
        moved = true;
    }
    if (counts_marks && stage->settled < stage->started &&
        xhd_reached(stage->queue, stage->marks[stage->settled % XHD_PIPELINE_DEPTH])) {
        stage->settled++;
        moved = true;
    }
    return moved;
}

static size_t segments_done(const xhd_call_t *call)
{
    return *call->stages[call->stage_count - 1].finished;
}

bool xhd_pipeline_advance(xhd_call_t *call)
{
    if (call->team->status != OMPI_SUCCESS) {
        return drain(call);
    }
    size_t available = xhd_min(call->segments, segments_done(call) + XHD_PIPELINE_DEPTH);
    bool moved = false;

    for (int i = 0; i < call->stage_count; i++) {
        moved |= advance_stage(call, &call->stages[i], available);
        available = *call->stages[i].finished;
    }
    if (call->path.node == XHD_BY_RING) {
        moved |= xhd_ring_advance(&call->ring);
    }
    if (has_relay(call)) {
        moved |= xhd_relay_advance(&call->relay);

        /* The relay finishes segments on a failed link too; no later stage may take one. */
        if (call->team->wiring.link.status != OMPI_SUCCESS) {
            xhd_team_fail(call->team, call->team->wiring.link.status);
        }
    }
    return moved;
}

bool xhd_pipeline_is_empty(const xhd_call_t *call)
{
    if (call->team->status != OMPI_SUCCESS) {
        return !has_relay(call) || call->relay.finished == call->segments;
    }
    return segments_done(call) == call->segments;
}
