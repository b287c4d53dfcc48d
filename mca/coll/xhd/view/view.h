/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A buffer of the program as a row of bytes, read and written by range. A view hides whether the
 * buffer is in host or device memory, and how its datatype lays it out.
 */
#ifndef XHD_VIEW_VIEW_H
#define XHD_VIEW_VIEW_H

#include "mca/coll/xhd/datatype/layout.h"
#include "mca/common/xhd/gpu.h"
#include "mca/common/xhd/inline.h"

/* A count of 0 means that this rank does not use the buffer. */
typedef struct {
    void *buffer;
    size_t count;
    ompi_datatype_t *type;
} xhd_operand_t;

#define XHD_NO_OPERAND ((xhd_operand_t){NULL, 0, MPI_BYTE})

/* For arguments whose type may be anything if the count is 0. */
XHD_INLINE xhd_operand_t xhd_operand_of(const void *buffer, size_t count, ompi_datatype_t *type)
{
    return count > 0 && type->super.size > 0 ? (xhd_operand_t){(void *)buffer, count, type}
                                             : XHD_NO_OPERAND;
}

XHD_INLINE size_t xhd_operand_bytes(const xhd_operand_t *operand)
{
    return operand->count * operand->type->super.size;
}

XHD_INLINE char *xhd_operand_start(const xhd_operand_t *operand)
{
    return operand->count > 0 ? xhd_first_byte(operand->type, operand->buffer) : NULL;
}

XHD_INLINE bool xhd_operand_is_dense(const xhd_operand_t *operand)
{
    return operand->count == 0 || xhd_is_dense(operand->type, operand->count);
}

/* Whether the operand is unused, or one dense run of host memory. */
XHD_INLINE bool xhd_operand_is_plain(const xhd_operand_t *operand)
{
    return operand->count == 0 || (xhd_operand_is_dense(operand) &&
                                   !xhd_gpu_holds_any(xhd_operand_start(operand),
                                                      operand->count * operand->type->super.size));
}

/* The most GPUs that one datatype may span. */
#define XHD_VIEW_GPUS 4

/* A view that is all zeroes may be closed. */
typedef struct {
    xhd_operand_t operand;
    xhd_gpu_t *gpu;     /* set if any part of the buffer is device memory */
    xhd_queue_t *queue; /* set while a view that has a GPU is open */

    /* For the files of view/ alone. */
    xhd_gpu_t *other_gpus[XHD_VIEW_GPUS - 1];
    bool mixed; /* part of the buffer is on the GPU, and part elsewhere */
    xhd_index_t *index;
} xhd_view_t;

/* Finds the operand's memory, in the program's thread at each start. It takes no resource. */
bool xhd_view_locate(xhd_view_t *view, const xhd_operand_t *operand, xhd_reason_t *why_not);

/* Borrows the queue, if the view has a GPU. */
bool xhd_view_open(xhd_view_t *view, xhd_reason_t *why_not);

/* Waits for the queue, and gives back all that the view holds. */
void xhd_view_close(xhd_view_t *view);

/* The same three steps for a list of views that share the queue of `whole`, which has no operand
 * and stands for all their GPUs. The second follows its opening. The list may be NULL. */
bool xhd_views_locate(xhd_view_t *views, int count, xhd_view_t *whole, xhd_reason_t *why_not);
void xhd_views_open(xhd_view_t *views, int count, const xhd_view_t *whole);
void xhd_views_close(xhd_view_t *views, int count);

/* Whether the view is unused, or one dense run wholly in that GPU's memory (NULL: the host's). */
bool xhd_view_is_dense_on(const xhd_view_t *view, const xhd_gpu_t *gpu);

/* Converts between an open view and a span of its packed form, which may begin and end at any
 * byte. With a queue, the work is done when the queue's next mark is reached. */
void xhd_view_convert(xhd_view_t *view, xhd_packing_t way, xhd_span_t span, char *packed);

/* The same for `rows` spans that start `pitch` apart, and follow one another at `packed`. */
void xhd_view_convert_rows(xhd_view_t *view, xhd_packing_t way, xhd_span_t span, size_t pitch,
                           size_t rows, char *packed);

#endif
