/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/ring.h"

#include "mca/coll/xhd/schedule/placement.h"
#include "mca/coll/xhd/view/layout.h"

/* What one member reduces or publishes in one round. */
typedef struct {
    char *input, *output;
    xhd_span_t span; /* within the window */
} piece_t;

static piece_t piece_of_block(const xhd_round_t *round, int owner)
{
    const xhd_segment_t *segment = &round->segment;
    const xhd_span_t block = xhd_part(&segment->parts, owner, owner + 1), slice = segment->slice;
    const xhd_span_t span =
        xhd_span_part(xhd_span_clip((xhd_span_t){block.offset + slice.offset, slice.bytes}, block),
                      round->piece_bytes, round->index);
    const size_t packed = owner * slice.bytes + round->index * round->piece_bytes;

    return (piece_t){
        xhd_displace(segment->input, (ptrdiff_t)(segment->packed_input ? packed : span.offset)),
        xhd_displace(segment->output, (ptrdiff_t)(segment->packed_output ? packed : span.offset)),
        span};
}

static piece_t piece_of(const xhd_ring_t *ring, const xhd_round_t *round, int owner)
{
    const xhd_segment_t *segment = &round->segment;
    const int members = ring->node->group.size, lanes = ring->shape.lanes;

    if (segment->slice.bytes > 0) {
        return piece_of_block(round, owner);
    }
    const xhd_span_t slice = xhd_span_cut((xhd_span_t){0, segment->parts.window.bytes},
                                          ring->shape.grain, xhd_first_lane(owner, members, lanes),
                                          xhd_first_lane(owner + 1, members, lanes), lanes);
    const xhd_span_t span = xhd_span_part(slice, round->piece_bytes, round->index);

    return (piece_t){xhd_displace(segment->input, (ptrdiff_t)span.offset),
                     xhd_displace(segment->output, (ptrdiff_t)span.offset), span};
}

static char *slot(const xhd_ring_t *ring, const xhd_round_t *round, int holder)
{
    return ring->slots[holder] + (round - ring->rounds) * ring->shape.slot_bytes;
}

/* Where `holder`'s slot has room for `owner`'s piece. */
static char *place(const xhd_ring_t *ring, const xhd_round_t *round, int holder, int owner)
{
    return slot(ring, round, holder ^ round->swapped) +
           (owner ^ round->swapped) * round->piece_bytes;
}

/* Between two CPUs it is fastest if each writes the cache lines that it has read last. */
static bool is_pair(const xhd_ring_t *ring)
{
    return ring->node->group.size == 2 && ring->worker->queue == NULL;
}

/* Where `owner` leaves its finished piece: in a pair, over the contribution that it was made from.
 */
static char *result_place(const xhd_ring_t *ring, const xhd_round_t *round, int owner)
{
    return place(ring, round, is_pair(ring) && round->job == XHD_RING_ALLREDUCE ? 1 - owner : owner,
                 owner);
}

/* The other members, from this one on, so that they are not all visited by everyone at once. */
static int other_member(const xhd_ring_t *ring, int step)
{
    const xhd_party_t group = ring->node->group;

    return group.rank + step - (group.rank + step < group.size ? 0 : group.size);
}

/* Copies what `span` has in common with `wanted`, between two places that hold all of `span`. */
static void copy_some(const xhd_ring_t *ring, char *to, const char *from, xhd_span_t span,
                      xhd_span_t wanted, bool final, bool from_peer)
{
    const xhd_span_t common = xhd_span_clip(span, wanted);
    const ptrdiff_t skipped = (ptrdiff_t)(common.offset - span.offset);

    if (common.bytes > 0 && to != from) {
        (from_peer && is_pair(ring) ? xhd_worker_take : xhd_worker_copy)(
            ring->worker, xhd_displace(to, skipped), xhd_displace(from, skipped), common.bytes,
            final);
    }
}

static void contribute(const xhd_ring_t *ring, const xhd_round_t *round)
{
    for (int step = 1; step < ring->node->group.size; step++) {
        const int owner = other_member(ring, step);
        const piece_t piece = piece_of(ring, round, owner);

        xhd_worker_copy(ring->worker, place(ring, round, ring->node->group.rank, owner),
                        piece.input, piece.span.bytes, false);
    }
}

