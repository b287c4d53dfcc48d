/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/view/layout.h"

#include <string.h>

#include "opal/datatype/opal_convertor.h"
#include "opal/datatype/opal_datatype_internal.h"

/* Runs of bytes of one length that start `pitch` apart in an element, and follow one another when
 * packed. */
typedef struct {
    char *start, *packed;
    size_t bytes, runs;
    ptrdiff_t pitch;
} stripe_t;

/* The same span of each of `count` elements. */
typedef struct {
    xhd_packing_t way;
    xhd_queue_t *queue;
    size_t count, size;
    ptrdiff_t extent;
    xhd_span_t span;
} job_t;

static void copy_rows(const job_t *job, char *buffer, ptrdiff_t pitch, char *packed,
                      size_t packed_pitch, size_t bytes, size_t rows)
{
    if (job->queue == NULL) {
        for (size_t row = 0; row < rows; row++) {
            char *ends[] = {packed + row * packed_pitch, buffer + (ptrdiff_t)row * pitch};

            memcpy(ends[job->way != XHD_PACK], ends[job->way == XHD_PACK], bytes);
        }
    } else if (job->way == XHD_PACK) {
        xhd_queue_copy_rows(job->queue, packed, packed_pitch, buffer, pitch, bytes, rows);
    } else if (rows == 1) {
        xhd_queue_upload(job->queue, buffer, packed, bytes);
    } else {
        xhd_queue_copy_rows(job->queue, buffer, pitch, packed, packed_pitch, bytes, rows);
    }
}

/* Copies a stripe of every element, along whichever direction takes fewer driver calls. */
static void copy_stripe(const job_t *job, const stripe_t *stripe)
{
    if (stripe->runs <= job->count) {
        for (ptrdiff_t run = 0; run < (ptrdiff_t)stripe->runs; run++) {
            copy_rows(job, stripe->start + run * stripe->pitch, job->extent,
                      stripe->packed + run * stripe->bytes, job->size, stripe->bytes, job->count);
        }
        return;
    }
    for (ptrdiff_t element = 0; element < (ptrdiff_t)job->count; element++) {
        copy_rows(job, stripe->start + element * job->extent, stripe->pitch,
                  stripe->packed + element * job->size, stripe->bytes, stripe->bytes, stripe->runs);
    }
}

static void add_run(const job_t *job, stripe_t *stripe, char *start, size_t bytes)
{
    const ptrdiff_t distance = (intptr_t)start - (intptr_t)stripe->start;

    if (bytes == stripe->bytes && stripe->runs == 1) {
        stripe->pitch = distance;
    } else if (bytes != stripe->bytes || distance != (ptrdiff_t)stripe->runs * stripe->pitch) {
        copy_stripe(job, stripe);
        *stripe = (stripe_t){start, stripe->packed + stripe->runs * stripe->bytes, bytes, 0, 0};
    }
    stripe->runs++;
}

/* How many repetitions of `each` packed bytes, from `position` on, end before the job's span. */
static size_t skippable(const job_t *job, size_t position, size_t each, size_t repetitions)
{
    return position >= job->span.offset || each == 0
               ? 0
               : xhd_min((job->span.offset - position) / each, repetitions);
}

/*
 * Adds the runs of the entries from `entry` to before `end` that lie in the job's span. They start
 * at `position` of the packed element.
 * Open MPI's convertor will not do: it cannot stop within a basic type, nor see a device pointer.
 */
