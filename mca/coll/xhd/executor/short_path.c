/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/short_path.h"

#include "mca/coll/xhd/executor/table.h"
#include "mca/coll/xhd/node/agreement.h"
#include "mca/coll/xhd/node/collectives.h"
#include "mca/coll/xhd/reduce/user_op.h"
#include "mca/coll/xhd/request/blocks.h"
#include "mca/common/xhd/idle.h"

/* The own block is copied in such pieces whenever the other blocks must wait. */
#define OWN_PIECE ((size_t)64 << 10)

static bool are_plain(const xhd_view_t *blocks, int count)
{
    for (int i = 0; blocks != NULL && i < count; i++) {
        if (!xhd_operand_is_plain(&blocks[i].operand)) {
            return false;
        }
    }
    return true;
}

static bool is_plain(const xhd_arguments_t *arguments)
{
    if (arguments->error != MPI_SUCCESS || xhd_is_empty(arguments) || arguments->buffers_overlap) {
        return false;
    }
    return arguments->row == XHD_ROW_BARRIER ||
           (xhd_operand_is_plain(&arguments->send) && xhd_operand_is_plain(&arguments->receive) &&
            are_plain(arguments->send_blocks, arguments->block_count) &&
            are_plain(arguments->receive_blocks, arguments->block_count));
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

static xhd_segment_t whole_segment(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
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

static inline void wait_a_turn(xhd_comm_t *comm, unsigned *spins, xhd_stall_t *stall)
{
    xhd_idle(spins, false);
    if (*spins >= XHD_SPINS_PER_PROGRESS || *spins == 0) {
        xhd_comm_watch(comm, stall);
    }
}

/* Takes one of the mailbox's steps to its end, unless the sequence fails. */
static inline void see_through(xhd_comm_t *comm, xhd_mailbox_step_t *step, xhd_mailbox_t *mailbox,
                               const xhd_segment_t *segment)
{
    xhd_stall_t stall = {0};

    for (unsigned spins = 0; comm->sequence.status == MPI_SUCCESS && !step(mailbox, segment);) {
        wait_a_turn(comm, &spins, &stall);
    }
}

static void await_transfers(xhd_comm_t *comm)
{
    xhd_stall_t stall = {0};

    for (unsigned spins = 0; xhd_comm_has_transfers(comm);) {
        if (comm->sequence.status != MPI_SUCCESS) {
            xhd_comm_announce_failure(comm);
        }
        if (!xhd_comm_advance_transfers(comm)) {
            xhd_idle(&spins, true);
            xhd_comm_watch(comm, &stall);
        }
    }
}

static void run_round(xhd_comm_t *comm, const xhd_reducer_t *reducer, const xhd_round_t *round,
                      char *const *buffers, size_t bytes)
{
    const xhd_action_t *action = round->actions, *end = action + round->length;
    int outstanding = 0;

    for (; action < end && xhd_is_transfer(action); action++) {
        xhd_channel_start(comm->channel, &(xhd_transfer_t){.sending = action->verb == XHD_SEND,
                                                           .peer = xhd_group_rank(&comm->placement,
                                                                                  action->peer, 0),
                                                           .data = buffers[action->buffer],
                                                           .bytes = bytes,
                                                           .outstanding = &outstanding});
    }
    await_transfers(comm);
    for (; action < end && comm->sequence.status == MPI_SUCCESS; action++) {
        char *sources[] = {buffers[xhd_source(action, 0)], buffers[xhd_source(action, 1)]};

        xhd_reduce_on_host(
            reducer,
            &(xhd_reduction_t){
                .sources = sources, .count = 2, .target = buffers[XHD_OUTPUT], .bytes = bytes},
            false);
    }
}

/* What task/network.c does with one chunk. */
static void reduce_among_groups(xhd_comm_t *comm, const xhd_reducer_t *reducer, char *input,
                                char *output, size_t bytes)
{
    const xhd_algorithm_args_t args = {XHD_TO_ALL, comm->placement.groups,
                                       .rank = comm->placement.group};
    const size_t room = xhd_round_up(bytes, XHD_CUT_ALIGNMENT);
    xhd_scratch_t *scratch = xhd_scratch_borrow(2 * room, NULL);
    xhd_round_t round;

    if (scratch == NULL) {
        xhd_fail_quietly(&comm->sequence, MPI_ERR_NO_MEM);
        return;
    }
    char *const buffers[XHD_PIECE] = {input, output, scratch->base, scratch->base + room};

    for (int index = 0, rounds = 1; index < rounds; index++) {
        rounds = xhd_recursive_doubling(&args, index, &round);
        run_round(comm, reducer, &round, buffers, bytes);
    }
    xhd_scratch_return(scratch);
}

static __attribute__((noinline)) xhd_path_t across_nodes(xhd_comm_t *comm, xhd_mailbox_t *mailbox,
                                                         const xhd_segment_t *segment)
{
    const bool has_group = comm->node.group.size > 1;

    comm->channel->transport = comm->channel->class->transport;
    mailbox->first_only = true;
    if (has_group) {
        see_through(comm, xhd_mailbox_reduce, mailbox, segment);
    }
    if (comm->node.group.rank == 0 && comm->sequence.status == MPI_SUCCESS) {
        reduce_among_groups(comm, mailbox->reducer, has_group ? segment->output : segment->input,
                            segment->output, segment->parts.window.bytes);
    }
    if (has_group) {
        see_through(comm, xhd_mailbox_bcast_result, mailbox, segment);
    }
    return (xhd_path_t){has_group ? XHD_MAILBOXES : XHD_NO_NODE_STAGE, XHD_RECURSIVE_DOUBLING,
                        .transport = comm->channel->transport};
}

/* What task/pairs.c and task/own_block.c do. */
static __attribute__((noinline)) xhd_path_t by_pairs(xhd_comm_t *comm,
                                                     const xhd_arguments_t *arguments)
{
    xhd_view_t send = {.operand = arguments->send}, receive = {.operand = arguments->receive};
    xhd_stall_t stall = {0};
    xhd_pairs_t pairs;
    xhd_block_t from, to;
    size_t copied = 0;
    unsigned spins = 0;

    xhd_pairs_init(&pairs, comm, arguments, &comm->last_reducer, &send, &receive);
    xhd_own_block(comm, arguments, &(xhd_traffic_t){pairs.sent, pairs.received}, &from, &to);
    while (comm->sequence.status == MPI_SUCCESS &&
           !(xhd_pairs_are_done(&pairs) && copied == to.span.bytes)) {
        const size_t piece = xhd_min(to.span.bytes - copied, OWN_PIECE);

        if (!xhd_pairs_are_done(&pairs) && xhd_pairs_advance(&pairs)) {
            spins = 0;
            stall = (xhd_stall_t){0};
        } else if (piece > 0) {
            pairs.host->copy(xhd_block_start(&to) + copied, xhd_block_start(&from) + copied, piece,
                             pairs.streaming);
            copied += piece;
        } else {
            wait_a_turn(comm, &spins, &stall);
        }
    }
    if (pairs.streaming) {
        xhd_end_streaming();
    }
    if (comm->sequence.status != MPI_SUCCESS) {
        xhd_comm_announce_failure(comm);
        while (!xhd_pairs_have_stopped(&pairs)) {
            xhd_idle(&spins, true);
        }
    }
    return (xhd_path_t){.node = xhd_stage_of_pairs(&pairs)};
}

static xhd_path_t by_mailboxes(xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    xhd_segment_t segment = whole_segment(comm, arguments);
    xhd_mailbox_t mailbox = {.node = &comm->node, .reducer = &comm->last_reducer};
    char barrier_byte = 0;

    if (arguments->row == XHD_ROW_BARRIER) {
        segment.input = segment.output = &barrier_byte;
    }
    if (comm->placement.groups > 1) {
        return across_nodes(comm, &mailbox, &segment);
    }
    see_through(comm, xhd_table_mailbox_step(arguments->row), &mailbox, &segment);
    return (xhd_path_t){.node = XHD_MAILBOXES};
}

static bool is_short(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    if (comm->placement.groups == 1) {
        return arguments->flow != XHD_BY_PAIRS &&
               arguments->bytes < comm->short_limits[arguments->row];
    }
    return arguments->flow == XHD_TO_ALL && arguments->bytes < comm->exchange_limit;
}

static bool may_go_by_pairs(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    return !xhd_comm_lacks_rings(comm, arguments) &&
           (arguments->flow == XHD_BY_PAIRS
                ? comm->placement.groups == 1 && xhd_has_pairs(comm)
                : xhd_goes_by_pairs(comm, arguments, &comm->last_reducer));
}

/* The table gives other paths to some calls whose op is not commutative. */
static bool suits_user_op(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    return ompi_op_is_commute(arguments->op) ||
           (comm->placement.groups == 1 && arguments->root != XHD_BLOCKS);
}

bool xhd_short_path(xhd_comm_t *comm, const xhd_arguments_t *arguments, xhd_path_t *path)
{
    xhd_sequence_t *sequence = &comm->sequence;
    xhd_reducer_t *reducer = &comm->last_reducer;

    /* A user's op may have been freed since, and its address used again. Predefined ops take only
     * predefined types. */
    if (arguments->op == NULL || arguments->op != reducer->op ||
        arguments->send.type != reducer->type || !ompi_op_is_intrinsic(arguments->op)) {
        xhd_reducer_for(reducer, comm->settings->kernels, arguments);
    }
    const bool uses_mailboxes = is_short(comm, arguments);
    const bool has_user_op = uses_mailboxes && reducer->op != NULL && reducer->host_kernel == NULL;

    if (!(uses_mailboxes || may_go_by_pairs(comm, arguments)) ||
        xhd_comm_failure(comm) != MPI_SUCCESS || !is_plain(arguments) ||
        (has_user_op && !suits_user_op(comm, arguments))) {
        return false;
    }
    sequence->name = arguments->name;
    xhd_sequence_begin_call(sequence, xhd_digest_of(arguments, reducer, comm->size));
    xhd_node_check_failure(&comm->node);
    if (has_user_op && xhd_user_op_prepare(reducer, arguments->send.count, comm->placement.lanes) !=
                           OMPI_SUCCESS) {
        xhd_fail_quietly(sequence, MPI_ERR_NO_MEM);
    }
    /* Ranks that have device buffers are asking whether all can reduce on their GPUs. */
    if (arguments->bytes >= xhd_device_threshold(comm->settings, 1, false) &&
        comm->placement.groups == 1 && arguments->flow != XHD_BY_PAIRS) {
        xhd_vote(&comm->node, XHD_HAS_ARENA, false);
    }
    *path = uses_mailboxes ? by_mailboxes(comm, arguments) : by_pairs(comm, arguments);
    if (has_user_op) {
        xhd_scratch_return(reducer->scratch);
    }
    if (sequence->status != MPI_SUCCESS) {
        xhd_comm_announce_failure(comm);
        xhd_comm_release(comm);
    }
    return true;
}
