/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/request/request.h"

#include "mca/coll/xhd/reduce/device.h"

#define GPU_FAULT "failed on a device buffer: %s"

static bool locate(xhd_side_t *side, const xhd_operand_t *operand, xhd_view_t *blocks, int count,
                   xhd_reason_t *why_not)
{
    return xhd_view_locate(&side->view, operand, why_not) &&
           xhd_views_locate(blocks, count, &side->view, why_not);
}

/* A short vector without gaps is only ever copied. */
static void load_kernels(const xhd_request_t *request, const xhd_view_t *view)
{
    const xhd_arguments_t *arguments = &request->arguments;

    if (view->gpu != NULL &&
        (arguments->bytes >= xhd_device_threshold(request->comm->settings, 1, false) ||
         arguments->is_irregular || !xhd_operand_is_dense(&view->operand))) {
        xhd_device_load_kernels(view->gpu);
    }
}

void xhd_request_start(xhd_request_t *request, xhd_comm_t *comm, xhd_stream_t stream)
{
    xhd_arguments_t *arguments = &request->arguments;
    const int count = arguments->block_count;
    xhd_reason_t why_not;

    memset(&request->comm, 0, sizeof *request - offsetof(xhd_request_t, comm));
    request->comm = comm;
    request->status = arguments->error;
    if (arguments->row == XHD_ROW_BARRIER) {
        arguments->send.buffer = arguments->receive.buffer = &request->barrier_byte;
    }
    if (request->status == MPI_SUCCESS && !xhd_is_empty(arguments) &&
        !(locate(&request->send, &arguments->send, arguments->send_blocks, count, &why_not) &&
          locate(&request->receive, &arguments->receive, arguments->receive_blocks, count,
                 &why_not) &&
          xhd_fences_set(&request->fences, &request->send.view, &request->receive.view, stream,
                         &why_not))) {
        request->status = xhd_error(MPI_ERR_OTHER, "%s " GPU_FAULT, arguments->name, why_not.text);
    }
    request->path.device_buffers =
        request->send.view.gpu != NULL || request->receive.view.gpu != NULL;
    if (request->path.device_buffers && request->status == MPI_SUCCESS) {
        load_kernels(request, &request->send.view);
        load_kernels(request, &request->receive.view);
    }
}

void xhd_request_end(xhd_request_t *request)
{
    const xhd_status_t status = request->comm->sequence.status;

    /* The views first: after a failure their queues may still be using the memory. */
    xhd_fences_drop(&request->fences);
    xhd_view_close(&request->send.view);
    xhd_view_close(&request->receive.view);
    if (request->arguments.is_irregular) {
        xhd_views_close(request->arguments.send_blocks, request->arguments.block_count);
        xhd_views_close(request->arguments.receive_blocks, request->arguments.block_count);
        free(request->long_blocks);
    }

    /* After a failure there is no telling when peers leave the arena. */
    if (request->arena != NULL) {
        const bool is_lent = status != MPI_SUCCESS && request->path.node != XHD_NO_NODE_STAGE;

        (is_lent ? xhd_arena_abandon : xhd_arena_return)(request->arena);
    }
    xhd_scratch_return(request->scratch);
    xhd_scratch_return(request->input_copy);
    xhd_scratch_return(request->reducer.scratch);
    request->path.transport = request->comm->channel->transport;
    request->path.on_device |= request->reducer.queue != NULL;
    request->status = status != MPI_SUCCESS ? status : request->status;
}

void xhd_request_skip_the_rest(xhd_request_t *request)
{
    static const struct xhd_task_class *const none[] = {NULL};

    request->tasks = none;
}

void xhd_request_fail_on_gpu(xhd_request_t *request, const char *cause)
{
    xhd_fail(&request->comm->sequence, MPI_ERR_OTHER, GPU_FAULT "%s", cause,
             request->reducer.queue != NULL ? ". Vectors below coll_xhd_device_threshold are "
                                              "reduced without kernels or CUDA IPC"
                                            : "");
}

void xhd_request_watch_gpu(xhd_request_t *request)
{
    const xhd_queue_t *const queues[] = {request->send.view.queue, request->receive.view.queue};

    for (int i = 0; i < 2; i++) {
        if (queues[i] != NULL && xhd_queue_failure(queues[i]) != NULL) {
            xhd_request_fail_on_gpu(request, xhd_queue_failure(queues[i]));
        }
    }
}