static void reduce(const xhd_ring_t *ring, const xhd_round_t *round)
{
    const xhd_node_t *node = ring->node;
    const int me = node->group.rank;
    const piece_t piece = piece_of(ring, round, me);
    const bool keeps = round->job != XHD_RING_ALLREDUCE || round->segment.wanted.bytes > 0;
    const bool shares = round->job == XHD_RING_ALLREDUCE && round->segment.shared.bytes > 0;
    const size_t lead = (uintptr_t)piece.input - (uintptr_t)piece.output;

    for (int member = 0; member < node->group.size; member++) {
        node->sources[member] = place(ring, round, member, me);
    }
    /* In place, a block's result goes to the start of the input, and may overlap the block. */
    if (keeps && lead > 0 && lead < piece.span.bytes) {
        xhd_worker_copy(ring->worker, node->sources[me], piece.input, piece.span.bytes, false);
    } else {
        node->sources[me] = piece.input;
    }
    xhd_worker_reduce(
        ring->worker,
        &(xhd_reduction_t){.sources = node->sources,
                           .count = node->group.size,
                           .precious = me,
                           .target = keeps ? piece.output : result_place(ring, round, me),
                           .echo = keeps && shares ? result_place(ring, round, me) : NULL,
                           .bytes = piece.span.bytes},
        keeps && round->final);
}

static void collect(const xhd_ring_t *ring, const xhd_round_t *round)
{
    for (int step = 1; step < ring->node->group.size; step++) {
        const int owner = other_member(ring, step);
        const piece_t piece = piece_of(ring, round, owner);

        copy_some(ring, piece.output, result_place(ring, round, owner), piece.span,
                  round->segment.wanted, round->final, true);
    }
}

static void publish(const xhd_ring_t *ring, const xhd_round_t *round)
{
    const int me = ring->node->group.rank;
    const piece_t piece = piece_of(ring, round, me);

    copy_some(ring, result_place(ring, round, me), piece.input, piece.span, round->segment.shared,
              false, false);
}

static void gather(const xhd_ring_t *ring, const xhd_round_t *round)
{
    const piece_t piece = piece_of(ring, round, ring->node->group.rank);

    copy_some(ring, piece.output, piece.input, piece.span, round->segment.wanted, round->final,
              false);
    collect(ring, round);
}

static xhd_span_t stretch_of(const xhd_round_t *round)
{
    return xhd_span_part((xhd_span_t){0, round->segment.parts.window.bytes}, round->piece_bytes,
                         round->index);
}

static xhd_span_t part_of(const xhd_ring_t *ring, const xhd_round_t *round, int member)
{
    const int rank = ring->node->group.names[member];

    return xhd_part(&round->segment.parts, rank, rank + 1);
}

static void offer(const xhd_ring_t *ring, const xhd_round_t *round)
{
    const int me = ring->node->group.rank;
    const xhd_span_t stretch = stretch_of(round);

    copy_some(ring, slot(ring, round, me),
              xhd_displace(round->segment.input, (ptrdiff_t)stretch.offset), stretch,
              part_of(ring, round, me), false, false);
}

static void take(const xhd_ring_t *ring, const xhd_round_t *round)
{
    const xhd_span_t stretch = stretch_of(round);
    const char *input = xhd_displace(round->segment.input, (ptrdiff_t)stretch.offset);

    for (int step = 0; step < ring->node->group.size; step++) {
        const int member = other_member(ring, step);

        copy_some(ring, round->segment.output + stretch.offset,
                  step == 0 ? input : slot(ring, round, member), stretch,
                  part_of(ring, round, member), round->final, step > 0);
    }
}

static void (*const work[XHD_RING_JOB_COUNT][XHD_PHASE_COUNT])(const xhd_ring_t *,
                                                               const xhd_round_t *) = {
    [XHD_RING_ALLREDUCE] = {contribute, reduce, collect},
    [XHD_RING_SCATTER] = {contribute, reduce, NULL},
    [XHD_RING_GATHER] = {publish, gather, NULL},
    [XHD_RING_SPREAD] = {offer, take, NULL},
};

/* Whether every other member has taken `rounds` rounds through the phase. */
static bool peers_past(const xhd_ring_t *ring, xhd_phase_t phase, uint64_t rounds)
{
    xhd_node_t *node = ring->node;
    uint64_t least = UINT64_MAX;

    if (node->peers_past[phase] >= rounds) {
        return true;
    }
    for (int step = 1; step < node->group.size; step++) {
        const uint64_t theirs = atomic_load_explicit(
            &node->regions[other_member(ring, step)].rounds[phase], memory_order_acquire);

        if (theirs < rounds) {
            node->awaited = other_member(ring, step) + 1;
            return false;
        }
        least = theirs < least ? theirs : least;
    }
    node->peers_past[phase] = least;
    return true;
}

