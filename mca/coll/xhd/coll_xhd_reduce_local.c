/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Reduce_local, if a buffer is on a GPU. Open MPI calls it on MPI_COMM_SELF's module. */
#include "mca/coll/xhd/coll_xhd.h"

#include "mca/coll/xhd/coll_xhd_staging.h"
#include "mca/coll/xhd/reduce/device.h"
#include "mca/coll/xhd/reduce/reducer.h"
#include "mca/coll/xhd/reduce/user_op.h"

enum {
    IN,
    INOUT,
    OPERANDS
};

typedef struct {
    xhd_view_t views[OPERANDS], whole;
    size_t bytes;
    xhd_reducer_t reducer;
    char *room; /* on the GPU, for the self-test and for an input that is elsewhere */
    xhd_reason_t why_not;
} call_t;

static const xhd_settings_t *const settings = &mca_coll_xhd_params.settings;

/* A whole number of units, which fits in `room` bytes unless one unit does not. */
static size_t piece_bytes(const call_t *call, size_t room, size_t unit)
{
    return xhd_min(call->bytes, xhd_max(room / unit, 1) * unit);
}

static bool can_reduce_on_device(call_t *call)
{
    const xhd_view_t *in = &call->views[IN];
    xhd_gpu_t *gpu = call->whole.gpu;
    xhd_reason_t why_not;

    if (call->reducer.device_kernel == NULL) {
        xhd_note(
            "device buffers are reduced on the host: the op and datatype have no device kernel");
        return false;
    }
    if (!xhd_view_is_dense_on(&call->views[INOUT], gpu) || !xhd_view_is_dense_on(in, in->gpu)) {
        return false;
    }
    call->room = xhd_queue_room(call->whole.queue, &why_not);
    if (call->room == NULL ||
        !xhd_device_kernels_work(gpu, call->whole.queue, call->room, &why_not)) {
        xhd_note("device buffers are reduced on the host: %s", why_not.text);
        return false;
    }
    return true;
}

static int reduce_on_device(call_t *call)
{
    xhd_queue_t *queue = call->whole.queue;
    const bool copies = call->views[IN].gpu != call->whole.gpu;
    const size_t piece =
        copies ? piece_bytes(call, XHD_QUEUE_ROOM, call->reducer.type->super.size) : call->bytes;

    for (size_t offset = 0; offset < call->bytes; offset += piece) {
        const size_t bytes = xhd_min(piece, call->bytes - offset);
        char *sources[OPERANDS] = {xhd_operand_start(&call->views[IN].operand) + offset,
                                   xhd_operand_start(&call->views[INOUT].operand) + offset};

        if (copies) {
            xhd_queue_copy(queue, call->room, sources[IN], bytes);
            sources[IN] = call->room;
        }
        xhd_reduce_on_device(call->reducer.device_kernel,
                             &(xhd_reduction_t){sources, OPERANDS, IN, sources[INOUT], NULL, bytes},
                             queue);
    }
    return xhd_queue_finish(queue, &call->why_not) ? MPI_SUCCESS : MPI_ERR_OTHER;
}

/* A host operand is packed by the CPU at once, so the last piece must have left the room. */
static bool reduce_piece(call_t *call, xhd_span_t span, char *const *room)
{
    xhd_view_convert(&call->views[IN], XHD_PACK, span, room[IN]);
    xhd_view_convert(&call->views[INOUT], XHD_PACK, span, room[INOUT]);
    if (!xhd_queue_finish(call->whole.queue, &call->why_not)) {
        return false;
    }
    xhd_reduce_on_host(&call->reducer,
                       &(xhd_reduction_t){room, OPERANDS, IN, room[INOUT], NULL, span.bytes},
                       false);
    xhd_view_convert(&call->views[INOUT], XHD_UNPACK, span, room[INOUT]);
    return xhd_queue_finish(call->whole.queue, &call->why_not);
}

