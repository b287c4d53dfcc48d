/* SPDX-License-Identifier: BSD-3-Clause */
/* Converts a datatype in device memory, by a few copies or, if it would take many, by a kernel. */
#ifndef XHD_VIEW_PACK_H
#define XHD_VIEW_PACK_H

#include "mca/coll/xhd/datatype/layout.h"
#include "mca/common/xhd/gpu.h"

/* Like xhd_convert(), for a buffer that lies wholly on the queue's GPU. */
void xhd_convert_on_gpu(xhd_queue_t *queue, xhd_packing_t way, const ompi_datatype_t *type,
                        void *buffer, xhd_span_t span, char *packed, const xhd_index_t *index);

/* Converts such rows by one copy, if their pitches allow it. */
void xhd_copy_rows_on_gpu(xhd_queue_t *queue, xhd_packing_t way, const xhd_rows_t *rows,
                          char *packed);

#endif
