/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The parts of the short path (short_path.h), and the blocking call through the mailboxes that they
 * make up. All are inline, so that each entry function gets a straight line of code for its own
 * collective, with the arguments in registers.
 */
#ifndef XHD_EXECUTOR_SHORT_STEPS_H
#define XHD_EXECUTOR_SHORT_STEPS_H

#include "mca/coll/xhd/node/agreement.h"
#include "mca/coll/xhd/node/pair_posts.h"
#include "mca/coll/xhd/request/blocks.h"
#include "mca/coll/xhd/request/mailbox_step.h"

XHD_INLINE bool xhd_are_plain(const xhd_view_t *blocks, int count)
{
    for (int i = 0; blocks != NULL && i < count; i++) {
        if (!xhd_operand_is_plain(&blocks[i].operand)) {
            return false;
        }
    }
    return true;
}

/* Whether the arguments are sound and all buffers are dense and in host memory. */
XHD_INLINE bool xhd_is_plain(const xhd_arguments_t *arguments)
{
    if (arguments->error != MPI_SUCCESS || xhd_is_empty(arguments) || arguments->buffers_overlap) {
        return false;
    }
    return arguments->row == XHD_ROW_BARRIER ||
           ((arguments->row == XHD_ROW_BCAST || xhd_operand_is_plain(&arguments->send)) &&
            xhd_operand_is_plain(&arguments->receive) &&
            xhd_are_plain(arguments->send_blocks, arguments->block_count) &&
            xhd_are_plain(arguments->receive_blocks, arguments->block_count));
}

/* A user's op may have been freed since, and its address used again. Predefined ops take only
 * predefined types. */
XHD_INLINE void xhd_find_reducer(xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    xhd_reducer_t *reducer = &comm->last_reducer;
    ompi_op_t *op = arguments->op;

    if (op != reducer->op ||
        (op != NULL && (arguments->send.type != reducer->type || !ompi_op_is_intrinsic(op)))) {
        xhd_reducer_for(reducer, comm->settings->kernels, arguments);
    }
}

XHD_INLINE bool xhd_has_user_op(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    return arguments->op != NULL && comm->last_reducer.host_kernel == NULL;
}

/* Gives the call its stamp. */
XHD_INLINE void xhd_begin_short_call(xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    comm->sequence.name = arguments->name;
    xhd_sequence_begin_call(&comm->sequence,
                            xhd_digest_of(arguments, &comm->last_reducer, comm->size));
    xhd_node_check_failure(&comm->node);

    /* Ranks that have device buffers are asking whether all can reduce on their GPUs. */
    if (arguments->flow != XHD_BY_PAIRS && comm->placement.groups == 1 &&
        arguments->bytes >= xhd_device_threshold(comm->settings, 1, false)) {
        xhd_vote(&comm->node, XHD_HAS_ARENA, false);
    }
}

XHD_INLINE xhd_segment_t xhd_whole_segment(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                                           char *barrier_byte)
{
    const xhd_span_t whole = {0, arguments->bytes};
    xhd_segment_t segment = {.input = xhd_operand_start(&arguments->send),
                             .output = xhd_operand_start(&arguments->receive),
                             .parts = xhd_parts_of(arguments, comm->size),
                             .wanted = whole,
                             .shared = whole};

    if (arguments->row == XHD_ROW_BARRIER) {
        *barrier_byte = 0;
        segment.input = segment.output = barrier_byte;
    }
    if (arguments->flow == XHD_TO_OWNERS || arguments->flow == XHD_FROM_OWNERS) {
        segment.wanted = xhd_part(&segment.parts, comm->rank, comm->rank + 1);
        segment.shared.bytes = arguments->root == comm->rank ? 0 : whole.bytes;
    }
    if (arguments->flow == XHD_TO_OWNERS) {
        segment.output = xhd_displace(segment.output, -(ptrdiff_t)segment.wanted.offset);
    } else if (arguments->flow == XHD_FROM_OWNERS) {
        segment.input = xhd_displace(segment.input, -(ptrdiff_t)segment.wanted.offset);
    }
    return segment;
}

/* A mailbox step for a call whose blocks are all short. */
XHD_INLINE bool xhd_step_short_blocks(xhd_mailbox_t *mailbox, const xhd_comm_t *comm,
                                      const xhd_arguments_t *arguments)
{
    const xhd_pairs_t pairs = {.node = mailbox->node,
                               .host = comm->settings->kernels,
                               .gatherer = arguments->row == XHD_ROW_GATHER ? arguments->root : -1,
                               .swaps = comm->size == 2 && arguments->root == XHD_BLOCKS};
    xhd_view_t send = {.operand = arguments->send}, receive = {.operand = arguments->receive};
    const xhd_traffic_t traffic = xhd_traffic_of(comm, arguments, &send, &receive);
    xhd_block_t from, to;

    if (!mailbox->posted) {
        if (!xhd_pairs_post_short(mailbox, &pairs, &traffic.sent, arguments->block)) {
            return false;
        }
        xhd_own_block(comm, arguments, &traffic, &from, &to);
        if (to.span.bytes > 0) {
            memmove(xhd_block_start(&to), xhd_block_start(&from), to.span.bytes);
        }
    }
    return xhd_pairs_read_short(mailbox, &pairs, &traffic.received);
}

/* ---- A blocking call ---- */

XHD_INLINE bool xhd_fits_mailboxes(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    const bool by_pairs = arguments->flow == XHD_BY_PAIRS;

    return (by_pairs ? arguments->block : arguments->bytes) < comm->short_limits[arguments->row] &&
           comm->placement.groups == 1 && xhd_comm_failure(comm) == MPI_SUCCESS &&
           (!by_pairs || (xhd_has_pairs(comm) && !xhd_comm_lacks_rings(comm, arguments))) &&
           xhd_is_plain(arguments);
}

/* Returns false, having begun nothing, unless the call fits the mailboxes of one node and has no
 * user op. Errors go to the sequence. */
XHD_INLINE bool xhd_run_in_mailboxes(xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    xhd_mailbox_t mailbox = {.node = &comm->node, .reducer = &comm->last_reducer};
    xhd_stall_t stall = {0};
    char barrier_byte;

    if (arguments->bytes <= XHD_INLINE_BYTES) {
        xhd_node_claim_next_flag(&comm->node, comm->sequence.calls);
    }
    if (!xhd_fits_mailboxes(comm, arguments)) {
        return false;
    }
    if (arguments->op != NULL) {
        xhd_find_reducer(comm, arguments);
        if (xhd_has_user_op(comm, arguments)) {
            return false;
        }
    }
    xhd_begin_short_call(comm, arguments);

    const xhd_segment_t segment = xhd_whole_segment(comm, arguments, &barrier_byte);

    for (unsigned spins = 0; comm->sequence.status == MPI_SUCCESS;) {
        if (arguments->flow == XHD_BY_PAIRS
                ? xhd_step_short_blocks(&mailbox, comm, arguments)
                : xhd_mailbox_step(arguments->row, &mailbox, &segment)) {
            return true;
        }
        xhd_comm_spin(comm, &spins, &stall);
    }
    xhd_comm_announce_failure(comm);
    xhd_comm_release(comm);
    return true;
}

#endif
