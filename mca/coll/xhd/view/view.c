/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/view/view.h"

#include <stdlib.h>

#include "mca/coll/xhd/view/pack.h"

/* The search for the kinds of memory that a buffer lies in. */
typedef struct {
    xhd_view_t *view;
    xhd_gpu_region_t known; /* the region that was found last */
    bool on_host, failed;
    xhd_reason_t *why_not;
} survey_t;

static bool add_gpu(xhd_view_t *view, xhd_gpu_t *gpu, xhd_reason_t *why_not)
{
    for (int i = 0; i < XHD_VIEW_GPUS; i++) {
        xhd_gpu_t **slot = i == 0 ? &view->gpu : &view->other_gpus[i - 1];

        if (*slot == NULL || *slot == gpu) {
            *slot = gpu;
            return true;
        }
    }
    xhd_explain(why_not, "the datatype spans more than %d CUDA contexts; use a call for each",
                XHD_VIEW_GPUS);
    return false;
}

static void survey_run(survey_t *survey, uintptr_t start, size_t bytes)
{
    for (uintptr_t at = start; at < start + bytes && !survey->failed; at = survey->known.end) {
        xhd_gpu_t *gpu = NULL;

        if (at >= survey->known.start && at < survey->known.end) {
            continue;
        }
        survey->known = xhd_gpu_region((void *)at);
        survey->failed =
            survey->known.on_gpu && (!xhd_gpu_locate((void *)at, &gpu, survey->why_not) ||
                                     (gpu != NULL && !add_gpu(survey->view, gpu, survey->why_not)));
        survey->on_host = survey->on_host || gpu == NULL;
    }
}

static void survey_rows(void *survey, const xhd_rows_t *rows)
{
    for (size_t row = 0; row < rows->count; row++) {
        survey_run(survey, (uintptr_t)xhd_displace(rows->start, (ptrdiff_t)row * rows->pitch),
                   rows->bytes);
    }
}

static bool lies_within(const xhd_operand_t *operand, xhd_gpu_region_t region)
{
    const opal_datatype_t *type = &operand->type->super;
    const ptrdiff_t last = (ptrdiff_t)(operand->count - 1) * (type->ub - type->lb);
    const char *low = xhd_displace(operand->buffer, type->true_lb + (last < 0 ? last : 0));
    const char *high = xhd_displace(operand->buffer, type->true_ub + (last > 0 ? last : 0));

    return (uintptr_t)low >= region.start && (uintptr_t)high <= region.end;
}

/* Most buffers lie in the region of their first byte. Only the others are followed run by run. */
bool xhd_view_locate(xhd_view_t *view, const xhd_operand_t *operand, xhd_reason_t *why_not)
{
    survey_t survey = {view, .why_not = why_not};

    *view = (xhd_view_t){.operand = *operand};
    if (operand->count == 0) {
        return true;
    }
    survey_run(&survey, (uintptr_t)xhd_operand_start(operand), 1);
    if (!survey.failed && !lies_within(operand, survey.known)) {
        xhd_visit(operand->type, operand->buffer,
                  (xhd_span_t){0, operand->count * operand->type->super.size}, NULL, survey_rows,
                  &survey);
    }
    view->mixed = view->gpu != NULL && (survey.on_host || view->other_gpus[0] != NULL);
    return !survey.failed;
}

bool xhd_view_open(xhd_view_t *view, xhd_reason_t *why_not)
{
    return view->gpu == NULL || (view->queue = xhd_queue_borrow(view->gpu, why_not)) != NULL;
}

void xhd_view_close(xhd_view_t *view)
{
    if (view->queue != NULL) {
        xhd_queue_return(view->queue);
        view->queue = NULL;
    }
    if (view->index != NULL) {
        free(view->index);
        view->index = NULL;
    }
}

