/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/coll/xhd/executor/short_network.h"

#include "mca/coll/xhd/executor/timeout.h"
#include "mca/coll/xhd/node/mailbox_steps.h"
#include "mca/coll/xhd/request/blocks.h"

/* Takes the step before the network, or that after it, to its end, unless the sequence fails. */
static void see_through(xhd_comm_t *comm, bool is_before, xhd_mailbox_t *mailbox,
                        const xhd_segment_t *segment)
{
    xhd_stall_t stall = {0};

    for (unsigned spins = 0; comm->sequence.status == MPI_SUCCESS &&
                             !(is_before ? xhd_mailbox_reduce(mailbox, segment)
                                         : xhd_mailbox_bcast_result(mailbox, segment));) {
        xhd_comm_spin(comm, &spins, &stall);
    }
}

static void await_transfers(xhd_comm_t *comm)
{
    xhd_stall_t stall = {0};
    xhd_timeout_t timeout = {0};

    for (unsigned spins = 0; xhd_comm_has_transfers(comm);) {
        if (comm->sequence.status != MPI_SUCCESS) {
            xhd_comm_announce_failure(comm);
            xhd_timeout_look(&timeout, comm, XHD_WAITING, false);
        }
        if (!xhd_comm_advance_transfers(comm)) {
            xhd_idle(&spins, true);
            xhd_comm_watch(comm, &stall);
        }
    }
}

static void run_round(xhd_comm_t *comm, const xhd_round_t *round, char *const *buffers,
                      const xhd_parts_t *parts)
{
    const xhd_action_t *action = round->actions, *end = action + round->length;
    int outstanding = 0;

    for (; action < end && xhd_is_transfer(action); action++) {
        const xhd_span_t span = xhd_part(parts, action->owners.first, action->owners.end);

        if (span.bytes > 0) {
            xhd_channel_start(
                comm->channel,
                &(xhd_transfer_t){.sending = action->verb == XHD_SEND,
                                  .peer = xhd_group_rank(&comm->placement, action->peer, 0),
                                  .data = buffers[action->buffer] + span.offset,
                                  .bytes = span.bytes,
                                  .outstanding = &outstanding});
        }
    }
    await_transfers(comm);
    for (; action < end && comm->sequence.status == MPI_SUCCESS; action++) {
        char *sources[] = {buffers[xhd_source(action, 0)], buffers[xhd_source(action, 1)]};

        xhd_reduce_on_host(&comm->last_reducer,
                           &(xhd_reduction_t){.sources = sources,
                                              .count = 2,
                                              .target = buffers[XHD_OUTPUT],
                                              .bytes = parts->window.bytes},
                           false);
    }
}

/* What task/network.c does with one chunk. */
static void double_among_groups(xhd_comm_t *comm, xhd_flow_t flow, char *const *buffers,
                                const xhd_parts_t *parts)
{
    const xhd_algorithm_args_t args = {flow, comm->placement.groups, .rank = comm->placement.group};
    xhd_round_t round;

    for (int index = 0, rounds = 1; index < rounds; index++) {
        rounds = xhd_recursive_doubling(&args, index, &round);
        run_round(comm, &round, buffers, parts);
    }
}

static void reduce_among_groups(xhd_comm_t *comm, char *input, char *output,
                                const xhd_parts_t *parts)
{
    const size_t room = xhd_round_up(parts->window.bytes, XHD_CUT_ALIGNMENT);
    xhd_scratch_t *scratch = xhd_scratch_borrow(2 * room, NULL);

    if (scratch == NULL) {
        xhd_fail_quietly(&comm->sequence, MPI_ERR_NO_MEM);
        return;
    }
    char *const buffers[XHD_PIECE] = {input, output, scratch->base, scratch->base + room};

    double_among_groups(comm, XHD_TO_ALL, buffers, parts);
    xhd_scratch_return(scratch);
}

xhd_path_t xhd_short_allreduce(xhd_comm_t *comm, xhd_mailbox_t *mailbox,
                               const xhd_segment_t *segment)
{
    const bool has_group = comm->node.group.size > 1;

    mailbox->first_only = true;
    if (has_group) {
        see_through(comm, true, mailbox, segment);
    }
    if (comm->node.group.rank == 0 && comm->sequence.status == MPI_SUCCESS) {
        reduce_among_groups(comm, has_group ? segment->output : segment->input, segment->output,
                            &segment->parts);
    }
    if (has_group) {
        see_through(comm, false, mailbox, segment);
    }
    return (xhd_path_t){.node = has_group ? XHD_MAILBOXES : XHD_NO_NODE_STAGE,
                        .network = XHD_RECURSIVE_DOUBLING};
}

xhd_path_t xhd_short_allgather(xhd_comm_t *comm, const xhd_segment_t *segment)
{
    const xhd_span_t own = segment->wanted;
    char *const buffers[XHD_PIECE] = {[XHD_OUTPUT] = segment->output};

    if (own.bytes > 0 && segment->input != segment->output) {
        memcpy(segment->output + own.offset, segment->input + own.offset, own.bytes);
    }
    double_among_groups(comm, XHD_FROM_OWNERS, buffers, &segment->parts);
    return (xhd_path_t){.network = XHD_RECURSIVE_DOUBLING};
}

/* ---- Blocks ---- */

/* Then the table chooses task/pairwise.c, which neither cuts, stages nor paces a block. */
bool xhd_fits_short_exchange(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    return comm->placement.lanes == 1 && comm->size - 1 <= XHD_PARTNER_WINDOW &&
           !arguments->is_irregular &&
           !(arguments->in_place && arguments->row == XHD_ROW_ALLTOALL) &&
           arguments->block <= xhd_chunk_of_blocks(comm);
}

static void start_block(xhd_comm_t *comm, const xhd_blocks_t *blocks, xhd_transfer_t transfer)
{
    if (xhd_has_block(blocks, transfer.peer)) {
        const xhd_block_t block = xhd_block_of(blocks, transfer.peer);

        transfer.data = xhd_block_start(&block);
        transfer.bytes = block.span.bytes;
        xhd_channel_start(comm->channel, &transfer);
    }
}

xhd_path_t xhd_short_exchange(xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    xhd_view_t send = {.operand = arguments->send}, receive = {.operand = arguments->receive};
    const xhd_traffic_t traffic = xhd_traffic_of(comm, arguments, &send, &receive);
    xhd_block_t from, to;
    int outstanding = 0;

    for (int step = 1; step < comm->size; step++) {
        const int ahead = (comm->rank + step) % comm->size;
        const int behind = (comm->rank - step + comm->size) % comm->size;

        start_block(comm, &traffic.sent,
                    (xhd_transfer_t){.sending = true, .peer = ahead, .outstanding = &outstanding});
        start_block(comm, &traffic.received,
                    (xhd_transfer_t){.peer = behind, .outstanding = &outstanding});
    }
    xhd_own_block(comm, arguments, &traffic, &from, &to);
    if (to.span.bytes > 0) {
        memcpy(xhd_block_start(&to), xhd_block_start(&from), to.span.bytes);
    }
    await_transfers(comm);
    return (xhd_path_t){.network = XHD_PAIRWISE_EXCHANGE};
}
