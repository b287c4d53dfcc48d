/* SPDX-License-Identifier: BSD-3-Clause */
#include "floor.h"

#include <sched.h>
#include <string.h>

enum {
    SLOT_BYTES = 256 << 10,
    SHORT_BYTES = 256, /* below which a second handshake costs more than a second copy */
    LINE_FLOATS = 16,
    POLLS_BEFORE_YIELDING = 1 << 15,
};

struct floor_signals {
    counter_t done;                               /* with the other rank's buffers */
    alignas(LINE_PAIR_BYTES) atomic_long entered; /* shares its cache line with a short input */
    float slot[SLOT_BYTES / sizeof(float)];
};

static size_t whole_pages(size_t bytes)
{
    return (bytes + SHARED_ALIGNMENT - 1) / SHARED_ALIGNMENT * SHARED_ALIGNMENT;
}

static size_t input_bytes(const floor_side_t *side)
{
    return side->layout.in_place ? 0 : whole_pages(side->layout.inputs * sizeof(float));
}

static size_t result_bytes(const floor_side_t *side)
{
    return whole_pages(side->layout.room * sizeof(float) + GUARD_BYTES);
}

static size_t side_bytes(const floor_side_t *side)
{
    return input_bytes(side) + result_bytes(side) + whole_pages(sizeof *side->signals);
}

static floor_side_t side_of(const call_t *call, int rank)
{
    floor_side_t side = {layout_of(call->collective->kind, rank, 2, call->count, false),
                         .crossing = -1};
    for (int i = 0; i < side.layout.blocks; i++) {
        block_t block = layout_block(&side.layout, i);
        if (block.ranks > 1 || block.source != rank) {
            side.crossing = i;
        }
    }
    return side;
}

static void place(floor_side_t *side, char *memory)
{
    side->input = (float *)memory;
    side->result = (float *)(memory + input_bytes(side));
    side->signals = (struct floor_signals *)(memory + input_bytes(side) + result_bytes(side));
}

floor_t floor_create(call_t *call, const world_t *world)
{
    floor_t floor = {call, .own = side_of(call, call->rank),
                     .other = side_of(call, 1 - call->rank)};
    floor_side_t *first = call->rank == 0 ? &floor.own : &floor.other;
    floor_side_t *second = call->rank == 0 ? &floor.other : &floor.own;
    size_t bytes = side_bytes(first) + side_bytes(second);
    floor.segment = world_share(world, bytes);
    if (!floor.segment) {
        fail("--floor cannot share %zu bytes; lower --sizes, or raise kernel.shmmax", bytes);
    }
    place(first, floor.segment);
    place(second, (char *)floor.segment + side_bytes(first));
    buffer_free(&call->send);
    buffer_free(&call->receive);
    call->send = (buffer_t){MEMORY_HOST, floor.own.input, floor.own.input};
    call->receive = (buffer_t){MEMORY_HOST, floor.own.result, floor.own.result};
    return floor;
}

void floor_destroy(floor_t *floor)
{
    floor->call->send = floor->call->receive = (buffer_t){.kind = MEMORY_HOST};
    world_unshare(floor->segment);
}

bool floor_suits(const floor_t *floor, floor_way_t way)
{
    size_t bytes = floor->call->count * sizeof(float);
    return way == FLOOR_SLOT ? bytes <= SLOT_BYTES : bytes >= SHORT_BYTES;
}

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static void
add(float *sum, const float *left, const float *right, size_t count)
{
    typedef float vector_t __attribute__((vector_size(32), aligned(sizeof(float)), may_alias));
    const size_t width = sizeof(vector_t) / sizeof(float);
    size_t i = 0;
    for (; i + width <= count; i += width) {
        *(vector_t *)(sum + i) = *(const vector_t *)(left + i) + *(const vector_t *)(right + i);
    }
    for (; i < count; i++) {
        sum[i] = left[i] + right[i];
    }
}

static block_t crossing_block(const floor_side_t *side)
{
    return side->crossing < 0 ? (block_t){0} : layout_block(&side->layout, side->crossing);
}

/* Makes the elements from `begin` to `end` of the receiver's crossing block. `sent` is the other
 * rank's input for that block. */
static void cross(const floor_side_t *receiver, const float *sent, size_t begin, size_t end)
{
    block_t block = crossing_block(receiver);
    float *result = receiver->result + (size_t)receiver->crossing * block.length;
    if (block.ranks > 1) {
        add(result + begin, receiver->input + block.first + begin, sent + begin, end - begin);
    } else {
        memcpy(result + begin, sent + begin, (end - begin) * sizeof(float));
    }
}

static void copy_own_blocks(const floor_side_t *own)
{
    block_t block = own->layout.block;
    for (int i = 0; i < own->layout.blocks && !own->layout.in_place; i++) {
        if (i != own->crossing) {
            memcpy(own->result + (size_t)i * block.length, own->input + block.first,
                   block.length * sizeof(float));
        }
    }
}

static void publish(atomic_long *flag, long call)
{
    atomic_store_explicit(flag, call, memory_order_release);
}

static void await(atomic_long *flag, long call)
{
    for (long polls = 1; atomic_load_explicit(flag, memory_order_acquire) != call; polls++) {
        /* Unbound ranks may find themselves on one core. */
        if (polls % POLLS_BEFORE_YIELDING == 0) {
            sched_yield();
        }
    }
}

static void through_slots(const floor_t *floor)
{
    const floor_side_t *own = &floor->own, *other = &floor->other;
    block_t sent = crossing_block(other);
    bool barrier = floor->call->collective->kind == BARRIER;
    if (sent.length > 0 || barrier) {
        memcpy(own->signals->slot, own->input + sent.first, sent.length * sizeof(float));
        publish(&own->signals->entered, floor->calls);
    }
    copy_own_blocks(own);
    size_t length = crossing_block(own).length;
    if (length > 0 || barrier) {
        await(&other->signals->entered, floor->calls);
    }
    if (length > 0) {
        cross(own, other->signals->slot, 0, length);
    }
}

/* The elements of its crossing block that a receiver makes itself. */
static size_t pulled(const floor_t *floor, size_t length)
{
    size_t half = length / 2 / LINE_FLOATS * LINE_FLOATS;
    return floor->way == FLOOR_PULL ? length : floor->way == FLOOR_PUSH ? 0 : half;
}

static void directly(const floor_t *floor)
{
    const floor_side_t *own = &floor->own, *other = &floor->other;
    block_t in = crossing_block(own), out = crossing_block(other);
    size_t pull_end = pulled(floor, in.length), push_begin = pulled(floor, out.length);
    publish(&own->signals->entered, floor->calls);
    if (pull_end > 0 || push_begin < out.length) {
        await(&other->signals->entered, floor->calls);
        if (pull_end > 0) {
            cross(own, other->input + in.first, 0, pull_end);
        }
        if (push_begin < out.length) {
            cross(other, own->input + out.first, push_begin, out.length);
        }
        publish(&own->signals->done.value, floor->calls);
    }
    copy_own_blocks(own);
    if (push_begin > 0 || pull_end < in.length) {
        await(&other->signals->done.value, floor->calls);
    }
}

void floor_run(floor_t *floor)
{
    floor->calls++;
    if (floor->way == FLOOR_SLOT) {
        through_slots(floor);
    } else {
        directly(floor);
    }
}
