/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/short_path.h"

#include "mca/coll/xhd/executor/short_network.h"
#include "mca/coll/xhd/reduce/user_op.h"

/* The own block is copied in such pieces whenever the other blocks must wait. */
#define OWN_PIECE ((size_t)64 << 10)

bool xhd_short_path_alone(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                          xhd_path_t *path)
{
    if (xhd_comm_failure(comm) != MPI_SUCCESS || arguments->is_irregular ||
        !xhd_is_plain(arguments)) {
        return false;
    }
    char *input = xhd_operand_start(&arguments->send);
    char *output = xhd_operand_start(&arguments->receive);

    if (input != NULL && output != NULL && output != input) {
        memcpy(output, input, arguments->bytes);
    }
    *path = (xhd_path_t){0};
    return true;
}

/* ---- Beginning ---- */

/* The table gives other paths to some calls whose op is not commutative. */
static bool suits_user_op(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    return ompi_op_is_commute(arguments->op) ||
           (comm->placement.groups == 1 && arguments->root != XHD_BLOCKS);
}

XHD_INLINE bool choose_kind(xhd_short_call_t *call, const xhd_comm_t *comm, bool may_wait)
{
    const xhd_arguments_t *arguments = call->arguments;
    const size_t limit = comm->short_limits[arguments->row];

    if (comm->placement.groups > 1 && arguments->flow == XHD_BY_PAIRS) {
        call->kind = XHD_SHORT_BLOCKS;
        return may_wait && xhd_fits_short_exchange(comm, arguments);
    }
    if (comm->placement.groups > 1) {
        call->kind = XHD_SHORT_VECTOR;
        return may_wait &&
               (arguments->flow == XHD_TO_ALL ||
                (arguments->row == XHD_ROW_ALLGATHER && comm->placement.lanes == 1)) &&
               arguments->bytes < comm->exchange_limit &&
               (!xhd_has_user_op(comm, arguments) || suits_user_op(comm, arguments));
    }
    if (arguments->flow == XHD_BY_PAIRS) {
        call->kind = arguments->block < limit ? XHD_SHORT_BLOCKS : XHD_LONG_BLOCKS;
        return xhd_has_pairs(comm) && !xhd_comm_lacks_rings(comm, arguments);
    }
    if (arguments->bytes < limit) {
        call->kind = XHD_SHORT_VECTOR;
        return !xhd_has_user_op(comm, arguments) || suits_user_op(comm, arguments);
    }
    call->kind = XHD_LONG_BLOCKS;
    return !xhd_comm_lacks_rings(comm, arguments) &&
           xhd_goes_by_pairs(comm, arguments, &comm->last_reducer);
}

XHD_INLINE void begin_vector(xhd_short_call_t *call, xhd_comm_t *comm)
{
    const xhd_arguments_t *arguments = call->arguments;

    call->segment = xhd_whole_segment(comm, arguments, &call->barrier_byte);
    if (xhd_has_user_op(comm, arguments) &&
        xhd_user_op_prepare(&comm->last_reducer, arguments->send.count, comm->placement.lanes) !=
            OMPI_SUCCESS) {
        xhd_fail_quietly(&comm->sequence, MPI_ERR_NO_MEM);
    }
}

XHD_INLINE void begin_long_blocks(xhd_short_call_t *call, xhd_comm_t *comm)
{
    const xhd_arguments_t *arguments = call->arguments;

    call->send = (xhd_view_t){.operand = arguments->send};
    call->receive = (xhd_view_t){.operand = arguments->receive};
    xhd_pairs_init(&call->pairs, comm, arguments, &comm->last_reducer, &call->send, &call->receive);
    xhd_own_block(comm, arguments, &(xhd_traffic_t){call->pairs.sent, call->pairs.received},
                  &call->from, &call->to);
    call->copied = 0;
}

XHD_INLINE bool begin(xhd_short_call_t *call, xhd_comm_t *comm, const xhd_arguments_t *arguments,
                      bool may_wait)
{
    if (!comm->is_warm || xhd_comm_failure(comm) != MPI_SUCCESS) {
        return false;
    }
    xhd_find_reducer(comm, arguments);
    call->arguments = arguments;
    if (!choose_kind(call, comm, may_wait)) {
        return false;
    }
    xhd_begin_short_call(comm, arguments);
    if (call->kind == XHD_LONG_BLOCKS) {
        begin_long_blocks(call, comm);
    } else {
        call->mailbox = (xhd_mailbox_t){.node = &comm->node, .reducer = &comm->last_reducer};
    }
    if (call->kind == XHD_SHORT_VECTOR) {
        begin_vector(call, comm);
    }
    call->stall = (xhd_stall_t){0};
    return true;
}

/* ---- Steps ---- */

