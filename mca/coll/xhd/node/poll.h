/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a group agrees to reduce on its GPUs. Members first offer their arenas, and then confirm that
 * they could map everyone else's. One no decides, so a member that says no need not wait.
 * direct.c may then ask two more questions. pair.c holds a poll of its own, of two questions.
 *
 * A ballot is overwritten only in a later call, which its owner reaches only after every member
 * has contributed to this one, and so has stopped counting.
 */
#ifndef XHD_NODE_POLL_H
#define XHD_NODE_POLL_H

#include "mca/coll/xhd/node/node.h"

typedef enum {
    XHD_UNDECIDED,
    XHD_YES,
    XHD_NO
} xhd_answer_t;

/* A poll opens with XHD_OFFER or XHD_INVITE, which every member answers once. */
void xhd_poll_say_yes(xhd_node_t *node, xhd_question_t question, const xhd_pledge_t *pledge);
void xhd_poll_say_no(xhd_node_t *node, xhd_question_t question, const xhd_reason_t *why_not);

xhd_answer_t xhd_poll_answer(xhd_node_t *node, xhd_question_t question, int member);

/* The group's answer. For XHD_NO it also gives a member that said so. */
xhd_answer_t xhd_poll_count(xhd_node_t *node, xhd_question_t question, int *objector);

static inline const xhd_ballot_t *xhd_poll_ballot(const xhd_node_t *node, xhd_question_t question,
                                                  int member)
{
    return &node->regions[member].ballots[question];
}

#endif
