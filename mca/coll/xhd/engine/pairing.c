/* SPDX-License-Identifier: BSD-3-Clause */
/* Which calls of two ranks go from buffer to buffer (node/pair.h) instead of through the ring. */
#include "mca/coll/xhd/engine/call.h"

/* In an allgather both ranks have work either way. The kernel's slower copy then pays only for
 * longer blocks, and only while they stay in the cache. */
#define ALLGATHER_FACTOR 16
#define LONGEST_ALLGATHER ((size_t)8 << 20)

/* By what both ranks share. */
static bool is_for_pair(const xhd_call_t *call)
{
    const xhd_team_t *team = call->team;
    const size_t bytes = call->arguments->bytes, least = team->settings->single_copy_size;

    if (team->size != 2 || call->path.node != XHD_BY_RING || call->worker.queue != NULL ||
        least == 0 || team->node.reach == XHD_REACH_REFUSED) {
        return false;
    }
    if (call->parts.root >= 0) {
        return bytes >= least;
    }
    return call->arguments->flow == XHD_FROM_OWNERS && bytes >= ALLGATHER_FACTOR * least &&
           bytes <= LONGEST_ALLGATHER;
}

static bool is_plain(const xhd_side_t *side)
{
    return side->span.bytes == 0 || xhd_view_is_dense_on(side->view, NULL);
}

static char *vector_start(const xhd_side_t *side)
{
    return xhd_displace(xhd_operand_start(side->operand), -(ptrdiff_t)side->span.offset);
}

bool xhd_pairing_propose(xhd_call_t *call)
{
    if (call->team->status != OMPI_SUCCESS || !is_for_pair(call)) {
        return true;
    }
    const xhd_buffers_t buffers = {.input = vector_start(&call->send),
                                   .output = vector_start(&call->receive),
                                   .bytes = call->arguments->bytes,
                                   .root = call->parts.root};
    /* A reduction in place could not start again after a failed copy. */
    const bool in_place = call->receive.span.bytes > 0 && buffers.input == buffers.output;

    if (!is_plain(&call->send) || !is_plain(&call->receive) ||
        (call->reducer.op != NULL && (in_place || call->reducer.host_kernel == NULL))) {
        xhd_pair_decline(&call->team->node);
        return true;
    }
    xhd_pair_begin(&call->pair, &call->team->node, &call->reducer, call->grain, buffers);
    call->state = XHD_AWAITING_PAIR;
    return false;
}

bool xhd_pairing_decide(xhd_call_t *call, bool *moved)
{
    if (call->team->status != OMPI_SUCCESS) {
        return xhd_pair_withdraw(&call->pair);
    }
    const size_t left = call->pair.left.bytes;
    const xhd_answer_t done = xhd_pair_advance(&call->pair);

    *moved = call->pair.left.bytes < left;
    if (done == XHD_YES) {
        call->path.node = XHD_AS_PAIR;
    }
    return done != XHD_UNDECIDED;
}
