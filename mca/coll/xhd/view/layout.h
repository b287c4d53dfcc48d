/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a datatype lies in a buffer. Between ranks a vector always travels packed, so each rank may
 * lay it out differently, and gaps are never read or written.
 */
#ifndef XHD_VIEW_LAYOUT_H
#define XHD_VIEW_LAYOUT_H

#include "ompi_config.h"

#include "ompi/datatype/ompi_datatype.h"

#include "mca/coll/xhd/schedule/span.h"
#include "mca/common/xhd/gpu.h"

typedef enum {
    XHD_PACK,
    XHD_UNPACK
} xhd_packing_t;

/* Whether `count` elements already lie packed, from xhd_first_byte() on. */
static inline bool xhd_is_dense(const ompi_datatype_t *type, size_t count)
{
    return (type->super.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) != 0 &&
           (count == 1 || type->super.ub - type->super.lb == (ptrdiff_t)type->super.size);
}

/* By integers, since the buffer may be MPI_BOTTOM. */
static inline char *xhd_displace(const void *buffer, ptrdiff_t bytes)
{
    return (char *)((uintptr_t)buffer + (uintptr_t)bytes);
}

static inline char *xhd_first_byte(const ompi_datatype_t *type, const void *buffer)
{
    return xhd_displace(buffer, type->super.true_lb);
}

/* Converts between a buffer and a span of its packed form, which may begin and end at any byte. A
 * host buffer has no queue; with one, the copies are only enqueued. */
void xhd_convert(xhd_packing_t way, const ompi_datatype_t *type, void *buffer, xhd_span_t span,
                 char *packed, xhd_queue_t *queue);

/* The same for `rows` spans that start `pitch` apart, and follow one another at `packed`. */
void xhd_convert_rows(xhd_packing_t way, const ompi_datatype_t *type, void *buffer, xhd_span_t span,
                      size_t pitch, size_t rows, char *packed, xhd_queue_t *queue);

#endif
