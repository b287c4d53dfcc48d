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

/* With its flush chosen, and no method yet. NULL if memory is short. */
xgdr_path_t *xgdr_path_create(xgdr_rail_t *rail, int ordinal);

/* By the driver's word, which the self-test then checks. */
bool xgdr_path_supports(const xgdr_path_t *path, xgdr_method_t method);

/* Its method has been chosen. */
void xgdr_path_publish(xgdr_path_t *path);

/* NULL before it has been published. */
const xgdr_path_t *xgdr_path_find(const xgdr_rail_t *rail, int ordinal);

/* Widens the range to whole host pages. The context is current. A lack of room leaves ENOMEM in
 * errno. */
struct ibv_mr *xgdr_path_register(const xgdr_path_t *path, uintptr_t base, size_t bytes,
                                  unsigned access, xhd_reason_t *why_not);

/* Does the flush if it is the driver's. */
bool xgdr_path_flush(const xgdr_path_t *path, CUcontext context, xhd_reason_t *why_not);

void xgdr_paths_free(void);

#endif
