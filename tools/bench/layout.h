/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What each collective takes from a rank and gives to it, in elements. Nothing here calls MPI.
 */
#ifndef BENCH_LAYOUT_H
#define BENCH_LAYOUT_H

#include <stddef.h>

#include "collective.h"
#include "pattern.h"

enum {
    ROOT = 0
};

typedef struct {
    size_t inputs;   /* that this rank contributes */
    bool in_place;   /* the input is in the receive buffer, */
    size_t input_at; /* from this element on */
    size_t room;     /* the elements of the receive buffer that the call may touch */
    int blocks;      /* of the result, which lie one after another */
    block_t block;   /* the first; each further one comes from the next rank */
} layout_t;

/* `count` is the size as the OSU benchmarks mean it: the whole vector of a reduction or broadcast,
 * and else the block that one rank sends to another. */
layout_t layout_of(collective_kind_t kind, int rank, int ranks, size_t count, bool in_place);

block_t layout_block(const layout_t *layout, int index);

static inline size_t layout_results(const layout_t *layout)
{
    return (size_t)layout->blocks * layout->block.length;
}

#endif
