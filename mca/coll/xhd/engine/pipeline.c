/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The stages of a call. Each takes the segments in order, as soon as the stage before has finished
 * them, so several segments are under way at once. A call has only the stages that it needs:
 *
 *     load  ->  first half in the node  ->  links  ->  gather in the node  ->  store
 *     load  ->  all of it in the node                                      ->  store
 *     load  ->                              links                          ->  store
 *
 * The first half is a reduce-scatter, or spreads what the members own. Load and store exist for
 * staged buffers: those that have gaps, are not where the call reduces, or do not hold a segment as
 * the links need it. The segment then lives in scratch memory in between.
 */
#include "mca/coll/xhd/engine/call.h"

static bool is_spreading(const xhd_call_t *call)
{
    return call->arguments->flow == XHD_FROM_OWNERS;
}

static bool load(xhd_call_t *call, xhd_stage_t *stage)
{
    xhd_segment_convert(call, stage->started, XHD_PACK);
    return true;
}

static bool store(xhd_call_t *call, xhd_stage_t *stage)
{
    xhd_segment_convert(call, stage->started, XHD_UNPACK);
    return true;
}

static bool copy_own_part(xhd_call_t *call, xhd_stage_t *stage)
{
    const xhd_segment_t segment = xhd_segment_of(call, stage->started);
    const xhd_span_t part = xhd_part(&segment.parts, call->team->rank, call->team->rank + 1);

    if (part.bytes > 0 && segment.input != segment.output) {
        xhd_worker_copy(&call->worker, segment.output + part.offset,
                        xhd_displace(segment.input, (ptrdiff_t)part.offset), part.bytes,
                        !call->path.links);
    }
    return true;
}

static bool use_mailbox(xhd_call_t *call, xhd_stage_t *stage)
{
    const xhd_segment_t segment = xhd_segment_of(call, stage->started);

    return (is_spreading(call) ? xhd_mailbox_spread : xhd_mailbox_reduce)(&call->mailbox, &segment);
}

static bool share_by_mailbox(xhd_call_t *call, xhd_stage_t *stage)
{
    const xhd_segment_t segment = xhd_segment_of(call, stage->started);

    return xhd_mailbox_share(&call->mailbox, &segment);
}

/* The ring's job before the links or, without links, its only one. */
static xhd_ring_job_t first_job(const xhd_call_t *call)
{
    const bool by_blocks = call->sliced && !call->path.links;

    if (is_spreading(call)) {
        return by_blocks ? XHD_RING_GATHER : XHD_RING_SPREAD;
    }
    return by_blocks || call->path.links ? XHD_RING_SCATTER : XHD_RING_ALLREDUCE;
}

static bool use_ring(xhd_call_t *call, xhd_stage_t *stage)
{
    const xhd_segment_t segment = xhd_segment_of(call, stage->started);

    return xhd_ring_push(&call->ring, first_job(call), &segment, !call->path.links);
}

/* The two halves share the ring. Every member pushes them in the order f0 f1 g0 f2 g1 ..., in which
 * the links have a segment to work on while the ring does both. */
static bool first_half(xhd_call_t *call, xhd_stage_t *stage)
{
    return stage->started <= stage[2].started + 1 && use_ring(call, stage);
}

static bool gather(xhd_call_t *call, xhd_stage_t *stage)
{
    if (stage[-2].started < xhd_min(stage->started + 2, call->segments)) {
        return false;
    }
    xhd_segment_t segment = xhd_segment_of(call, stage->started);

    segment.input = segment.output;
    return xhd_ring_push(&call->ring, XHD_RING_GATHER, &segment, true);
}

static bool relay(xhd_call_t *call, xhd_stage_t *stage)
{
    const xhd_segment_t segment = xhd_segment_of(call, stage->started);

    return xhd_relay_push(&call->relay,
                          call->path.node != XHD_NO_NODE_STAGE ? segment.output : segment.input,
                          segment.output, &segment.parts);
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
    return call->path.links && call->relay.route.end_lane > call->relay.route.first_lane;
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
    const bool on_device = call->path.on_device;
    const xhd_ring_shape_t shape = {
        .slot_bytes = on_device ? xhd_arena_slot_bytes(call) : team->node.slot_bytes,
        .piece_limit = on_device ? SIZE_MAX : (size_t)team->settings->node_chunk_size,
        .grain = call->grain,
        .lanes = team->placement.lanes};

    xhd_ring_begin(&call->ring, &team->node, &call->worker, shape);
    add(call, call->path.links ? first_half : use_ring, NULL,
        &call->ring.finished[first_job(call)]);
    if (call->path.links) {
        add_relay(call);
        add(call, gather, NULL, &call->ring.finished[XHD_RING_GATHER]);
    }
}