static void walk(const job_t *job, stripe_t *stripe, const dt_elem_desc_t *entry,
                 const dt_elem_desc_t *end, char *base, size_t position)
{
    const size_t limit = job->span.offset + job->span.bytes;

    for (; entry < end && position < limit; entry++) {
        const bool loop = entry->elem.common.type == OPAL_DATATYPE_LOOP;
        const dt_elem_desc_t *last = loop ? entry + entry->loop.items : entry;
        const size_t repetitions = loop ? entry->loop.loops : entry->elem.count;
        const ptrdiff_t extent = loop ? entry->loop.extent : entry->elem.extent;
        const size_t each = loop ? last->end_loop.size
                                 : entry->elem.blocklen *
                                       opal_datatype_basicDatatypes[entry->elem.common.type]->size;
        size_t i = skippable(job, position, each, repetitions);

        for (position += i * each; i < repetitions && position < limit; i++, position += each) {
            char *origin = xhd_displace(base, (ptrdiff_t)i * extent);
            const xhd_span_t run = xhd_span_clip((xhd_span_t){position, each}, job->span);

            if (loop) {
                walk(job, stripe, entry + 1, last, origin, position);
            } else if (run.bytes > 0) {
                add_run(job, stripe,
                        xhd_displace(origin, entry->elem.disp + (ptrdiff_t)(run.offset - position)),
                        run.bytes);
            }
        }
        entry = last;
    }
}

static void convert_by_runs(const job_t *job, const ompi_datatype_t *type, char *element,
                            char *packed)
{
    const dt_type_desc_t *description = &type->super.opt_desc;
    stripe_t stripe = {.packed = packed};

    walk(job, &stripe, description->desc, description->desc + description->used, element, 0);
    copy_stripe(job, &stripe);
}

static void convert_on_host(xhd_packing_t way, const ompi_datatype_t *type, char *element,
                            size_t count, char *packed)
{
    opal_convertor_t convertor;
    size_t bytes = count * type->super.size;
    struct iovec run = {packed, bytes};
    uint32_t runs = 1;

    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    if (way == XHD_PACK) {
        opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &type->super, count,
                                                 element, 0, &convertor);
        opal_convertor_pack(&convertor, &run, &runs, &bytes);
    } else {
        opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, &type->super, count,
                                                 element, 0, &convertor);
        opal_convertor_unpack(&convertor, &run, &runs, &bytes);
    }
    OBJ_DESTRUCT(&convertor);
}

void xhd_convert(xhd_packing_t way, const ompi_datatype_t *type, void *buffer, xhd_span_t span,
                 char *packed, xhd_queue_t *queue)
{
    job_t job = {way, queue, .size = type->super.size, .extent = type->super.ub - type->super.lb};

    if (span.bytes > 0 && xhd_is_dense(type, xhd_divide_up(span.offset + span.bytes, job.size))) {
        copy_rows(&job, xhd_first_byte(type, buffer) + span.offset, 0, packed, 0, span.bytes, 1);
        return;
    }
    /* The rest of an element, whole elements, and the start of one. */
    for (size_t done = 0; done < span.bytes; done += job.count * job.span.bytes) {
        const size_t position = span.offset + done, within = position % job.size;
        char *element = xhd_displace(buffer, (ptrdiff_t)(position / job.size) * job.extent);

        job.span = (xhd_span_t){within, xhd_min(job.size - within, span.bytes - done)};
        job.count = job.span.bytes == job.size ? (span.bytes - done) / job.size : 1;
        if (queue == NULL && job.span.bytes == job.size) {
            convert_on_host(way, type, element, job.count, packed + done);
        } else {
            convert_by_runs(&job, type, element, packed + done);
        }
    }
}

void xhd_convert_rows(xhd_packing_t way, const ompi_datatype_t *type, void *buffer, xhd_span_t span,
                      size_t pitch, size_t rows, char *packed, xhd_queue_t *queue)
{
    if (xhd_is_dense(type, SIZE_MAX)) {
        copy_rows(&(job_t){.way = way, .queue = queue}, xhd_first_byte(type, buffer) + span.offset,
                  (ptrdiff_t)pitch, packed, span.bytes, span.bytes, rows);
        return;
    }
    for (size_t row = 0; row < rows; row++) {
        xhd_convert(way, type, buffer, (xhd_span_t){span.offset + row * pitch, span.bytes},
                    packed + row * span.bytes, queue);
    }
}