bool xhd_views_locate(xhd_view_t *views, int count, xhd_view_t *whole, xhd_reason_t *why_not)
{
    for (xhd_view_t *view = views; views != NULL && view < views + count; view++) {
        const xhd_operand_t operand = view->operand;

        if (!xhd_view_locate(view, &operand, why_not)) {
            return false;
        }
        for (int i = 0; i < XHD_VIEW_GPUS; i++) {
            xhd_gpu_t *gpu = i == 0 ? view->gpu : view->other_gpus[i - 1];

            if (gpu != NULL && !add_gpu(whole, gpu, why_not)) {
                return false;
            }
        }
    }
    return true;
}

/* A view on another GPU than its queue's can only be copied as mixed memory is. */
void xhd_views_open(xhd_view_t *views, int count, const xhd_view_t *whole)
{
    for (xhd_view_t *view = views; views != NULL && view < views + count; view++) {
        if (view->gpu != NULL) {
            view->queue = whole->queue;
            view->mixed |= view->gpu != whole->gpu;
        }
    }
}

void xhd_views_close(xhd_view_t *views, int count)
{
    for (xhd_view_t *view = views; views != NULL && view < views + count; view++) {
        view->queue = NULL;
        xhd_view_close(view);
    }
}

bool xhd_view_is_dense_on(const xhd_view_t *view, const xhd_gpu_t *gpu)
{
    return view->operand.count == 0 ||
           (view->gpu == gpu && !view->mixed && xhd_operand_is_dense(&view->operand));
}

/* A conversion of mixed memory. */
typedef struct {
    xhd_queue_t *queue;
    xhd_packing_t way;
    char *packed;
} copy_t;

/* The driver takes all of a copy to be in the memory of its first byte, so none leaves a region. */
static void copy_mixed_rows(void *context, const xhd_rows_t *rows)
{
    const copy_t *copy = context;

    for (size_t row = 0; row < rows->count; row++) {
        for (size_t done = 0, bytes; done < rows->bytes; done += bytes) {
            char *run = xhd_displace(rows->start, (ptrdiff_t)row * rows->pitch + (ptrdiff_t)done);
            char *packed = copy->packed + rows->packed + row * rows->packed_pitch + done;

            bytes = xhd_min(rows->bytes - done, xhd_gpu_region(run).end - (uintptr_t)run);
            xhd_queue_copy(copy->queue, copy->way == XHD_PACK ? packed : run,
                           copy->way == XHD_PACK ? run : packed, bytes);
        }
    }
}

void xhd_view_convert(xhd_view_t *view, xhd_packing_t way, xhd_span_t span, char *packed)
{
    const xhd_operand_t *operand = &view->operand;

    if (span.bytes == 0) {
        return;
    }
    /* Without an index, each span that starts within an element would walk from its start. */
    if (view->index == NULL && span.offset % operand->type->super.size != 0) {
        view->index = xhd_index_create(operand->type);
    }
    if (view->queue == NULL) {
        xhd_convert(way, operand->type, operand->buffer, span, packed, view->index);
    } else if (view->mixed) {
        xhd_visit(operand->type, operand->buffer, span, view->index, copy_mixed_rows,
                  &(copy_t){view->queue, way, packed});
    } else if (xhd_operand_is_dense(operand)) {
        xhd_view_convert_rows(view, way, span, span.bytes, 1, packed);
    } else {
        xhd_convert_on_gpu(view->queue, way, operand->type, operand->buffer, span, packed,
                           view->index);
    }
}

void xhd_view_convert_rows(xhd_view_t *view, xhd_packing_t way, xhd_span_t span, size_t pitch,
                           size_t rows, char *packed)
{
    if (view->queue != NULL && xhd_view_is_dense_on(view, view->gpu)) {
        xhd_copy_rows_on_gpu(view->queue, way,
                             &(xhd_rows_t){xhd_operand_start(&view->operand) + span.offset,
                                           (ptrdiff_t)pitch, 0, span.bytes, span.bytes, rows},
                             packed);
        return;
    }
    for (size_t row = 0; row < rows; row++) {
        xhd_view_convert(view, way, (xhd_span_t){span.offset + row * pitch, span.bytes},
                         packed + row * span.bytes);
    }
}