/* What task/pairs.c and task/own_block.c do. */
static xhd_headway_t step_long_blocks(xhd_short_call_t *call)
{
    xhd_pairs_t *pairs = &call->pairs;
    const size_t piece = xhd_min(call->to.span.bytes - call->copied, OWN_PIECE);
    bool moved = !xhd_pairs_are_done(pairs) && xhd_pairs_advance(pairs);

    if (!moved && piece > 0) {
        pairs->host->copy(xhd_block_start(&call->to) + call->copied,
                          xhd_block_start(&call->from) + call->copied, piece, pairs->streaming);
        if (pairs->streaming) {
            xhd_end_streaming();
        }
        call->copied += piece;
        moved = true;
    }
    if (xhd_pairs_are_done(pairs) && call->copied == call->to.span.bytes) {
        return XHD_FINISHED;
    }
    return moved ? XHD_MOVED : XHD_WAITING;
}

/* A failed call is over only when no peer can touch the program's buffers. */
static xhd_headway_t abort_call(const xhd_short_call_t *call, xhd_comm_t *comm)
{
    xhd_comm_announce_failure(comm);
    if (call->kind == XHD_LONG_BLOCKS && !xhd_pairs_have_stopped(&call->pairs)) {
        return XHD_WAITING;
    }
    xhd_comm_release(comm);
    return XHD_FINISHED;
}

XHD_INLINE xhd_headway_t step(xhd_short_call_t *call, xhd_comm_t *comm)
{
    xhd_headway_t headway;

    if (comm->sequence.status != MPI_SUCCESS) {
        return comm->sequence.in_background ? XHD_WAITING : abort_call(call, comm);
    }
    if (call->kind == XHD_LONG_BLOCKS) {
        headway = step_long_blocks(call);
    } else {
        headway = (call->kind == XHD_SHORT_BLOCKS
                       ? xhd_step_short_blocks(&call->mailbox, comm, call->arguments)
                       : xhd_mailbox_step(call->arguments->row, &call->mailbox, &call->segment))
                      ? XHD_FINISHED
                      : XHD_WAITING;
    }
    if (headway == XHD_MOVED) {
        call->stall = (xhd_stall_t){0};
    }
    return comm->sequence.status == MPI_SUCCESS ? headway : XHD_MOVED;
}

XHD_INLINE xhd_path_t end(const xhd_short_call_t *call, xhd_comm_t *comm)
{
    if (call->kind == XHD_SHORT_VECTOR && xhd_has_user_op(comm, call->arguments)) {
        xhd_scratch_return(comm->last_reducer.scratch);
    }
    return (xhd_path_t){.node = call->kind == XHD_LONG_BLOCKS ? xhd_stage_of_pairs(&call->pairs)
                                                              : XHD_MAILBOXES};
}

bool xhd_short_path_begin(xhd_short_call_t *call, xhd_comm_t *comm,
                          const xhd_arguments_t *arguments)
{
    return begin(call, comm, arguments, false);
}

xhd_headway_t xhd_short_path_advance(xhd_short_call_t *call, xhd_comm_t *comm, xhd_path_t *path)
{
    const xhd_headway_t headway = step(call, comm);

    if (headway == XHD_FINISHED) {
        *path = end(call, comm);
    } else if (headway == XHD_WAITING && comm->sequence.status == MPI_SUCCESS) {
        xhd_comm_watch(comm, &call->stall);
        return comm->sequence.status == MPI_SUCCESS ? XHD_WAITING : XHD_MOVED;
    }
    return headway;
}

bool xhd_short_path(xhd_comm_t *comm, const xhd_arguments_t *arguments, xhd_path_t *path)
{
    xhd_short_call_t call;
    unsigned spins = 0;

    if (!xhd_is_plain(arguments) || !begin(&call, comm, arguments, true)) {
        return false;
    }
    if (comm->placement.groups > 1) {
        comm->channel->transport = comm->channel->class->transport;
        if (call.kind == XHD_SHORT_BLOCKS) {
            *path = xhd_short_exchange(comm, arguments);
        } else if (arguments->row == XHD_ROW_ALLGATHER) {
            *path = xhd_short_allgather(comm, &call.segment);
        } else {
            *path = xhd_short_allreduce(comm, &call.mailbox, &call.segment);
        }
        path->transport = comm->channel->transport;
        end(&call, comm);
        if (comm->sequence.status != MPI_SUCCESS) {
            abort_call(&call, comm);
        }
        return true;
    }
    for (xhd_headway_t headway; (headway = step(&call, comm)) != XHD_FINISHED;) {
        if (headway == XHD_MOVED) {
            spins = 0;
        } else {
            xhd_comm_spin(comm, &spins, &call.stall);
        }
    }
    *path = end(&call, comm);
    return true;
}
