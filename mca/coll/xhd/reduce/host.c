/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tree over several vectors on the host. It runs one small block at a time, so that partial
 * results stay in the first level of cache and each source is read from memory once.
 */
#include "mca/coll/xhd/algorithm/placement.h"
#include "mca/coll/xhd/algorithm/span.h"
#include "mca/coll/xhd/algorithm/tree.h"
#include "mca/coll/xhd/reduce/isa.h"
#include "mca/coll/xhd/reduce/reducer.h"
#include "mca/coll/xhd/reduce/user_op.h"

#define BLOCK_BYTES 2048
#define MAX_DEPTH 11

_Static_assert(XHD_MAX_GROUP <= 1 << (MAX_DEPTH - 1), "a block for each level of the tree");

typedef struct {
    const xhd_reducer_t *reducer;
    xhd_span_t span;
    size_t block; /* the distance between partial results */
} pass_t;

/* Reduces `count` > 1 sources into target and echo, with the blocks from `partials` on as room. */
static void reduce_block(const pass_t *pass, char *const *sources, int count, char *partials,
                         char *target, char *echo, bool streaming)
{
    const int left_count = xhd_tree_left(count), right_count = count - left_count;
    char *left = sources[0] + pass->span.offset, *right = sources[left_count] + pass->span.offset;

    if (left_count > 1) {
        left = partials;
        reduce_block(pass, sources, left_count, left, left, NULL, false);
    }
    if (right_count > 1) {
        right = partials + pass->block;
        reduce_block(pass, sources + left_count, right_count, right, right, NULL, false);
    }
    if (pass->reducer->host_kernel != NULL) {
        pass->reducer->host_kernel(left, right, target, echo, pass->span.bytes, streaming);
    } else {
        xhd_user_op_apply(pass->reducer, left, right, target, echo, pass->span.bytes);
    }
}

static void reduce_blocks(const xhd_reducer_t *reducer, const xhd_reduction_t *job, size_t block,
                          char *partials, bool streaming)
{
    for (size_t offset = 0; offset < job->bytes; offset += block) {
        const pass_t pass = {reducer, {offset, xhd_min(block, job->bytes - offset)}, block};

        reduce_block(&pass, job->sources, job->count, partials, job->target + offset,
                     job->echo != NULL ? job->echo + offset : NULL, streaming);
    }
}

/* The blocks are too long for the stack of a user-level thread, which cannot yield in a kernel. */
static __attribute__((noinline)) void reduce_many(const xhd_reducer_t *reducer,
                                                  const xhd_reduction_t *job, bool streaming)
{
    static _Thread_local _Alignas(XHD_CUT_ALIGNMENT) char partials[MAX_DEPTH * BLOCK_BYTES];

    reduce_blocks(reducer, job, BLOCK_BYTES - BLOCK_BYTES % reducer->type->super.size, partials,
                  streaming);
}

void xhd_reduce_on_host(const xhd_reducer_t *reducer, const xhd_reduction_t *job, bool streaming)
{
    if (reducer->host_kernel == NULL) {
        reduce_blocks(reducer, job, reducer->block, reducer->partials, false);
        return;
    }
    const unsigned long modes = xhd_float_modes();

    if (modes & XHD_ODD_FLOAT_MODES) {
        xhd_set_float_modes(modes & ~XHD_ODD_FLOAT_MODES);
    }
    if (job->count == 2) {
        reducer->host_kernel(job->sources[0], job->sources[1], job->target, job->echo, job->bytes,
                             streaming);
    } else {
        reduce_many(reducer, job, streaming);
    }
    if (streaming) {
        xhd_end_streaming();
    }
    if (modes & XHD_ODD_FLOAT_MODES) {
        xhd_set_float_modes(modes);
    }
}
