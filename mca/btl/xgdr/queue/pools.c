/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/queue/pools.h"

#include <string.h>

#include "mca/common/xhd/gpu.h"

#define SMALL_BYTES 320
#define SMALL_BATCH 128
#define SHORT_BATCH 16
#define SHORT_LIMIT 128

/* The stages of a rail in each direction, in place of XGDR_RAIL_STAGES. */
#define STAGES_IF_SCARCE 8

_Static_assert(sizeof(xgdr_header_t) <= XGDR_HEADROOM,
               "a short payload must fit behind its header");
_Static_assert(sizeof(xgdr_header_t) + sizeof(xgdr_port_list_t) <= SMALL_BYTES,
               "a PORTS message must not depend on a pool that has a limit");

static xgdr_pools_t of_rails[XGDR_MAX_PORTS];
static xgdr_pool_t bare_messages, full_messages;

xgdr_pools_t *xgdr_pools_of(const xgdr_endpoint_t *endpoint)
{
    return &of_rails[endpoint->rail->index];
}

xgdr_pool_t *xgdr_pool_for_arrived(size_t payload_bytes)
{
    return payload_bytes <= SMALL_BYTES ? &bare_messages : &full_messages;
}

xgdr_pool_t *xgdr_pool_for_leaving(const xgdr_endpoint_t *endpoint, size_t payload_bytes)
{
    xgdr_pools_t *pools = xgdr_pools_of(endpoint);

    return sizeof(xgdr_header_t) + payload_bytes <= SMALL_BYTES ? &pools->small : &pools->shorts;
}

bool xgdr_pool_has_spare(xgdr_pool_t *pool)
{
    xhd_reason_t why_not;

    if (pool->idle != NULL || xgdr_pool_grow(pool, &why_not)) {
        return true;
    }
    pool->limit = pool->capacity;
    return false;
}

/* Queues find out for themselves that their endpoint has failed. */
static void message_sent(xgdr_work_t *work, __attribute__((unused)) bool succeeded)
{
    xgdr_pool_return(&work->task.item);
}

void xgdr_post_message(xgdr_endpoint_t *endpoint, const xgdr_header_t *header, const char *payload)
{
    const size_t header_bytes = xgdr_header_bytes(header->kind);
    const size_t payload_bytes = payload != NULL ? header->bytes : 0;
    xgdr_work_t *work = NULL;
    xhd_reason_t why_not;

    if (xgdr_pools_prepare(endpoint->rail, &why_not)) {
        work = xgdr_pool_borrow(xgdr_pool_for_leaving(endpoint, payload_bytes), &why_not);
    }
    if (work == NULL) {
        xgdr_endpoint_fail(endpoint, why_not.text);
        return;
    }
    const xgdr_item_t *item = &work->task.item;

    memcpy(item->buffer, header, sizeof *header);
    if (payload != NULL) {
        memcpy(item->buffer + header_bytes, payload, payload_bytes);
        xgdr_count_copy(payload_bytes);
    }
    xgdr_count.round_trips += header->kind == XGDR_ANNOUNCE;
    work->request = (struct xgdr_request){.opcode = IBV_WR_SEND_WITH_IMM,
                                          .kind = XGDR_QUEUE_MESSAGE,
                                          .label = header->kind,
                                          .key = item->mr->lkey,
                                          .data = item->buffer,
                                          .bytes = header_bytes + payload_bytes,
                                          .done = message_sent};
    xgdr_post(endpoint, work);
}

static xgdr_pool_t descriptors(xgdr_rail_t *rail, size_t bytes, int batch, unsigned access)
{
    return (xgdr_pool_t){.domain = &rail->domain,
                         .access = access,
                         .record_bytes = sizeof(xgdr_descriptor_t),
                         .buffer_bytes = bytes,
                         .batch = batch};
}

static xgdr_pool_t message_pool(size_t bytes, int batch)
{
    return (xgdr_pool_t){
        .record_bytes = sizeof(xgdr_message_record_t), .buffer_bytes = bytes, .batch = batch};
}

static void free_stages(xgdr_pool_t *pool)
{
    for (xgdr_link_t *idle = pool->idle; idle != NULL; idle = idle->next) {
        xhd_gpu_unpin(((xgdr_item_t *)idle)->buffer);
    }
    xgdr_pool_free(pool);
}

static void free_pools(xgdr_pools_t *pools)
{
    xgdr_pool_free(&pools->small);
    xgdr_pool_free(&pools->shorts);
    free_stages(&pools->stages_out);
    free_stages(&pools->stages_in);
}

bool xgdr_pools_prepare(xgdr_rail_t *rail, xhd_reason_t *why_not)
{
    xgdr_pools_t *pools = &of_rails[rail->index];

    if (pools->shorts.capacity > 0) {
        return true;
    }
    if (bare_messages.capacity == 0 && full_messages.capacity == 0) {
        bare_messages = message_pool(SMALL_BYTES, SMALL_BATCH);
        full_messages = message_pool(xgdr_settings.max_send_size, SHORT_BATCH);
    }
    *pools = (xgdr_pools_t){
        .small = descriptors(rail, SMALL_BYTES, SMALL_BATCH, IBV_ACCESS_LOCAL_WRITE),
        .shorts =
            descriptors(rail, sizeof(xgdr_header_t) + xgdr_settings.eager_limit, SHORT_BATCH, 0),
        .stages_out = descriptors(rail, xgdr_stage_bytes(), 1, IBV_ACCESS_RELAXED_ORDERING),
        .stages_in = descriptors(rail, xgdr_stage_bytes(), 1,
                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                     IBV_ACCESS_RELAXED_ORDERING)};
    pools->shorts.limit = SHORT_LIMIT;
    pools->stages_out.limit = pools->stages_in.limit =
        xgdr_locked_memory_is_scarce() ? STAGES_IF_SCARCE : XGDR_RAIL_STAGES;

    /* The first stages now: when they are needed, no more memory may be left to lock. */
    if (xgdr_pool_grow(&pools->small, why_not) && xgdr_pool_grow(&pools->shorts, why_not) &&
        xgdr_pool_grow(&pools->stages_out, why_not) && xgdr_pool_grow(&pools->stages_in, why_not)) {
        return true;
    }
    free_pools(pools);
    return false;
}

void xgdr_pools_free(void)
{
    for (xgdr_pools_t *pools = of_rails; pools < of_rails + XGDR_MAX_PORTS; pools++) {
        free_pools(pools);
    }
    xgdr_pool_free(&bare_messages);
    xgdr_pool_free(&full_messages);
    xhd_gpu_stop();
}
