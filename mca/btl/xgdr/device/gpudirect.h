/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Device memory that a NIC reaches itself. All of this is called under the transport's lock, and
 * leaves the thread's CUDA context as it found it.
 */
#ifndef XGDR_DEVICE_GPUDIRECT_H
#define XGDR_DEVICE_GPUDIRECT_H

#include "mca/btl/xgdr/net/transport.h"

typedef struct {
    char text[32];
} xgdr_bus_id_t;

/* The GPU of the thread's current context, if it has one. Does not start CUDA. */
bool xgdr_current_gpu(xgdr_bus_id_t *bus_id);

bool xgdr_gpu_of(void *context, xgdr_bus_id_t *bus_id);

/* `context` may be NULL. Sets *passed only on success. */
bool xgdr_event_query(void *context, void *event, bool *passed, xhd_reason_t *why_not);

/* Decides, the first time, how the rail reaches the buffer's GPU. The self-test polls the rail and
 * lets go of the lock, so this is not for a state machine or a completion's handler to call. Of two
 * threads that test at once, the first to finish counts. */
void xgdr_gpudirect_prove(xgdr_rail_t *rail, void *context, const void *buffer);

/* The context in which to use device memory that comes without one, or NULL. Loads the driver. */
void *xgdr_context_for(const void *buffer, xhd_reason_t *why_not);

/* A cached registration. */
typedef struct xgdr_region xgdr_region_t;

/* Follows xgdr_gpudirect_prove(). `access` is of enum ibv_access_flags. */
xgdr_region_t *xgdr_region_acquire(xgdr_rail_t *rail, void *context, const char *buffer,
                                   size_t bytes, unsigned access, xhd_reason_t *why_not);
void xgdr_region_release(xgdr_region_t *region);
xgdr_keys_t *xgdr_region_keys(xgdr_region_t *region);

/* Of host or device memory. */
static inline void xgdr_keys_release(xgdr_rail_t *rail, xgdr_keys_t *keys)
{
    if (keys->region != NULL) {
        xgdr_region_release(keys->region);
    } else {
        xgdr_host_release(&rail->domain, keys);
    }
}

/* Makes the NIC's completed writes visible to the GPU. If only a read can do that, it sets
 * *read_through to the endpoint on which the caller is to read a byte of the region. */
bool xgdr_region_flush(const xgdr_region_t *region, void *context, xgdr_endpoint_t **read_through,
                       xhd_reason_t *why_not);

/* That read, of the byte before `end`, into the buffer of `work`. */
static inline struct xgdr_request xgdr_flush_request(const xgdr_work_t *work,
                                                     const xgdr_keys_t *keys, const char *end,
                                                     void (*done)(xgdr_work_t *, bool))
{
    return (struct xgdr_request){.opcode = IBV_WR_RDMA_READ,
                                 .key = work->task.item.mr->lkey,
                                 .remote_key = keys->remote,
                                 .data = work->task.item.buffer,
                                 .bytes = 1,
                                 .remote = (uintptr_t)end - 1,
                                 .done = done};
}

/* After the transport has halted. */
void xgdr_gpudirect_free(void);

#endif
