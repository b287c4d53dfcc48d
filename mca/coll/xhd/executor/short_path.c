/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/executor/short_path.h"

#include "mca/coll/xhd/executor/table.h"
#include "mca/coll/xhd/node/agreement.h"
#include "mca/coll/xhd/node/collectives.h"
#include "mca/common/xhd/idle.h"

static bool is_plain(const xhd_arguments_t *arguments)
{
    return arguments->bytes > 0 && arguments->error == MPI_SUCCESS && !arguments->buffers_overlap &&
           xhd_operand_is_plain(&arguments->send) && xhd_operand_is_plain(&arguments->receive);
}

bool xhd_short_path_alone(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                          xhd_path_t *path)
{
    if (xhd_comm_failure(comm) != MPI_SUCCESS || !is_plain(arguments)) {
        return false;
    }
    char *output = xhd_operand_start(&arguments->receive);

    if (output != xhd_operand_start(&arguments->send)) {
        memcpy(output, xhd_operand_start(&arguments->send), arguments->bytes);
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

/* Takes one of the mailbox's steps to its end, unless the sequence fails. */
static inline void see_through(xhd_comm_t *comm, xhd_mailbox_step_t *step, xhd_mailbox_t *mailbox,
                               const xhd_segment_t *segment)
{
    xhd_stall_t stall = {0};

    for (unsigned spins = 0; comm->sequence.status == MPI_SUCCESS && !step(mailbox, segment);) {
        xhd_idle(&spins, false);
        if (spins >= XHD_SPINS_PER_PROGRESS || spins == 0) {
            xhd_comm_watch(comm, &stall);
        }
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

static bool is_short(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    if (comm->placement.groups == 1) {
        return arguments->bytes < comm->short_limits[arguments->flow];
    }
    return arguments->flow == XHD_TO_ALL && arguments->bytes < comm->exchange_limit;
}

bool xhd_short_path(xhd_comm_t *comm, const xhd_arguments_t *arguments, xhd_path_t *path)
{
    xhd_sequence_t *sequence = &comm->sequence;
    const xhd_reducer_t *reducer = &comm->last_reducer;

    if (!is_short(comm, arguments) || xhd_comm_failure(comm) != MPI_SUCCESS ||
        !is_plain(arguments)) {
        return false;
    }
    /* A user's op may have been freed since, and its address used again. Predefined ops take only
     * predefined types. */
    if (arguments->op != reducer->op || arguments->send.type != reducer->type ||
        !ompi_op_is_intrinsic(reducer->op)) {
        xhd_reducer_for(&comm->last_reducer, comm->settings->kernels, arguments);
    }
    if (reducer->op != NULL && reducer->host_kernel == NULL) {
        return false;
    }
    const xhd_segment_t segment = whole_segment(comm, arguments);
    xhd_mailbox_t mailbox = {.node = &comm->node, .reducer = reducer};

    sequence->name = arguments->name;
    xhd_sequence_begin_call(sequence, xhd_digest_of(arguments, reducer, comm->size));
    xhd_node_check_failure(&comm->node);
    if (comm->placement.groups > 1) {
        *path = across_nodes(comm, &mailbox, &segment);
    } else {
        /* Ranks that have device buffers are asking whether all can reduce on their GPUs. */
        if (arguments->bytes >= xhd_device_threshold(comm->settings, 1, false)) {
            xhd_vote(&comm->node, XHD_HAS_ARENA, false);
        }
        see_through(comm, xhd_table_mailbox_step(arguments->row), &mailbox, &segment);
        *path = (xhd_path_t){.node = XHD_MAILBOXES};
    }
    if (sequence->status != MPI_SUCCESS) {
        xhd_comm_announce_failure(comm);
        xhd_comm_release(comm);
    }
    return true;
}
