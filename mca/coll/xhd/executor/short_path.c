/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/short_path.h"

#include "mca/coll/xhd/executor/short_network.h"
#include "mca/coll/xhd/executor/table.h"
#include "mca/coll/xhd/node/agreement.h"
#include "mca/coll/xhd/reduce/user_op.h"

/* Each of these is used twice, and a blocking call must not pay for that. */
#define INLINE static inline __attribute__((always_inline))

/* The own block is copied in such pieces whenever the other blocks must wait. */
#define OWN_PIECE ((size_t)64 << 10)

static inline bool are_plain(const xhd_view_t *blocks, int count)
{
    for (int i = 0; blocks != NULL && i < count; i++) {
        if (!xhd_operand_is_plain(&blocks[i].operand)) {
            return false;
        }
    }
    return true;
}

INLINE bool is_plain(const xhd_arguments_t *arguments)
{
    if (arguments->error != MPI_SUCCESS || xhd_is_empty(arguments) || arguments->buffers_overlap) {
        return false;
    }
    return arguments->row == XHD_ROW_BARRIER ||
           (xhd_operand_is_plain(&arguments->send) && xhd_operand_is_plain(&arguments->receive) &&
            are_plain(arguments->send_blocks, arguments->block_count) &&
            are_plain(arguments->receive_blocks, arguments->block_count));
}

bool xhd_is_plain(const xhd_arguments_t *arguments)
{
    return is_plain(arguments);
}

