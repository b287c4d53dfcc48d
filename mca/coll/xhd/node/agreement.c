/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/agreement.h"

_Static_assert(XHD_HAS_FINISHED < XHD_VOTES && sizeof(xhd_reason_t) <= XHD_VOTE_BYTES,
               "room for every vote");

void xhd_vote_no(const xhd_node_t *node, xhd_question_t question, const xhd_reason_t *why_not)
{
    *(xhd_reason_t *)xhd_vote_details(node, question, node->group.rank) = *why_not;
    xhd_vote(node, question, false);
}

xhd_answer_t xhd_vote_of(const xhd_node_t *node, xhd_question_t question, int rank)
{
    const uint64_t vote =
        atomic_load_explicit(&node->regions[rank].votes[question].vote, memory_order_acquire);

    if (vote / 2 < node->sequence->calls) {
        node->sequence->awaited = node->group.ranks[rank] + 1;
        return XHD_UNDECIDED;
    }
    return vote == 2 * node->sequence->calls + 1 ? XHD_YES : XHD_NO;
}

xhd_answer_t xhd_count_votes(const xhd_node_t *node, xhd_question_t question, int *objector)
{
    xhd_answer_t answer = XHD_YES;

    /* A rank that has heard a no may never vote, so none is waited for before all are asked. */
    for (int rank = 0; rank < node->group.size && answer != XHD_NO; rank++) {
        const xhd_answer_t vote = xhd_vote_of(node, question, rank);

        answer = vote != XHD_YES ? vote : answer;
        *objector = rank;
    }
    return answer;
}
