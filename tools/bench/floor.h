/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The hardware's floor under a collective of two ranks: the same result without MPI. Both ranks'
 * buffers are in memory that both have mapped, as if they were threads, so a short call is one
 * cache line's passage and a long one is one copy. It takes float sums in host memory, not in
 * place.
 */
#ifndef BENCH_FLOOR_H
#define BENCH_FLOOR_H

#include "call.h"
#include "world.h"

/* Who moves a block that needs the other rank's input. The fastest way depends on the size and on
 * the distance of the cores, so each is timed. */
typedef enum {
    FLOOR_SLOT,   /* the sender copies its input next to its flag, and waits for no one */
    FLOOR_PULL,   /* the receiver reads the sender's input */
    FLOOR_PUSH,   /* the sender writes the receiver's result */
    FLOOR_HALVES, /* each does one half */
    FLOOR_WAYS
} floor_way_t;

typedef struct {
    layout_t layout;
    int crossing; /* the index of the block that needs the other rank's input, or -1 */
    struct floor_signals *signals;
    float *input, *result;
} floor_side_t;

typedef struct {
    call_t *call;
    void *segment;
    floor_side_t own, other;
    floor_way_t way;
    long calls;
} floor_t;

/* Collective. Moves the call's buffers into shared memory, from which floor_destroy takes them. */
floor_t floor_create(call_t *call, const world_t *world);
void floor_destroy(floor_t *floor);

/* Whether that way can be the fastest at this size. Some way always can. */
bool floor_suits(const floor_t *floor, floor_way_t way);

/* Both ranks must have the same way, and must meet at a barrier between calls. */
void floor_run(floor_t *floor);

#endif
