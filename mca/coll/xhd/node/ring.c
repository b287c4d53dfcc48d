/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/ring.h"

#include "mca/coll/xhd/datatype/layout.h"

#define FIRST_PHASE 0
#define LAST_PHASE (XHD_RING_PHASES - 1)

/* ---- Pieces and their places ---- */

static xhd_piece_t piece_of_block(const xhd_ring_round_t *round, int owner)
{
    const xhd_segment_t *segment = &round->segment;
    const xhd_span_t block = xhd_part(&segment->parts, owner, owner + 1), slice = segment->slice;
    const xhd_span_t span =
        xhd_span_part(xhd_span_clip((xhd_span_t){block.offset + slice.offset, slice.bytes}, block),
                      round->piece_bytes, round->index);
    const size_t packed = owner * slice.bytes + round->index * round->piece_bytes;

    return (xhd_piece_t){
        xhd_displace(segment->input, (ptrdiff_t)(segment->packed_input ? packed : span.offset)),
        xhd_displace(segment->output, (ptrdiff_t)(segment->packed_output ? packed : span.offset)),
        span};
}

xhd_piece_t xhd_ring_piece(const xhd_ring_t *ring, const xhd_ring_round_t *round, int owner)
{
    const xhd_segment_t *segment = &round->segment;
    const int ranks = ring->node->group.size, lanes = ring->shape.lanes;

    if (segment->slice.bytes > 0) {
        return piece_of_block(round, owner);
    }
    const xhd_span_t slice = xhd_span_cut((xhd_span_t){0, segment->parts.window.bytes},
                                          ring->shape.grain, xhd_first_lane(owner, ranks, lanes),
                                          xhd_first_lane(owner + 1, ranks, lanes), lanes);
    const xhd_span_t span = xhd_span_part(slice, round->piece_bytes, round->index);

    return (xhd_piece_t){xhd_displace(segment->input, (ptrdiff_t)span.offset),
                         xhd_displace(segment->output, (ptrdiff_t)span.offset), span};
}

/* Between two CPUs it is fastest if each writes the cache lines that it has read last. */
static bool is_two_cpus(const xhd_ring_t *ring)
{
    return ring->node->group.size == 2 && ring->reducer->queue == NULL;
}

char *xhd_ring_result(const xhd_ring_t *ring, const xhd_ring_round_t *round, int owner)
{
    return xhd_ring_place(ring, round, is_two_cpus(ring) && round->job->replies ? 1 - owner : owner,
                          owner);
}

void xhd_ring_copy(const xhd_ring_t *ring, char *to, const char *from, xhd_span_t span,
                   xhd_span_t wanted, bool final, bool from_peer)
{
    const xhd_span_t common = xhd_span_clip(span, wanted);
    const ptrdiff_t skipped = (ptrdiff_t)(common.offset - span.offset);

    if (common.bytes == 0 || to == from) {
        return;
    }
    to = xhd_displace(to, skipped);
    from = xhd_displace(from, skipped);
    if (ring->copies != NULL) {
        xhd_copies_add(ring->copies, ring->reducer->queue, to, from, common.bytes);
    } else {
        (from_peer && is_two_cpus(ring) ? xhd_reducer_take : xhd_reducer_copy)(
            ring->reducer, to, from, common.bytes, final);
    }
}

void xhd_ring_write_pieces(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    for (int step = 1; step < ring->node->group.size; step++) {
        const int owner = xhd_ring_peer(ring, step);
        const xhd_piece_t piece = xhd_ring_piece(ring, round, owner);

        xhd_ring_copy(ring, xhd_ring_place(ring, round, ring->node->group.rank, owner), piece.input,
                      piece.span, piece.span, false, false);
    }
}

void xhd_ring_read_results(const xhd_ring_t *ring, const xhd_ring_round_t *round)
{
    for (int step = 1; step < ring->node->group.size; step++) {
        const int owner = xhd_ring_peer(ring, step);
        const xhd_piece_t piece = xhd_ring_piece(ring, round, owner);

        xhd_ring_copy(ring, piece.output, xhd_ring_result(ring, round, owner), piece.span,
                      round->segment.wanted, round->final, true);
    }
}

/* ---- Rounds ---- */

/* Whether every other rank has taken `rounds` rounds through the phase. */
static bool peers_past(xhd_ring_t *ring, int phase, uint64_t rounds)
{
    const xhd_node_t *node = ring->node;
    uint64_t least = UINT64_MAX;

    if (ring->peers_past[phase] >= rounds) {
        return true;
    }
    for (int step = 1; step < node->group.size; step++) {
        const int peer = xhd_ring_peer(ring, step);
        const uint64_t theirs =
            atomic_load_explicit(&node->regions[peer].rounds[phase], memory_order_acquire);

        if (theirs < rounds) {
            node->sequence->awaited = node->group.ranks[peer] + 1;
            return false;
        }
        least = theirs < least ? theirs : least;
    }
    ring->peers_past[phase] = least;
    return true;
}

