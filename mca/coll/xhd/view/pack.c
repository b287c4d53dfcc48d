/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The kernel converts between the buffer and the queue's room on the GPU, and one copy takes the
 * packed bytes from there or to there. So they may lie in any host memory, pinned or not.
 */
#include "mca/coll/xhd/view/pack.h"

#include "mca/coll/xhd/reduce/device_copy.h"

/* Up to so many copies cost less than a launch can, where processes take turns on a GPU. */
#define MOST_COPIES 32

typedef struct {
    xhd_queue_t *queue;
    xhd_packing_t way;
    char *packed;
    size_t bytes, copies;
    enum {
        COLLECTING,
        BY_KERNEL,
        BY_COPIES
    } state;
    xhd_pack_args_t args;
} conversion_t;

void xhd_copy_rows_on_gpu(xhd_queue_t *queue, xhd_packing_t way, const xhd_rows_t *rows,
                          char *packed)
{
    const ptrdiff_t packed_pitch = (ptrdiff_t)rows->packed_pitch;

    packed += rows->packed;
    if (way == XHD_PACK) {
        xhd_queue_copy_rows(queue, packed, packed_pitch, rows->start, rows->pitch, rows->bytes,
                            rows->count);
    } else if (rows->count == 1) {
        xhd_queue_upload(queue, rows->start, packed, rows->bytes);
    } else {
        xhd_queue_copy_rows(queue, rows->start, rows->pitch, packed, packed_pitch, rows->bytes,
                            rows->count);
    }
}

static void copy_collected(conversion_t *conversion)
{
    for (uint32_t i = 0; i < conversion->args.count; i++) {
        const xhd_kernel_rows_t *rows = &conversion->args.rows[i];

        xhd_copy_rows_on_gpu(conversion->queue, conversion->way,
                             &(xhd_rows_t){rows->start, rows->pitch, rows->packed,
                                           rows->packed_pitch, rows->bytes, rows->count},
                             conversion->packed);
    }
    conversion->args.count = 0;
}

static void choose_kernel(conversion_t *conversion)
{
    xhd_queue_t *queue = conversion->queue;
    xhd_reason_t why_not;

    conversion->state = BY_COPIES;
    if (!xhd_copy_kernels_work(xhd_queue_gpu(queue), &why_not) ||
        (conversion->args.packed = xhd_queue_room(queue, &why_not)) == NULL) {
        xhd_note("datatypes in device memory are packed by a copy for each block: %s",
                 why_not.text);
        return;
    }
    conversion->state = BY_KERNEL;
    if (conversion->way == XHD_UNPACK) {
        xhd_queue_upload(queue, conversion->args.packed, conversion->packed, conversion->bytes);
    }
}

static void empty(conversion_t *conversion)
{
    if (conversion->state == BY_KERNEL) {
        xhd_pack_launch(&conversion->args, conversion->queue);
    } else {
        copy_collected(conversion);
    }
}

/* Rows that run backwards or overlap take a copy each. */
static void collect(void *context, const xhd_rows_t *rows)
{
    conversion_t *conversion = context;
    xhd_pack_args_t *args = &conversion->args;
    const bool has_one = rows->count == 1;

    args->rows[args->count++] = (xhd_kernel_rows_t){rows->start,  has_one ? 0 : rows->pitch,
                                                    rows->packed, has_one ? 0 : rows->packed_pitch,
                                                    rows->bytes,  rows->count};
    conversion->copies += rows->pitch >= (ptrdiff_t)rows->bytes ? 1 : rows->count;
    if (conversion->state == COLLECTING && conversion->copies > MOST_COPIES) {
        choose_kernel(conversion);
    }
    if (args->count == XHD_KERNEL_ROWS) {
        empty(conversion);
    }
}

void xhd_convert_on_gpu(xhd_queue_t *queue, xhd_packing_t way, const ompi_datatype_t *type,
                        void *buffer, xhd_span_t span, char *packed, const xhd_index_t *index)
{
    conversion_t conversion = {queue, way, .args.unpacks = way == XHD_UNPACK};

    for (size_t done = 0; done < span.bytes; done += conversion.bytes) {
        conversion.packed = packed + done;
        conversion.bytes = xhd_min(span.bytes - done, XHD_QUEUE_ROOM);
        conversion.copies = 0;
        conversion.state = COLLECTING;
        xhd_visit(type, buffer, (xhd_span_t){span.offset + done, conversion.bytes}, index, collect,
                  &conversion);
        empty(&conversion);
        if (conversion.state == BY_KERNEL && way == XHD_PACK) {
            xhd_queue_copy(queue, conversion.packed, conversion.args.packed, conversion.bytes);
        }
    }
}
