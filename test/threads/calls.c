/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/threads/calls.h"

#include <stdio.h>
#include <stdlib.h>

#include "test/threads/stand_ins.h"

static const xhd_flow_t flows[XHD_ROW_COUNT] = {
    [XHD_ROW_ALLREDUCE] = XHD_TO_ALL,  [XHD_ROW_BARRIER] = XHD_TO_ALL,
    [XHD_ROW_REDUCE] = XHD_TO_OWNERS,  [XHD_ROW_REDUCE_SCATTER] = XHD_TO_OWNERS,
    [XHD_ROW_BCAST] = XHD_FROM_OWNERS, [XHD_ROW_ALLGATHER] = XHD_FROM_OWNERS,
    [XHD_ROW_SCAN] = XHD_SCAN,         [XHD_ROW_EXSCAN] = XHD_EXSCAN,
    [XHD_ROW_ALLTOALL] = XHD_BY_PAIRS, [XHD_ROW_GATHER] = XHD_BY_PAIRS,
    [XHD_ROW_SCATTER] = XHD_BY_PAIRS};

static atomic_int node_stages[XHD_NODE_STAGE_COUNT], algorithms[XHD_NETWORK_STAGE_COUNT], failed,
    in_background;

static bool has_blocks(xhd_table_row_t row)
{
    return row == XHD_ROW_REDUCE_SCATTER || row == XHD_ROW_ALLGATHER || flows[row] == XHD_BY_PAIRS;
}

/* A vector fits beside the flag, fits a mailbox, takes one round of the ring, or takes several
 * segments. */
call_shape_t draw_shape(unsigned *seed, int size)
{
    static const int longest[] = {6, 6, 60, 60, 400, 3000};
    call_shape_t shape = {.row = rand_r(seed) % XHD_ROW_COUNT};
    const int most = longest[rand_r(seed) % (sizeof longest / sizeof *longest)];

    shape.count = rand_r(seed) % most / (has_blocks(shape.row) ? size : 1) + 1;
    shape.count = shape.row == XHD_ROW_BARRIER ? 1 : shape.count;
    shape.root = rand_r(seed) % size;
    shape.salt = rand_r(seed) % 1000;
    shape.in_place = rand_r(seed) % 4 == 0;
    shape.is_irregular = flows[shape.row] == XHD_BY_PAIRS && rand_r(seed) % 3 == 0;
    return shape;
}

static int64_t value_of(const call_t *call, int rank, size_t index)
{
    return (rank + 1) * (int64_t)(index + 1) * 1009 + (int64_t)rank * rank + call->shape.salt;
}

static int64_t expected_at(const call_t *call, size_t index)
{
    const size_t count = call->shape.count, own = call->rank * count;
    int64_t sum = 0;

    switch (call->shape.row) {
    case XHD_ROW_BCAST:
        return value_of(call, call->shape.root, index);
    case XHD_ROW_SCATTER:
        return value_of(call, call->shape.root, own + index);
    case XHD_ROW_SCAN:
    case XHD_ROW_EXSCAN:
        for (int rank = 0; rank < call->rank + (call->shape.row == XHD_ROW_SCAN); rank++) {
            sum += value_of(call, rank, index);
        }
        return sum;
    case XHD_ROW_GATHER:
    case XHD_ROW_ALLGATHER:
        return value_of(call, (int)(index / count), index % count);
    case XHD_ROW_ALLTOALL:
        return value_of(call, (int)(index / count), own + index % count);
    default:
        for (int rank = 0; rank < call->size; rank++) {
            sum += value_of(call, rank, index + (has_blocks(call->shape.row) ? own : 0));
        }
        return sum;
    }
}

static void wake(xhd_request_t *request)
{
    atomic_store_explicit(&((call_t *)request)->done, true, memory_order_release);
}

/* In an irregular call, the block between two ranks takes a part of its place in the buffer. */
static size_t count_between(const call_t *call, int one, int other)
{
    const size_t count = call->shape.count;

    return call->shape.is_irregular ? count * ((one + other + call->shape.salt) % 4) / 3 : count;
}

static xhd_view_t *list_blocks(call_t *call, xhd_operand_t *operand, xhd_view_t *blocks,
                               bool is_one)
{
    for (int rank = 0; rank < call->size && !is_one && operand->count > 0; rank++) {
        blocks[rank].operand =
            (xhd_operand_t){(int64_t *)operand->buffer + rank * call->shape.count,
                            count_between(call, call->rank, rank), MPI_INT64_T};
    }
    blocks = !is_one && operand->count > 0 ? blocks : NULL;
    operand->count =
        is_one && operand->count > 0 ? count_between(call, call->rank, call->shape.root) : 0;
    return blocks;
}

static void count_operands(const call_t *call, size_t *sent, size_t *received)
{
    const xhd_table_row_t row = call->shape.row;
    const size_t count = call->shape.count, whole = count * (has_blocks(row) ? call->size : 1);
    const size_t at_root = call->shape.root == call->rank ? whole : 0;

    *sent = row == XHD_ROW_BCAST || row == XHD_ROW_SCATTER      ? at_root
            : row == XHD_ROW_ALLGATHER || row == XHD_ROW_GATHER ? count
                                                                : whole;
    *received = row == XHD_ROW_REDUCE || row == XHD_ROW_GATHER            ? at_root
                : row == XHD_ROW_REDUCE_SCATTER || row == XHD_ROW_SCATTER ? count
                : row == XHD_ROW_EXSCAN && call->rank == 0                ? 0
                                                                          : whole;
}