/* Takes the job's next round, if its slot is free. */
static bool admit(xhd_ring_t *ring)
{
    const uint64_t number = ring->begun[XHD_STAGE];
    const uint64_t needed = number < XHD_RING_SLOTS ? 0 : number - XHD_RING_SLOTS + 1;

    if (ring->next.index == ring->next.count || ring->ended[XHD_COLLECT] < needed ||
        !peers_past(ring, XHD_COLLECT, needed)) {
        return false;
    }
    ring->next.swapped =
        is_pair(ring) && ring->next.job != XHD_RING_ALLREDUCE && number / XHD_RING_SLOTS % 2 == 1;
    ring->rounds[number % XHD_RING_SLOTS] = ring->next;
    ring->next.index++;
    ring->node->rounds++;
    return true;
}

static bool begin_phase(xhd_ring_t *ring, xhd_phase_t phase)
{
    const uint64_t number = ring->begun[phase];
    xhd_round_t *round = &ring->rounds[number % XHD_RING_SLOTS];

    if (phase == XHD_STAGE ? !admit(ring) : number == ring->begun[phase - 1]) {
        return false;
    }
    if (work[round->job][phase] != NULL) {
        if (phase != XHD_STAGE && !peers_past(ring, phase - 1, number + 1)) {
            return false;
        }
        work[round->job][phase](ring, round);
    }
    round->mark[phase] = xhd_mark(ring->worker->queue);
    ring->begun[phase]++;
    return true;
}

static bool end_phase(xhd_ring_t *ring, xhd_phase_t phase)
{
    const xhd_node_t *node = ring->node;
    const xhd_round_t *round = &ring->rounds[ring->ended[phase] % XHD_RING_SLOTS];

    if (ring->ended[phase] == ring->begun[phase] ||
        (phase != XHD_STAGE && ring->ended[phase] == ring->ended[phase - 1]) ||
        !xhd_reached(ring->worker->queue, round->mark[phase])) {
        return false;
    }
    atomic_store_explicit(&node->regions[node->group.rank].rounds[phase], ++ring->ended[phase],
                          memory_order_release);
    if (phase == XHD_COLLECT && round->index + 1 == round->count) {
        ring->finished[round->job]++;
    }
    return true;
}

void xhd_ring_begin(xhd_ring_t *ring, xhd_node_t *node, const xhd_worker_t *worker,
                    xhd_ring_shape_t shape)
{
    ring->node = node;
    ring->worker = worker;
    ring->slots = worker->queue != NULL ? node->device_slots : node->host_slots;
    ring->shape = shape;
    ring->next.index = ring->next.count = 0;
    for (int phase = 0; phase < XHD_PHASE_COUNT; phase++) {
        ring->begun[phase] = ring->ended[phase] = node->rounds;
    }
    memset(ring->finished, 0, sizeof ring->finished);
}

/* The most bytes that any member stages for one other in the whole job. */
static size_t longest_slice(const xhd_ring_t *ring, xhd_ring_job_t job,
                            const xhd_segment_t *segment)
{
    const xhd_ring_shape_t *shape = &ring->shape;

    if (job == XHD_RING_SPREAD) {
        return segment->parts.window.bytes;
    }
    if (segment->slice.bytes > 0) {
        return segment->slice.bytes;
    }
    return xhd_longest_cut(segment->parts.window.bytes, shape->grain,
                           xhd_divide_up(shape->lanes, ring->node->group.size), shape->lanes);
}

bool xhd_ring_push(xhd_ring_t *ring, xhd_ring_job_t job, const xhd_segment_t *segment, bool final)
{
    if (ring->next.index < ring->next.count) {
        return false;
    }
    const xhd_ring_shape_t *shape = &ring->shape;
    const size_t longest = longest_slice(ring, job, segment);
    const size_t room = shape->slot_bytes / (job == XHD_RING_SPREAD ? 1 : ring->node->group.size);
    const size_t piece_bytes =
        xhd_even_part(longest, shape->grain, xhd_min(room, shape->piece_limit));

    ring->next = (xhd_round_t){.job = job,
                               .segment = *segment,
                               .final = final,
                               .piece_bytes = piece_bytes,
                               .count = xhd_divide_up(longest, piece_bytes)};
    return true;
}

bool xhd_ring_advance(xhd_ring_t *ring)
{
    bool moved = false;

    for (xhd_phase_t phase = 0; phase < XHD_PHASE_COUNT; phase++) {
        moved |= begin_phase(ring, phase);
        moved |= end_phase(ring, phase);
    }
    return moved;
}

bool xhd_ring_deserted(xhd_ring_t *ring)
{
    return peers_past(ring, XHD_COLLECT, ring->node->rounds);
}
