/* SPDX-License-Identifier: BSD-3-Clause */
/* gpudirect.h for a build without the CUDA Toolkit, where no operation has a context or an event.
 */
#include "mca/btl/xgdr/device/gpudirect.h"

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static bool refuse(xhd_reason_t *why_not)
{
    xhd_explain(why_not, "btl/xgdr was built without the CUDA Toolkit");
    return false;
}

bool xgdr_current_gpu(xgdr_bus_id_t *bus_id)
{
    return false;
}

bool xgdr_gpu_of(void *context, xgdr_bus_id_t *bus_id)
{
    return false;
}

bool xgdr_event_query(void *context, void *event, bool *passed, xhd_reason_t *why_not)
{
    return refuse(why_not);
}

void *xgdr_context_for(const void *buffer, xhd_reason_t *why_not)
{
    refuse(why_not);
    return NULL;
}

void xgdr_gpudirect_prove(xgdr_rail_t *rail, void *context, const void *buffer)
{
}

xgdr_region_t *xgdr_region_acquire(xgdr_rail_t *rail, void *context, const char *buffer,
                                   size_t bytes, unsigned access, xhd_reason_t *why_not)
{
    refuse(why_not);
    return NULL;
}

void xgdr_gpudirect_free(void)
{
}

/* The rest take a region, and none ever exists. */

void xgdr_region_release(xgdr_region_t *region)
{
    abort();
}

xgdr_keys_t *xgdr_region_keys(xgdr_region_t *region)
{
    abort();
}

bool xgdr_region_flush(const xgdr_region_t *region, void *context, xgdr_endpoint_t **read_through,
                       xhd_reason_t *why_not)
{
    abort();
}
/* NOLINTEND(misc-unused-parameters) */
