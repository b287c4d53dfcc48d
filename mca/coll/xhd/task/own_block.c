/* SPDX-License-Identifier: BSD-3-Clause */
/* The task that copies the block which a rank sends to itself, a piece at each turn. */
#include "mca/coll/xhd/request/blocks.h"
#include "mca/coll/xhd/task/task.h"

/* The CPU's pieces are short, so that the peers' blocks keep moving. */
#define PIECE_ON_HOST ((size_t)64 << 10)
#define PIECE_ON_GPU ((size_t)1 << 20)

typedef struct {
    xhd_block_t from, to;
    xhd_span_t piece;
    xhd_scratch_t *scratch; /* if neither side can be copied straight to the other */
    bool is_packed;         /* the piece is in the scratch memory */
    xhd_mark_t mark;
} own_block_t;

static bool is_on_one_gpu(const own_block_t *own)
{
    return xhd_block_is_dense_on_gpu(&own->from) && xhd_block_is_dense_on_gpu(&own->to) &&
           own->from.view->gpu == own->to.view->gpu;
}

static size_t piece_bytes(const own_block_t *own)
{
    if (is_on_one_gpu(own)) {
        return own->to.span.bytes;
    }
    return own->from.view->gpu != NULL || own->to.view->gpu != NULL ? PIECE_ON_GPU : PIECE_ON_HOST;
}

static bool start(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    const xhd_traffic_t traffic = xhd_traffic_of(request->comm, &request->arguments,
                                                 &request->send.view, &request->receive.view);
    own_block_t *own = task->state;

    xhd_own_block(request->comm, &request->arguments, &traffic, &own->from, &own->to);
    task->finished = own->to.span.bytes == 0;
    if (!task->finished && !xhd_block_is_plain(&own->from) && !xhd_block_is_plain(&own->to) &&
        !is_on_one_gpu(own)) {
        own->scratch =
            xhd_scratch_borrow(xhd_min(own->to.span.bytes, piece_bytes(own)), own->to.view->gpu);
        if (own->scratch == NULL) {
            xhd_fail_quietly(&request->comm->sequence, MPI_ERR_NO_MEM);
        }
    }
    return true;
}

/* Returns the queue that has got the work, or NULL. */
static xhd_queue_t *copy_piece(own_block_t *own)
{
    const xhd_block_t *from = &own->from, *to = &own->to;
    const xhd_span_t piece = own->piece;

    if (own->scratch != NULL) {
        own->is_packed = !own->is_packed;
        xhd_block_convert(own->is_packed ? from : to, own->is_packed ? XHD_PACK : XHD_UNPACK, piece,
                          own->scratch->base);
        return (own->is_packed ? from : to)->view->queue;
    }
    if (xhd_block_is_plain(to)) {
        xhd_block_convert(from, XHD_PACK, piece, xhd_block_start(to) + piece.offset);
        return from->view->queue;
    }
    if (xhd_block_is_plain(from)) {
        xhd_block_convert(to, XHD_UNPACK, piece, xhd_block_start(from) + piece.offset);
    } else {
        xhd_queue_copy(to->view->queue, xhd_block_start(to), xhd_block_start(from), piece.bytes);
    }
    return to->view->queue;
}

static bool progress(xhd_task_t *task)
{
    own_block_t *own = task->state;
    const size_t next = own->piece.offset + own->piece.bytes;

    if (!xhd_reached(task->queue, own->mark)) {
        return false;
    }
    if (!own->is_packed) {
        own->piece = (xhd_span_t){next, xhd_min(own->to.span.bytes - next, piece_bytes(own))};
    }
    task->finished = own->piece.bytes == 0;
    if (!task->finished) {
        task->queue = copy_piece(own);
        own->mark = xhd_mark(task->queue);
    }
    return true;
}

static void finalize(xhd_task_t *task)
{
    xhd_scratch_return(((own_block_t *)task->state)->scratch);
}

xhd_task_class_t xhd_task_own_block = {.alongside = true,
                                       .state_bytes = sizeof(own_block_t),
                                       .start = start,
                                       .progress = progress,
                                       .finalize = finalize};
