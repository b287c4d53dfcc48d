/* SPDX-License-Identifier: BSD-3-Clause */
/* The way between one rail and one GPU. Private to device/. */
#ifndef XGDR_DEVICE_PATH_H
#define XGDR_DEVICE_PATH_H

#include "mca/btl/xgdr/device/gpudirect.h"

#include "mca/common/xhd/cuda_driver.h"

typedef enum {
    XGDR_FLUSH_NONE,
    XGDR_FLUSH_BY_DRIVER,
    XGDR_FLUSH_BY_READ
} xgdr_flush_t;

typedef struct {
    xgdr_link_t link;
    xgdr_rail_t *rail;
    int ordinal;
    xgdr_method_t method;
    xhd_reason_t why_staging;
    xgdr_flush_t flush;
    xgdr_endpoint_t *loopback;
} xgdr_path_t;

/* NULL before it has been proven. */
const xgdr_path_t *xgdr_path_find(const xgdr_rail_t *rail, int ordinal);

/* Widens the range to whole host pages. The context is current. A lack of room leaves ENOMEM in
 * errno. */
struct ibv_mr *xgdr_path_register(const xgdr_path_t *path, uintptr_t base, size_t bytes,
                                  unsigned access, xhd_reason_t *why_not);

/* Does the flush if it is the driver's. */
bool xgdr_path_flush(const xgdr_path_t *path, CUcontext context, xhd_reason_t *why_not);

void xgdr_paths_free(void);

/* Moves real bytes both ways by the path's method. The context is current, and owns `sample`. */
bool xgdr_self_test(xgdr_path_t *path, CUcontext context, const void *sample,
                    xhd_reason_t *why_not);

static inline void xgdr_pop_context(void)
{
    CUcontext ours;

    xhd_cu.CtxPopCurrent(&ours);
}

#endif
