/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a datatype lies in a buffer. Between ranks a vector always travels packed, so each rank may
 * lay it out differently, and gaps are never read or written.
 */
#ifndef XHD_DATATYPE_LAYOUT_H
#define XHD_DATATYPE_LAYOUT_H

#include "ompi_config.h"

#include "ompi/datatype/ompi_datatype.h"

#include "mca/coll/xhd/algorithm/span.h"
#include "mca/common/xhd/inline.h"

typedef enum {
    XHD_PACK,
    XHD_UNPACK
} xhd_packing_t;

/* Whether `count` elements already lie packed, from xhd_first_byte() on. */
XHD_INLINE bool xhd_is_dense(const ompi_datatype_t *type, size_t count)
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

/* Makes any byte of a datatype of many blocks quick to find. Release it with free(). */
typedef struct xhd_index xhd_index_t;

/* Returns NULL if the type needs none or there is no memory. An index only saves time. */
xhd_index_t *xhd_index_create(const ompi_datatype_t *type);

/* Equally long runs of a buffer, and where they lie when packed. */
typedef struct {
    char *start;
    ptrdiff_t pitch;
    size_t packed, packed_pitch; /* from the start of the visited span */
    size_t bytes, count;
} xhd_rows_t;

typedef void xhd_visitor_t(void *context, const xhd_rows_t *rows);

/* Visits the bytes of a buffer that make a span of its packed form, in as few rows as it finds. The
 * span may begin and end at any byte. */
void xhd_visit(const ompi_datatype_t *type, void *buffer, xhd_span_t span, const xhd_index_t *index,
               xhd_visitor_t *visitor, void *context);

/* Converts between a host buffer and such a span, which lies at `packed`. */
void xhd_convert(xhd_packing_t way, const ompi_datatype_t *type, void *buffer, xhd_span_t span,
                 char *packed, const xhd_index_t *index);

#endif
