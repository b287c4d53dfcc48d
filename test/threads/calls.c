/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/threads/calls.h"

#include <stdio.h>
#include <stdlib.h>

#include "test/threads/stand_ins.h"

static const xhd_flow_t flows[XHD_ROW_COUNT] = {
    [XHD_ROW_ALLREDUCE] = XHD_TO_ALL,   [XHD_ROW_BARRIER] = XHD_TO_ALL,
    [XHD_ROW_REDUCE] = XHD_TO_OWNERS,   [XHD_ROW_REDUCE_SCATTER] = XHD_TO_OWNERS,
    [XHD_ROW_BCAST] = XHD_FROM_OWNERS,  [XHD_ROW_ALLGATHER] = XHD_FROM_OWNERS,
    [XHD_ROW_ALLTOALL] = XHD_ALL_TO_ALL};

static atomic_int node_stages[XHD_NODE_STAGE_COUNT], algorithms[XHD_NETWORK_STAGE_COUNT], failed;

static bool has_blocks(xhd_table_row_t row)
{
    return row == XHD_ROW_REDUCE_SCATTER || row == XHD_ROW_ALLGATHER || row == XHD_ROW_ALLTOALL;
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

void prepare_call(call_t *call, call_shape_t shape, const xhd_comm_t *comm)
{
    const xhd_flow_t flow = flows[shape.row];
    const bool blocks = has_blocks(shape.row), reduces = flow <= XHD_TO_OWNERS;
    const size_t whole = shape.count * (blocks ? comm->size : 1);
    const size_t part = blocks || shape.root == comm->rank ? shape.count : 0;

    *call = (call_t){.request.done = wake, .shape = shape, .size = comm->size, .rank = comm->rank};
    call->input = allocate(whole, sizeof(int64_t));
    call->output = allocate(whole, sizeof(int64_t));

    int64_t *input = shape.in_place || shape.row == XHD_ROW_BCAST
                         ? call->output + (shape.row == XHD_ROW_ALLGATHER ? comm->rank * part : 0)
                         : call->input;

    call->request.arguments = (xhd_arguments_t){
        .name = "a call",
        .row = shape.row,
        .flow = flow,
        .send = {input, flow == XHD_FROM_OWNERS ? part : whole, MPI_INT64_T},
        .receive = {call->output, flow == XHD_TO_OWNERS ? part : whole, MPI_INT64_T},
        .op = reduces ? MPI_SUM : NULL,
        .bytes = whole * sizeof(int64_t),
        .root = blocks               ? XHD_BLOCKS
                : flow == XHD_TO_ALL ? XHD_EVERYONE
                                     : shape.root};
    for (size_t i = 0; i < call->request.arguments.send.count; i++) {
        input[i] = value_of(call, comm->rank, i);
    }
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

    for (size_t i = 0; succeeded && i < request->arguments.receive.count; i++) {
        require(call->output[i] == expected_at(call, i), "a wrong value comes with MPI_SUCCESS");
    }
    atomic_fetch_add_explicit(&node_stages[request->path.node], succeeded, memory_order_relaxed);
    atomic_fetch_add_explicit(&algorithms[request->path.network], succeeded, memory_order_relaxed);
    atomic_fetch_add_explicit(&failed, !succeeded, memory_order_relaxed);
    free(call->input);
    free(call->output);
    return succeeded;
}

void print_paths(void)
{
    printf("paths: mailboxes=%d ring=%d single_copy=%d doubling=%d halving=%d pairwise=%d "
           "failed=%d\n",
           node_stages[XHD_MAILBOXES], node_stages[XHD_SLICES], node_stages[XHD_SINGLE_COPY],
           algorithms[XHD_RECURSIVE_DOUBLING], algorithms[XHD_HALVING_DOUBLING],
           algorithms[XHD_PAIRWISE_EXCHANGE], failed);
}