bool xhd_short_path_alone(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                          xhd_path_t *path)
{
    if (xhd_comm_failure(comm) != MPI_SUCCESS || arguments->is_irregular || !is_plain(arguments)) {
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

INLINE xhd_segment_t whole_segment(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    const xhd_span_t whole = {0, arguments->bytes};
    xhd_segment_t segment = {.input = xhd_operand_start(&arguments->send),
                             .output = xhd_operand_start(&arguments->receive),
                             .parts = xhd_parts_of(arguments, comm->size),
                             .wanted = whole,
                             .shared = whole};

    if (arguments->flow == XHD_TO_OWNERS || arguments->flow == XHD_FROM_OWNERS) {
        char **partial_side = arguments->flow == XHD_TO_OWNERS ? &segment.output : &segment.input;

        segment.wanted = xhd_part(&segment.parts, comm->rank, comm->rank + 1);
        segment.shared.bytes = arguments->root == comm->rank ? 0 : whole.bytes;
        *partial_side = xhd_displace(*partial_side, -(ptrdiff_t)segment.wanted.offset);
    }
    return segment;
}

/* The table gives other paths to some calls whose op is not commutative. */
static bool suits_user_op(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    return ompi_op_is_commute(arguments->op) ||
           (comm->placement.groups == 1 && arguments->root != XHD_BLOCKS);
}

INLINE bool has_user_op(const xhd_comm_t *comm)
{
    return comm->last_reducer.op != NULL && comm->last_reducer.host_kernel == NULL;
}

/* A user's op may have been freed since, and its address used again. Predefined ops take only
 * predefined types. */
INLINE void find_reducer(xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    xhd_reducer_t *reducer = &comm->last_reducer;
    ompi_op_t *op = arguments->op;

    if (op != reducer->op ||
        (op != NULL && (arguments->send.type != reducer->type || !ompi_op_is_intrinsic(op)))) {
        xhd_reducer_for(reducer, comm->settings->kernels, arguments);
    }
}

INLINE bool choose_kind(xhd_short_call_t *call, const xhd_comm_t *comm, bool may_wait)
{
    const xhd_arguments_t *arguments = call->arguments;
    const size_t limit = comm->short_limits[arguments->row];

    if (comm->placement.groups > 1) {
        call->kind = XHD_SHORT_VECTOR;
        return may_wait && arguments->flow == XHD_TO_ALL &&
               arguments->bytes < comm->exchange_limit &&
               (!has_user_op(comm) || suits_user_op(comm, arguments));
    }
    if (arguments->flow == XHD_BY_PAIRS) {
        call->kind = arguments->block < limit ? XHD_SHORT_BLOCKS : XHD_LONG_BLOCKS;
        return xhd_has_pairs(comm) && !xhd_comm_lacks_rings(comm, arguments);
    }
    if (arguments->bytes < limit) {
        call->kind = XHD_SHORT_VECTOR;
        return !has_user_op(comm) || suits_user_op(comm, arguments);
    }
    call->kind = XHD_LONG_BLOCKS;
    return !xhd_comm_lacks_rings(comm, arguments) &&
           xhd_goes_by_pairs(comm, arguments, &comm->last_reducer);
}

INLINE void begin_vector(xhd_short_call_t *call, xhd_comm_t *comm)
{
    const xhd_arguments_t *arguments = call->arguments;

    call->mailbox = (xhd_mailbox_t){.node = &comm->node, .reducer = &comm->last_reducer};
    call->segment = whole_segment(comm, arguments);
    if (arguments->row == XHD_ROW_BARRIER) {
        call->barrier_byte = 0;
        call->segment.input = call->segment.output = &call->barrier_byte;
    }
    if (has_user_op(comm) && xhd_user_op_prepare(&comm->last_reducer, arguments->send.count,
                                                 comm->placement.lanes) != OMPI_SUCCESS) {
        xhd_fail_quietly(&comm->sequence, MPI_ERR_NO_MEM);
    }
}

INLINE void begin_blocks(xhd_short_call_t *call, xhd_comm_t *comm)
{
    const xhd_arguments_t *arguments = call->arguments;

    call->send = (xhd_view_t){.operand = arguments->send};
    call->receive = (xhd_view_t){.operand = arguments->receive};
    if (call->kind == XHD_SHORT_BLOCKS) {
        call->traffic = xhd_traffic_of(comm, arguments, &call->send, &call->receive);
        call->hears_from_all = xhd_pairs_hear_from_all(&comm->node, &call->traffic.received);
        call->is_posted = false;
        return;
    }
    xhd_pairs_init(&call->pairs, comm, arguments, &comm->last_reducer, &call->send, &call->receive);
    xhd_own_block(comm, arguments, &(xhd_traffic_t){call->pairs.sent, call->pairs.received},
                  &call->from, &call->to);
    call->copied = 0;
}

INLINE bool begin(xhd_short_call_t *call, xhd_comm_t *comm, const xhd_arguments_t *arguments,
                  bool may_wait)
{
    if (!comm->is_warm || xhd_comm_failure(comm) != MPI_SUCCESS) {
        return false;
    }
    find_reducer(comm, arguments);
    call->arguments = arguments;
    if (!choose_kind(call, comm, may_wait)) {
        return false;
    }
    comm->sequence.name = arguments->name;
    xhd_sequence_begin_call(&comm->sequence,
                            xhd_digest_of(arguments, &comm->last_reducer, comm->size));
    xhd_node_check_failure(&comm->node);

    /* Ranks that have device buffers are asking whether all can reduce on their GPUs. */
    if (arguments->bytes >= xhd_device_threshold(comm->settings, 1, false) &&
        comm->placement.groups == 1 && arguments->flow != XHD_BY_PAIRS) {
        xhd_vote(&comm->node, XHD_HAS_ARENA, false);
    }
    (call->kind == XHD_SHORT_VECTOR ? begin_vector : begin_blocks)(call, comm);
    call->stall = (xhd_stall_t){0};
    return true;
}

/* ---- Steps ---- */

INLINE bool step_short_blocks(xhd_short_call_t *call, xhd_comm_t *comm)
{
    const xhd_arguments_t *arguments = call->arguments;
    const int gatherer = arguments->row == XHD_ROW_GATHER ? arguments->root : -1;
    xhd_block_t from, to;

    if (!call->is_posted) {
        if (!xhd_pairs_post_short(&comm->node, gatherer, &call->traffic.sent, arguments->block)) {
            return false;
        }
        call->is_posted = true;
        xhd_own_block(comm, arguments, &call->traffic, &from, &to);
        if (to.span.bytes > 0) {
            memmove(xhd_block_start(&to), xhd_block_start(&from), to.span.bytes);
        }
    }
    if (!xhd_pairs_read_short(&comm->node, gatherer, &call->traffic.received)) {
        return false;
    }
    comm->node.all_posted = call->hears_from_all ? comm->sequence.calls : comm->node.all_posted;
    return true;
}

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

INLINE xhd_headway_t step(xhd_short_call_t *call, xhd_comm_t *comm)
{
    xhd_headway_t headway;

    if (comm->sequence.status != MPI_SUCCESS) {
        return comm->sequence.in_background ? XHD_WAITING : abort_call(call, comm);
    }
    if (call->kind == XHD_LONG_BLOCKS) {
        headway = step_long_blocks(call);
    } else {
        headway =
            (call->kind == XHD_SHORT_BLOCKS
                 ? step_short_blocks(call, comm)
                 : xhd_table_mailbox_step(call->arguments->row)(&call->mailbox, &call->segment))
                ? XHD_FINISHED
                : XHD_WAITING;
    }
    if (headway == XHD_MOVED) {
        call->stall = (xhd_stall_t){0};
    }
    return comm->sequence.status == MPI_SUCCESS ? headway : XHD_MOVED;
}

INLINE xhd_path_t end(const xhd_short_call_t *call, xhd_comm_t *comm)
{
    if (call->kind == XHD_SHORT_VECTOR && has_user_op(comm)) {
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

    if (!is_plain(arguments) || !begin(&call, comm, arguments, true)) {
        return false;
    }
    if (comm->placement.groups > 1) {
        *path = xhd_short_allreduce(comm, &call.mailbox, &call.segment);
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
