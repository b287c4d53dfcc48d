/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/ring.h"

#include "mca/coll/xhd/schedule/placement.h"

/* The part of the segment that `owner` reduces in this round. */
static xhd_span_t piece_of(const xhd_ring_t *ring, const xhd_round_t *round, int owner)
{
    const int members = ring->node->group.size, lanes = ring->shape.lanes;
    const xhd_span_t slice = xhd_span_cut((xhd_span_t){0, round->bytes}, ring->shape.grain,
                                          xhd_first_lane(owner, members, lanes),
                                          xhd_first_lane(owner + 1, members, lanes), lanes);

    return xhd_span_part(slice, round->piece_bytes, round->index);
}

/* Where `holder`'s slot has room for `owner`'s piece. */
static char *place(const xhd_ring_t *ring, const xhd_round_t *round, int holder, int owner)
{
    return ring->slots[holder] + (round - ring->rounds) * ring->shape.slot_bytes +
           owner * round->piece_bytes;
}

/* Where `owner` leaves its finished piece. Between two CPUs it replaces the contribution that it
 * was made from, so that the same cache lines go there and back. */
static char *result_place(const xhd_ring_t *ring, const xhd_round_t *round, int owner)
{
    const bool bounces = ring->node->group.size == 2 && ring->worker->queue == NULL &&
                         round->job == XHD_RING_ALLREDUCE;

    return place(ring, round, bounces ? 1 - owner : owner, owner);
}

/* The other members, from this one on, so that they are not all visited by everyone at once. */
static int other_member(const xhd_ring_t *ring, int step)
{
    const xhd_party_t group = ring->node->group;

    return group.rank + step - (group.rank + step < group.size ? 0 : group.size);
}

static void contribute(const xhd_ring_t *ring, const xhd_round_t *round)
{
    for (int step = 1; step < ring->node->group.size; step++) {
        const int owner = other_member(ring, step);
        const xhd_span_t piece = piece_of(ring, round, owner);

        xhd_worker_copy(ring->worker, place(ring, round, ring->node->group.rank, owner),
                        round->input + piece.offset, piece.bytes, false);
    }
}

static void reduce(const xhd_ring_t *ring, const xhd_round_t *round)
{
    const xhd_node_t *node = ring->node;
    const int me = node->group.rank;
    const bool final = round->job == XHD_RING_ALLREDUCE;
    const xhd_span_t piece = piece_of(ring, round, me);

    for (int member = 0; member < node->group.size; member++) {
        node->sources[member] =
            member == me ? round->input + piece.offset : place(ring, round, member, me);
    }
    xhd_worker_reduce(ring->worker,
                      &(xhd_reduction_t){.sources = node->sources,
                                         .count = node->group.size,
                                         .precious = me,
                                         .target = round->output + piece.offset,
                                         .echo = final ? result_place(ring, round, me) : NULL,
                                         .bytes = piece.bytes},
                      final);
}

static void publish(const xhd_ring_t *ring, const xhd_round_t *round)
{
    const int me = ring->node->group.rank;
    const xhd_span_t piece = piece_of(ring, round, me);

    xhd_worker_copy(ring->worker, result_place(ring, round, me), round->output + piece.offset,
                    piece.bytes, false);
}

static void collect(const xhd_ring_t *ring, const xhd_round_t *round)
{
    for (int step = 1; step < ring->node->group.size; step++) {
        const int owner = other_member(ring, step);
        const xhd_span_t piece = piece_of(ring, round, owner);

        xhd_worker_copy(ring->worker, round->output + piece.offset,
                        result_place(ring, round, owner), piece.bytes, true);
    }
}

static void (*const work[XHD_RING_JOB_COUNT][XHD_PHASE_COUNT])(const xhd_ring_t *,
                                                               const xhd_round_t *) = {
    [XHD_RING_ALLREDUCE] = {contribute, reduce, collect},
    [XHD_RING_SCATTER] = {contribute, reduce, NULL},
    [XHD_RING_GATHER] = {publish, collect, NULL},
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

bool xhd_ring_push(xhd_ring_t *ring, xhd_ring_job_t job, char *input, char *output, size_t bytes)
{
    if (ring->next.index < ring->next.count) {
        return false;
    }
    const xhd_ring_shape_t *shape = &ring->shape;
    const size_t longest = xhd_longest_cut(
        bytes, shape->grain, xhd_divide_up(shape->lanes, ring->node->group.size), shape->lanes);
    const size_t piece_bytes = xhd_even_part(longest, shape->grain, shape->piece_limit);

    ring->next = (xhd_round_t){.job = job,
                               .input = input,
                               .output = output,
                               .bytes = bytes,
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