static void add_stages(xhd_call_t *call)
{
    if (call->send.staged && call->send.span.bytes > 0) {
        add(call, load, call->send.view->queue, NULL);
    }
    if (call->path.node == XHD_BY_RING) {
        add_ring(call);
    } else if (call->path.node == XHD_BY_MAILBOX) {
        call->mailbox = xhd_mailbox_begin(&call->team->node, &call->reducer, call->path.links);
        add(call, use_mailbox, NULL, NULL);
        if (call->path.links) {
            add_relay(call);
            add(call, share_by_mailbox, NULL, NULL);
        }
    } else {
        if (is_spreading(call) || !call->path.links) {
            add(call, copy_own_part, call->worker.queue, NULL);
        }
        add_relay(call);
    }
    if (call->receive.staged && call->receive.span.bytes > 0) {
        add(call, store, call->receive.view->queue, NULL);
    }
}

/* How many of the relay's buffers and bounces lie in host scratch memory. */
static size_t relay_rooms(const xhd_call_t *call)
{
    if (!call->path.on_device) {
        return is_spreading(call) ? 0 : 2;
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
        relay->buffers[XHD_INCOMING + i] = call->path.on_device
                                               ? xhd_arena_room(call, i)
                                               : xhd_displace(room, (ptrdiff_t)(i * each));
    }
}

static void borrow_scratch(xhd_call_t *call)
{
    const bool stages_on_host =
        !call->path.on_device && (call->send.staged || call->receive.staged);
    const size_t staged_segments = stages_on_host ? xhd_min(call->segments, XHD_PIPELINE_DEPTH) : 0;
    const size_t staging = xhd_round_up(staged_segments * call->segment_bytes, XHD_CUT_ALIGNMENT);
    const size_t each =
        has_relay(call) ? xhd_relay_room(&call->relay.route, call->segment_bytes) : 0;
    const size_t bytes = staging + each * relay_rooms(call);

    if (bytes > 0) {
        call->scratch = xhd_scratch_borrow(
            bytes, call->send.view->gpu != NULL ? call->send.view->gpu : call->receive.view->gpu);
        if (call->scratch == NULL) {
            xhd_team_fail(call->team, OMPI_ERR_OUT_OF_RESOURCE);
            return;
        }
        call->staging = call->scratch->base;
    }
    if (call->path.on_device && call->path.links) {
        call->staging = xhd_arena_room(call, 2);
    }
    if (each > 0) {
        give_relay_room(call, bytes > 0 ? call->scratch->base + staging : NULL, each);
    }
}

static bool is_staged(const xhd_call_t *call, const xhd_side_t *side)
{
    if (call->path.links && call->sliced) {
        return true;
    }
    return !call->path.on_device && !xhd_view_is_dense_on(side->view, NULL);
}

void xhd_pipeline_build(xhd_call_t *call)
{
    const size_t bytes = call->arguments->bytes;
    const size_t padded = call->sliced ? call->team->size * call->parts.block : bytes;

    /* The links leave partial results all over the output, also where the rank has no buffer. */
    call->send.staged = is_staged(call, &call->send);
    call->receive.staged =
        is_staged(call, &call->receive) ||
        (call->path.links && !is_spreading(call) && call->receive.span.bytes < bytes);
    call->worker.streaming =
        !call->receive.staged &&
        xhd_operand_start(call->send.operand) != xhd_operand_start(call->receive.operand) &&
        bytes >= (size_t)call->team->settings->streaming_size;

    /* With neither links nor staging on any rank, nothing needs the vector in segments. */
    if (call->path.on_device && !call->path.links) {
        call->segment_bytes = padded;
    }
    call->segments = xhd_divide_up(padded, call->segment_bytes);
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
        const xhd_segment_t segment = xhd_segment_of(call, call->relay.finished);

        xhd_relay_push(&call->relay, NULL, NULL, &segment.parts);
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
