/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/poll.h"

static xhd_ballot_t *own_ballot(const xhd_node_t *node, xhd_question_t question)
{
    return &node->regions[node->group.rank].ballots[question];
}

static void vote(xhd_node_t *node, xhd_question_t question, bool yes)
{
    node->polls += question == XHD_OFFER || question == XHD_INVITE;
    atomic_store_explicit(&own_ballot(node, question)->vote, 2 * node->polls + yes,
                          memory_order_release);
}

void xhd_poll_say_yes(xhd_node_t *node, xhd_question_t question, const xhd_pledge_t *pledge)
{
    if (pledge != NULL) {
        own_ballot(node, question)->pledge = *pledge;
    }
    vote(node, question, true);
}

void xhd_poll_say_no(xhd_node_t *node, xhd_question_t question, const xhd_reason_t *why_not)
{
    own_ballot(node, question)->why_not = *why_not;
    vote(node, question, false);
}

xhd_answer_t xhd_poll_answer(xhd_node_t *node, xhd_question_t question, int member)
{
    const uint64_t theirs =
        atomic_load_explicit(&xhd_poll_ballot(node, question, member)->vote, memory_order_acquire);

    if (theirs / 2 != node->polls) {
        node->awaited = member + 1;
        return XHD_UNDECIDED;
    }
    return theirs % 2 == 1 ? XHD_YES : XHD_NO;
}

xhd_answer_t xhd_poll_count(xhd_node_t *node, xhd_question_t question, int *objector)
{
    for (int member = 0; member < node->group.size; member++) {
        const xhd_answer_t answer = xhd_poll_answer(node, question, member);

        if (answer != XHD_YES) {
            *objector = member;
            return answer;
        }
    }
    return XHD_YES;
}
