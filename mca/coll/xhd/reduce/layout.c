/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/reduce/layout.h"

#include <string.h>

#include "opal/datatype/opal_convertor.h"

#define RUNS_PER_BATCH 64

/* Runs of bytes of one length that start `pitch` apart in an element, and follow one another when
 * packed. */
typedef struct {
    char *start, *packed;
    size_t bytes, runs;
    ptrdiff_t pitch;
} stripe_t;

typedef struct {
    xhd_packing_t way;
    xhd_queue_t *queue;
    size_t count, size;
    ptrdiff_t extent;
} device_job_t;

static void copy_rows(const device_job_t *job, char *device, ptrdiff_t device_pitch, char *packed,
                      size_t packed_pitch, size_t bytes, size_t rows)
{
    if (job->way == XHD_PACK) {
        xhd_queue_copy_rows(job->queue, packed, packed_pitch, device, device_pitch, bytes, rows);
    } else {
        xhd_queue_copy_rows(job->queue, device, device_pitch, packed, packed_pitch, bytes, rows);
    }
}

/* Copies a stripe of every element, along whichever direction takes fewer driver calls. */
static void copy_stripe(const device_job_t *job, const stripe_t *stripe)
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

static void add_run(const device_job_t *job, stripe_t *stripe, char *start, size_t bytes)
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

/* The convertor only lists the runs of an element at address 0: it never sees a device pointer. */
static void convert_on_device(const device_job_t *job, const ompi_datatype_t *type, char *element,
                              char *packed)
{
    opal_convertor_t convertor;
    stripe_t stripe = {.packed = packed};

    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &type->super, 1, NULL, 0,
                                             &convertor);
    for (bool done = false; !done;) {
        struct iovec runs[RUNS_PER_BATCH];
        uint32_t listed = RUNS_PER_BATCH;
        size_t bytes;

        done = opal_convertor_raw(&convertor, runs, &listed, &bytes) != 0;
        for (uint32_t i = 0; i < listed; i++) {
            if (runs[i].iov_len > 0) {
                add_run(job, &stripe, xhd_displace(element, (intptr_t)runs[i].iov_base),
                        runs[i].iov_len);
            }
        }
    }
    copy_stripe(job, &stripe);
    OBJ_DESTRUCT(&convertor);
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

void xhd_convert(xhd_packing_t way, const ompi_datatype_t *type, void *buffer, size_t first,
                 size_t count, char *packed, xhd_queue_t *queue)
{
    const device_job_t job = {way, queue, count, type->super.size, type->super.ub - type->super.lb};
    char *element = xhd_displace(buffer, (ptrdiff_t)first * job.extent);

    if (xhd_is_dense(type, count)) {
        char *data = xhd_first_byte(type, element);
        const size_t bytes = count * job.size;

        if (queue == NULL) {
            memcpy(way == XHD_PACK ? packed : data, way == XHD_PACK ? data : packed, bytes);
        } else if (way == XHD_PACK) {
            xhd_queue_copy(queue, packed, data, bytes);
        } else {
            xhd_queue_upload(queue, data, packed, bytes);
        }
    } else if (queue != NULL) {
        convert_on_device(&job, type, element, packed);
    } else {
        convert_on_host(way, type, element, count, packed);
    }
}