static int reduce_on_host(call_t *call)
{
    xhd_reducer_t *reducer = &call->reducer;
    const bool is_user_op = reducer->host_kernel == NULL;

    xhd_explain(&call->why_not, "there is no scratch memory");
    if (is_user_op &&
        xhd_user_op_prepare(reducer, call->views[IN].operand.count, OPERANDS) != OMPI_SUCCESS) {
        return MPI_ERR_NO_MEM;
    }
    const size_t piece = piece_bytes(call, xhd_longest_segment(settings->segment_size),
                                     is_user_op ? reducer->block : reducer->type->super.size);
    const size_t pitch = xhd_round_up(piece, XHD_SCRATCH_ALIGNMENT);
    xhd_scratch_t *scratch = xhd_scratch_borrow(OPERANDS * pitch, call->whole.gpu);
    int status = scratch != NULL ? MPI_SUCCESS : MPI_ERR_NO_MEM;

    for (size_t offset = 0; offset < call->bytes && status == MPI_SUCCESS; offset += piece) {
        if (!reduce_piece(call, (xhd_span_t){offset, xhd_min(piece, call->bytes - offset)},
                          (char *[]){scratch->base, scratch->base + pitch})) {
            status = MPI_ERR_OTHER;
        }
    }
    xhd_scratch_return(scratch);
    xhd_scratch_return(reducer->scratch);
    return status;
}

static int reduce(call_t *call, ompi_op_t *op, xhd_stream_t stream)
{
    const uint64_t start = mca_coll_xhd_report_is_on() ? mca_coll_xhd_report_clock() : 0;

    if (!mca_coll_xhd_await_streams(&call->views[IN], &call->views[INOUT], stream,
                                    &call->why_not) ||
        !xhd_view_open(&call->whole, &call->why_not)) {
        return MPI_ERR_OTHER;
    }
    xhd_device_load_kernels(call->whole.gpu);
    xhd_reducer_init(&call->reducer, settings->kernels, op, call->views[IN].operand.type);

    /* Opening would take an input on another GPU for mixed memory. */
    const bool on_device = can_reduce_on_device(call);

    xhd_views_open(call->views, OPERANDS, &call->whole);

    const int status = on_device ? reduce_on_device(call) : reduce_on_host(call);

    xhd_views_close(call->views, OPERANDS);
    xhd_view_close(&call->whole);
    if (status == MPI_SUCCESS && mca_coll_xhd_report_is_on()) {
        mca_coll_xhd_report_count_local(on_device, call->bytes, start);
    }
    return status;
}

/* Sets *on_gpu to whether either operand is, and does nothing more if neither is. */
static __attribute__((noinline)) int reduce_if_on_gpu(const xhd_operand_t *in,
                                                      const xhd_operand_t *inout, ompi_op_t *op,
                                                      xhd_stream_t stream, bool *on_gpu)
{
    call_t call = {.views = {{.operand = *in}, {.operand = *inout}},
                   .bytes = xhd_operand_bytes(in)};
    int status = MPI_ERR_BUFFER;

    /* The queue is on the GPU that is found first, which is to be the output's. */
    if (xhd_views_locate(&call.views[INOUT], 1, &call.whole, &call.why_not) &&
        xhd_views_locate(&call.views[IN], 1, &call.whole, &call.why_not)) {
        *on_gpu = call.whole.gpu != NULL;
        status = *on_gpu ? reduce(&call, op, stream) : MPI_SUCCESS;
    }
    return status == MPI_SUCCESS
               ? status
               : xhd_error(status, "MPI_Reduce_local has failed on device buffers: %s",
                           call.why_not.text);
}

/* Host buffers keep Open MPI's arithmetic, so that their results do not depend on whether the node
 * has a CUDA driver. */
int mca_coll_xhd_reduce_local(const void *input, void *output, xhd_count_t count,
                              ompi_datatype_t *type, ompi_op_t *op, mca_coll_base_module_t *module)
{
    const mca_coll_xhd_module_t *xhd = (mca_coll_xhd_module_t *)module;
    const xhd_operand_t in = xhd_operand_of(input, count, type),
                        inout = xhd_operand_of(output, count, type);
    bool on_gpu = false;
    const int status = xhd_operand_is_plain(&in) && xhd_operand_is_plain(&inout)
                           ? MPI_SUCCESS
                           : reduce_if_on_gpu(&in, &inout, op, xhd->stream, &on_gpu);

    return status != MPI_SUCCESS || on_gpu
               ? status
               : xhd->stock.coll_reduce_local(input, output, count, type, op,
                                              xhd->stock.coll_reduce_local_module);
}
