/* SPDX-License-Identifier: BSD-3-Clause */
/* The tasks with which every request begins: its stamp, and getting at the program's buffers. */
#include "mca/coll/xhd/task/task.h"

static void describe_sides(xhd_request_t *request)
{
    const xhd_flow_t flow = request->arguments.flow;
    const int rank = request->comm->rank;
    const xhd_span_t whole = request->parts.window,
                     part = xhd_part(&request->parts, rank, rank + 1);

    if (flow == XHD_BY_PAIRS) {
        request->send.span.bytes = xhd_operand_bytes(&request->arguments.send);
        return;
    }
    request->send.whole = flow != XHD_FROM_OWNERS;
    request->send.span = request->send.whole ? whole : part;
    request->receive.whole = flow == XHD_FROM_OWNERS;
    request->receive.span = request->receive.whole ? whole : part;
    if ((flow == XHD_FROM_OWNERS && request->parts.root == rank) ||
        (flow == XHD_EXSCAN && rank == 0)) {
        request->receive.span.bytes = 0;
    }
}

/* Set-up takes about as long as shared memory saves on some MiB. */
#define BYTES_PER_COLD_CALL ((size_t)128 << 10)

/* MPI_COMM_WORLD and persistent requests are there to last. Another communicator must first show
 * that it is worth its set-up. Set-up makes all ranks wait for each other, which a program may not
 * expect of a short call with a root. */
static bool is_worth_warming(xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    const size_t bytes = xhd_common_bytes(arguments);

    comm->cold_calls += 1 + bytes / BYTES_PER_COLD_CALL;
    return comm->is_persistent || comm->cold_calls > (uint64_t)comm->settings->cold_calls ||
           (comm->sequence.comm == MPI_COMM_WORLD &&
            (arguments->root < 0 || bytes > (size_t)comm->settings->link_short_size));
}

static bool begin(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    const xhd_arguments_t *arguments = &request->arguments;
    xhd_comm_t *comm = request->comm;

    xhd_reducer_for(&request->reducer, comm->settings->kernels, arguments);

    const uint64_t digest = xhd_digest_of(arguments, &request->reducer, comm->size);

    if (xhd_is_empty(arguments) && request->status == MPI_SUCCESS) {
        xhd_sequence_skip_call(&comm->sequence, digest);
        xhd_request_skip_the_rest(request);
        return true;
    }
    xhd_sequence_begin_call(&comm->sequence, digest);
    if (request->status != MPI_SUCCESS) {
        xhd_fail_quietly(&comm->sequence, request->status);
        return true;
    }
    if (comm->placement.groups == 0) {
        xhd_comm_place(comm);
    }
    if (!comm->is_warm && is_worth_warming(comm, arguments)) {
        request->warms_up = comm->is_warm = true;
        xhd_comm_set_limits(comm);
    }
    xhd_node_check_failure(&comm->node);
    comm->channel->transport = comm->channel->class->transport;
    request->parts = xhd_parts_of(arguments, comm->size);
    describe_sides(request);
    return true;
}

xhd_task_class_t xhd_task_begin = {.start = begin};

static bool involves_gpu(const xhd_request_t *request)
{
    return request->path.device_buffers || request->fences.count > 0;
}

static bool await_streams(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    const xhd_arguments_t *arguments = &request->arguments;
    xhd_reason_t why_not;
    bool passed = false;

    if (!xhd_fences_poll(&request->fences, &passed, &why_not) ||
        (passed && !(xhd_view_open(&request->send.view, &why_not) &&
                     xhd_view_open(&request->receive.view, &why_not)))) {
        xhd_request_fail_on_gpu(request, why_not.text);
    }
    if (passed) {
        xhd_views_open(arguments->send_blocks, arguments->block_count, &request->send.view);
        xhd_views_open(arguments->receive_blocks, arguments->block_count, &request->receive.view);
    }
    return passed;
}

xhd_task_class_t xhd_task_await_streams = {.is_needed = involves_gpu, .start = await_streams};

static bool buffers_overlap(const xhd_request_t *request)
{
    return request->arguments.buffers_overlap;
}

static bool start_copying_input(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    xhd_view_t *view = &request->send.view;
    const size_t bytes = request->send.span.bytes;

    request->input_copy = xhd_scratch_borrow(bytes, NULL);
    if (request->input_copy == NULL) {
        xhd_fail_quietly(&request->comm->sequence, MPI_ERR_NO_MEM);
        return false;
    }
    const size_t given = xhd_operand_bytes(&view->operand);

    memset(request->input_copy->base + given, 0, bytes - given);
    xhd_view_convert(view, XHD_PACK, (xhd_span_t){0, given}, request->input_copy->base);
    task->queue = view->queue;
    return true;
}

/* The copy then takes the place of the send buffer. */
static bool finish_copying_input(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    xhd_reason_t why_not;

    if (!xhd_reached(task->queue, xhd_mark(task->queue))) {
        return false;
    }
    xhd_view_close(&request->send.view);
    if (!xhd_view_locate(
            &request->send.view,
            &(xhd_operand_t){request->input_copy->base, request->send.span.bytes, MPI_BYTE},
            &why_not)) {
        xhd_request_fail_on_gpu(request, why_not.text);
    }
    task->finished = 1;
    return true;
}

xhd_task_class_t xhd_task_copy_overlapping_input = {
    .is_needed = buffers_overlap, .start = start_copying_input, .progress = finish_copying_input};
