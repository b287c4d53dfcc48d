/* SPDX-License-Identifier: BSD-3-Clause */
/* The chunk queues' buffers, and the posting of a message from one of them. */
#ifndef XGDR_QUEUE_POOLS_H
#define XGDR_QUEUE_POOLS_H

#include "mca/btl/xgdr/net/transport.h"
#include "mca/btl/xgdr/queue/state.h"

/* A chunk's label is the ticket of the receiving queue, and above it this flag. */
#define XGDR_WAS_ANNOUNCED (1U << (XGDR_LABEL_BITS - 1))

/* A message that leaves, a chunk or a flush. */
typedef struct {
    xgdr_work_t work;
    xgdr_machine_t *machine;
    xgdr_chunk_t chunk;
} xgdr_descriptor_t;

typedef struct {
    xgdr_item_t item;
    xgdr_message_t message;
} xgdr_message_record_t;

/* Of one rail. Peers may write to the incoming stages only. */
typedef struct {
    xgdr_pool_t small, shorts, stages_out, stages_in;
} xgdr_pools_t;

/* Makes sure that the rail has the buffers without which a queue could neither stage nor fail. */
bool xgdr_pools_prepare(xgdr_rail_t *rail, xhd_reason_t *why_not);
void xgdr_pools_free(void);

xgdr_pools_t *xgdr_pools_of(const xgdr_endpoint_t *endpoint);

/* For a message that leaves, and for one that has come, with a payload of so many bytes. */
xgdr_pool_t *xgdr_pool_for_leaving(const xgdr_endpoint_t *endpoint, size_t payload_bytes);
xgdr_pool_t *xgdr_pool_for_arrived(size_t payload_bytes);

/* A pool that cannot grow makes do with what it has, which is never nothing. */
bool xgdr_pool_has_spare(xgdr_pool_t *pool);

/* On the wire a SHORT header ends before `bytes`: its message's label and length tell the rest. */
static inline size_t xgdr_header_bytes(uint32_t kind)
{
    return kind == XGDR_SHORT ? offsetof(xgdr_header_t, bytes) : sizeof(xgdr_header_t);
}

/* Sends a message whose channels are filled in. If it cannot, the endpoint fails. */
void xgdr_post_message(xgdr_endpoint_t *endpoint, const xgdr_header_t *header, const char *payload);

#endif
