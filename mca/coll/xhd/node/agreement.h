/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a group agrees within a call, through shared memory: each rank votes on a numbered question.
 * One no decides, so a rank that says no need not wait.
 *
 * A vote is overwritten only in a later call. A rank can get there while others still count only if
 * someone has said no and the vector is short or goes by pairs, so a later vote counts as a no.
 */
#ifndef XHD_NODE_AGREEMENT_H
#define XHD_NODE_AGREEMENT_H

#include "mca/coll/xhd/node/node.h"

typedef enum {
    XHD_HAS_ARENA, /* a call on GPUs asks these in turn */
    XHD_HAS_MAPPED,
    XHD_LENDS_BUFFERS, /* `direct` asks these; pairs.h uses the details of the first */
    XHD_HAS_FINISHED
} xhd_question_t;

typedef enum {
    XHD_UNDECIDED,
    XHD_YES,
    XHD_NO
} xhd_answer_t;

/* A vote's details: what the question needs with a yes, and an xhd_reason_t with a no. The owner
 * writes them before it votes. Others may read them once all have said yes, or if the vector goes
 * through the ring. */
static inline void *xhd_vote_details(const xhd_node_t *node, xhd_question_t question, int rank)
{
    return node->regions[rank].votes[question].details;
}

static inline void xhd_vote(const xhd_node_t *node, xhd_question_t question, bool yes)
{
    atomic_store_explicit(&node->regions[node->group.rank].votes[question].vote,
                          2 * node->sequence->calls + yes, memory_order_release);
}

void xhd_vote_no(const xhd_node_t *node, xhd_question_t question, const xhd_reason_t *why_not);

xhd_answer_t xhd_vote_of(const xhd_node_t *node, xhd_question_t question, int rank);

/* The group's answer. For XHD_NO it also gives a rank that said so. */
xhd_answer_t xhd_count_votes(const xhd_node_t *node, xhd_question_t question, int *objector);

#endif