void prepare_call(call_t *call, call_shape_t shape, const xhd_comm_t *comm)
{
    /* The nearest that a barrier comes to a wrong count. */
    shape.row = shape.row == XHD_ROW_BARRIER && shape.count != 1 ? XHD_ROW_ALLREDUCE : shape.row;

    const xhd_flow_t flow = flows[shape.row];
    const size_t whole = shape.count * (has_blocks(shape.row) ? comm->size : 1);
    const bool in_place =
        shape.row == XHD_ROW_BCAST ||
        (shape.in_place && shape.row != XHD_ROW_GATHER && shape.row != XHD_ROW_SCATTER);
    xhd_arguments_t *arguments = &call->request.arguments;
    size_t sent;

    *call = (call_t){.request.done = wake, .shape = shape, .size = comm->size, .rank = comm->rank};
    call->input = allocate(whole, sizeof(int64_t));
    call->output = allocate(whole, sizeof(int64_t));
    count_operands(call, &sent, &call->received);

    int64_t *input = in_place
                         ? call->output + (shape.row == XHD_ROW_ALLGATHER ? comm->rank * sent : 0)
                         : call->input;

    for (size_t i = 0; i < sent; i++) {
        input[i] = value_of(call, comm->rank, i);
    }
    *arguments = (xhd_arguments_t){
        .name = "a call",
        .row = shape.row,
        .flow = flow,
        .send = {input, sent, MPI_INT64_T},
        .receive = {call->output, call->received, MPI_INT64_T},
        .op = flow != XHD_FROM_OWNERS && flow != XHD_BY_PAIRS ? MPI_SUM : NULL,
        .bytes = shape.row == XHD_ROW_BARRIER ? shape.count : whole * sizeof(int64_t),
        .root = has_root(shape.row)     ? shape.root
                : has_blocks(shape.row) ? XHD_BLOCKS
                                        : XHD_EVERYONE,
        .block = shape.count * sizeof(int64_t),
        .in_place = in_place,
        .is_nonblocking = comm->settings->progress != XHD_PROGRESS_OFF,
        .is_irregular = shape.is_irregular && flow == XHD_BY_PAIRS,
        .block_count = comm->size};
    if (shape.row == XHD_ROW_BARRIER) {
        arguments->send = arguments->receive = (xhd_operand_t){NULL, 1, MPI_BYTE};
        call->received = 0;
    }
    if (arguments->is_irregular) {
        arguments->send_blocks =
            list_blocks(call, &arguments->send, call->blocks[0], shape.row == XHD_ROW_GATHER);
        arguments->receive_blocks =
            list_blocks(call, &arguments->receive, call->blocks[1], shape.row == XHD_ROW_SCATTER);
    }
}

static bool is_written(const call_t *call, size_t index)
{
    const size_t count = call->shape.count;
    const int sender = call->shape.row == XHD_ROW_SCATTER ? call->shape.root : (int)(index / count);

    return !call->request.arguments.is_irregular ||
           index % count < count_between(call, call->rank, sender);
}

void start_call(call_t *call, xhd_executor_t *executor)
{
    xhd_executor_start(executor, &call->request, (xhd_stream_t){0});
}

void run_call(call_t *call, xhd_executor_t *executor)
{
    call->request.status = xhd_executor_run(executor, &call->request.arguments, (xhd_stream_t){0},
                                            &call->request.path);
    wake(&call->request);
}

bool finish_call(call_t *call)
{
    const xhd_request_t *request = &call->request;
    const bool succeeded = request->status == MPI_SUCCESS;

    for (size_t i = 0; succeeded && i < call->received; i++) {
        require(!is_written(call, i) || call->output[i] == expected_at(call, i),
                "a wrong value comes with MPI_SUCCESS");
    }
    atomic_fetch_add_explicit(&node_stages[request->path.node], succeeded, memory_order_relaxed);
    atomic_fetch_add_explicit(&algorithms[request->path.network], succeeded, memory_order_relaxed);
    atomic_fetch_add_explicit(&failed, !succeeded, memory_order_relaxed);
    atomic_fetch_add_explicit(&in_background, request->path.in_background, memory_order_relaxed);
    free(call->input);
    free(call->output);
    return succeeded;
}

void print_paths(void)
{
    printf("paths: mailboxes=%d ring=%d single_copy=%d doubling=%d halving=%d pairwise=%d "
           "failed=%d in_background=%d\n",
           node_stages[XHD_MAILBOXES], node_stages[XHD_SLICES], node_stages[XHD_SINGLE_COPY],
           algorithms[XHD_RECURSIVE_DOUBLING], algorithms[XHD_HALVING_DOUBLING],
           algorithms[XHD_PAIRWISE_EXCHANGE], failed, in_background);
}