/* Peers may still be reading the queues of the previous call (pairs.h), which lie in the slots. */
static bool are_queues_empty(xhd_node_t *node)
{
    return node->call_after_queues != node->sequence->calls || xhd_node_have_all_posted(node);
}

/* Takes the segment's next round, if its slot is free. */
static bool admit(xhd_ring_t *ring)
{
    const uint64_t number = ring->begun[FIRST_PHASE];
    const uint64_t needed = number < XHD_RING_SLOTS ? 0 : number - XHD_RING_SLOTS + 1;

    if (ring->next.index == ring->next.count || ring->ended[LAST_PHASE] < needed ||
        !peers_past(ring, LAST_PHASE, needed) || !are_queues_empty(ring->node)) {
        return false;
    }
    ring->next.swapped =
        is_two_cpus(ring) && !ring->next.job->replies && number / XHD_RING_SLOTS % 2 == 1;
    ring->rounds[number % XHD_RING_SLOTS] = ring->next;
    ring->next.index++;
    return true;
}

static bool begin_phase(xhd_ring_t *ring, int phase)
{
    const uint64_t number = ring->begun[phase];
    xhd_ring_round_t *round = &ring->rounds[number % XHD_RING_SLOTS];

    if (phase == FIRST_PHASE ? !admit(ring) : number == ring->begun[phase - 1]) {
        return false;
    }
    if (round->job->phases[phase] != NULL) {
        if (phase != FIRST_PHASE &&
            !(xhd_node_have_all_posted(ring->node) && peers_past(ring, phase - 1, number + 1))) {
            return false;
        }
        round->job->phases[phase](ring, round);
        xhd_copies_launch(&ring->own_copies);
    }
    round->marks[phase] = xhd_mark(ring->reducer->queue);
    ring->begun[phase]++;
    return true;
}

static bool end_phase(xhd_ring_t *ring, int phase)
{
    const xhd_node_t *node = ring->node;
    const xhd_ring_round_t *round = &ring->rounds[ring->ended[phase] % XHD_RING_SLOTS];

    if (ring->ended[phase] == ring->begun[phase] ||
        (phase != FIRST_PHASE && ring->ended[phase] == ring->ended[phase - 1]) ||
        !xhd_reached(ring->reducer->queue, round->marks[phase])) {
        return false;
    }
    atomic_store_explicit(&node->regions[node->group.rank].rounds[phase], ++ring->ended[phase],
                          memory_order_release);
    if (phase == LAST_PHASE && round->index + 1 == round->count) {
        ++*round->finished;
    }
    return true;
}

void xhd_ring_begin(xhd_ring_t *ring, xhd_node_t *node, const xhd_reducer_t *reducer,
                    xhd_ring_shape_t shape)
{
    ring->node = node;
    ring->reducer = reducer;
    ring->slots = reducer->queue != NULL ? node->device_slots : node->host_slots;
    ring->shape = shape;
    ring->copies = shape.fuses_copies ? &ring->own_copies : NULL;
    ring->pushed = 0;
}

/* The most bytes that any rank writes for one other in the whole segment. */
static size_t longest_slice(const xhd_ring_t *ring, const xhd_ring_job_t *job,
                            const xhd_segment_t *segment)
{
    const xhd_ring_shape_t *shape = &ring->shape;

    if (job->unsliced) {
        return segment->parts.window.bytes;
    }
    if (segment->slice.bytes > 0) {
        return segment->slice.bytes;
    }
    return xhd_longest_cut(segment->parts.window.bytes, shape->grain,
                           xhd_divide_up(shape->lanes, ring->node->group.size), shape->lanes);
}

bool xhd_ring_push(xhd_ring_t *ring, const xhd_ring_job_t *job, const xhd_segment_t *segment,
                   bool final, size_t *finished)
{
    if (ring->next.index < ring->next.count) {
        return false;
    }
    const xhd_ring_shape_t *shape = &ring->shape;
    const size_t longest = longest_slice(ring, job, segment);
    const size_t room = shape->slot_bytes / (job->unsliced ? 1 : ring->node->group.size);
    const size_t piece_bytes =
        xhd_even_part(longest, shape->grain, xhd_min(room, shape->piece_limit));

    ring->next = (xhd_ring_round_t){.job = job,
                                    .segment = *segment,
                                    .finished = finished,
                                    .final = final,
                                    .piece_bytes = piece_bytes,
                                    .count = xhd_divide_up(longest, piece_bytes)};
    ring->pushed++;
    return true;
}

bool xhd_ring_advance(xhd_ring_t *ring)
{
    bool moved = false;

    for (int phase = 0; phase < XHD_RING_PHASES; phase++) {
        moved |= begin_phase(ring, phase);
        moved |= end_phase(ring, phase);
    }
    return moved;
}

bool xhd_ring_peers_are_done(xhd_ring_t *ring)
{
    return peers_past(ring, LAST_PHASE, ring->begun[FIRST_PHASE]);
}
