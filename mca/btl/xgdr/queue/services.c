/* SPDX-License-Identifier: BSD-3-Clause */
/* The state machines' services, over endpoints, registration caches and CUDA streams. */
#include "mca/btl/xgdr/queue/services.h"

#include <string.h>

#include "mca/btl/xgdr/queue/pools.h"
#include "mca/btl/xgdr/queue/queue.h"

#define TARGET_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

static xgdr_queue_t *queue_of(xgdr_machine_t *machine)
{
    return XGDR_CONTAINER(machine, xgdr_queue_t, machine);
}

static xgdr_private_t *private_of(xgdr_transfer_t *transfer)
{
    return (xgdr_private_t *)transfer;
}

static void fail(xgdr_machine_t *machine, const xhd_reason_t *cause)
{
    if (xgdr_set_fault(machine, XGDR_LOCAL_FAULT)) {
        queue_of(machine)->trouble = *cause;
    }
}

/* xgdr_stripes_check() does the rest, which a completion's handler may not. */
static void lose(xgdr_machine_t *machine, xgdr_endpoint_t *endpoint)
{
    xgdr_stripes_t *stripes = &queue_of(machine)->stripes;

    stripes->lost = stripes->lost != NULL ? stripes->lost : endpoint;
    xgdr_set_fault(machine, XGDR_PEER_LOST);
}

/* Nothing will tell the queue when a "no" of this kind turns into a "yes". */
static bool polled(xgdr_machine_t *machine, bool answer)
{
    queue_of(machine)->may_move |= !answer;
    return answer;
}

static xgdr_endpoint_t *endpoint_of(xgdr_machine_t *machine, const xgdr_transfer_t *transfer,
                                    int stripe)
{
    const xgdr_stripes_t *stripes = &queue_of(machine)->stripes;

    return transfer->sending ? stripes->out[stripe] : stripes->in[stripe];
}

/* ---- The wire ---- */

void xgdr_tell(xgdr_machine_t *machine, xgdr_header_t header, const char *payload)
{
    xgdr_queue_t *queue = queue_of(machine);

    header.to = queue->name.peer;
    header.from = queue->name.own;
    xgdr_post_message(queue->endpoint, &header, payload);
    if (payload != NULL && queue->endpoint->state == XGDR_FAILED) {
        lose(machine, queue->endpoint);
    }
}

bool xgdr_can_send_short(xgdr_machine_t *machine, size_t bytes)
{
    xgdr_endpoint_t *endpoint = queue_of(machine)->endpoint;

    return polled(machine, xgdr_is_clear(endpoint) &&
                               xgdr_pool_has_spare(xgdr_pool_for_leaving(endpoint, bytes)));
}

static xgdr_keys_t keys_of(xgdr_transfer_t *transfer, xgdr_chunk_t *chunk)
{
    if (chunk != NULL && chunk->stage != NULL) {
        const struct ibv_mr *mr =
            XGDR_CONTAINER(chunk, xgdr_descriptor_t, chunk)->work.task.item.mr;

        return (xgdr_keys_t){mr->rkey, true, mr->lkey, NULL};
    }
    return *private_of(transfer)->keys[chunk != NULL ? chunk->stripe : transfer->stripe];
}

static void chunk_written(xgdr_work_t *work, bool succeeded)
{
    xgdr_descriptor_t *descriptor = (xgdr_descriptor_t *)work;
    xgdr_queue_t *queue = queue_of(descriptor->machine);

    if (!succeeded) {
        lose(descriptor->machine, queue->stripes.out[descriptor->chunk.stripe]);
    }
    queue->may_move = true;
    xgdr_mark_written(descriptor->machine, &descriptor->chunk);
    xgdr_return_chunk(&descriptor->chunk);
}

void xgdr_write(xgdr_machine_t *machine, xgdr_chunk_t *chunk)
{
    xgdr_descriptor_t *descriptor = XGDR_CONTAINER(chunk, xgdr_descriptor_t, chunk);

    descriptor->machine = machine;
    descriptor->work.request = (struct xgdr_request){
        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
        .kind = XGDR_CHUNK,
        .label = chunk->target.ticket % XGDR_WAS_ANNOUNCED |
                 (chunk->transfer->announced ? XGDR_WAS_ANNOUNCED : 0),
        .key = keys_of(chunk->transfer, chunk).local,
        .remote_key = chunk->target.key,
        .data = chunk->stage != NULL ? chunk->stage : chunk->transfer->buffer + chunk->offset,
        .bytes = chunk->length,
        .remote = chunk->target.address,
        .done = chunk_written};
    xgdr_count.direct_bytes +=
        chunk->transfer->on_device && chunk->stage == NULL ? chunk->length : 0;
    xgdr_post(queue_of(machine)->stripes.out[chunk->stripe], &descriptor->work);
}

/* ---- Memory ---- */

static xgdr_keys_t *acquire(xgdr_rail_t *rail, xgdr_transfer_t *transfer, xhd_reason_t *why_not)
{
    if (!transfer->on_device) {
        return xgdr_host_acquire(&rail->domain, transfer->buffer, transfer->bytes,
                                 transfer->sending ? XGDR_SOURCE : XGDR_CHUNK_TARGET,
                                 transfer->sending ? 0 : MCA_RCACHE_ACCESS_REMOTE_WRITE, why_not);
    }
    xgdr_region_t *region =
        xgdr_region_acquire(rail, xgdr_operation_of(transfer)->context, transfer->buffer,
                            transfer->bytes, transfer->sending ? 0 : TARGET_ACCESS, why_not);

    return region != NULL ? xgdr_region_keys(region) : NULL;
}

bool xgdr_register_buffer(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    xgdr_keys_t **keys = &private_of(transfer)->keys[transfer->stripe];
    xhd_reason_t why_not;

    if (*keys == NULL) {
        *keys = acquire(endpoint_of(machine, transfer, transfer->stripe)->rail, transfer, &why_not);
    }
    if (*keys != NULL) {
        return true;
    }
    if (strcmp(xgdr_staging_reason.text, why_not.text) != 0) {
        xgdr_staging_reason = why_not;
        xhd_note("%s memory was staged: %s", transfer->on_device ? "device" : "host", why_not.text);
    }
    return false;
}

xgdr_target_t xgdr_target_of(xgdr_machine_t *machine, xgdr_transfer_t *transfer,
                             xgdr_chunk_t *chunk)
{
    return (xgdr_target_t){(uintptr_t)(chunk != NULL ? chunk->stage : transfer->buffer),
                           keys_of(transfer, chunk).remote, queue_of(machine)->ticket};
}

static xgdr_pool_t *pool_for_chunk(xgdr_machine_t *machine, const xgdr_transfer_t *transfer)
{
    xgdr_pools_t *pools = xgdr_pools_of(endpoint_of(machine, transfer, transfer->stripe));

    if (!transfer->staged) {
        return &pools->small;
    }
    return transfer->sending ? &pools->stages_out : &pools->stages_in;
}

static bool has_stream(xgdr_machine_t *machine, xgdr_private_t *own)
{
    xhd_reason_t why_not = {"a buffer with a CUDA context is not device memory"};

    if (own->stream == NULL &&
        (!xhd_gpu_locate(own->transfer.buffer, &own->gpu, &why_not) || own->gpu == NULL ||
         (own->stream = xhd_queue_borrow(own->gpu, &why_not)) == NULL)) {
        fail(machine, &why_not);
    }
    return own->stream != NULL;
}

bool xgdr_can_borrow_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    return polled(machine, xgdr_pool_has_spare(pool_for_chunk(machine, transfer))) &&
           (!transfer->staged || !transfer->on_device || has_stream(machine, private_of(transfer)));
}

xgdr_chunk_t *xgdr_borrow_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    xhd_reason_t cannot_fail;
    xgdr_descriptor_t *descriptor =
        xgdr_pool_borrow(pool_for_chunk(machine, transfer), &cannot_fail);

    descriptor->chunk.stage = transfer->staged ? descriptor->work.task.item.buffer : NULL;
    if (transfer->staged && transfer->on_device) {
        xhd_gpu_pin(private_of(transfer)->gpu, descriptor->chunk.stage, xgdr_stage_bytes());
    }
    return &descriptor->chunk;
}

void xgdr_return_chunk(xgdr_chunk_t *chunk)
{
    xgdr_pool_return(&XGDR_CONTAINER(chunk, xgdr_descriptor_t, chunk)->work.task.item);
}

/* Copied out of the receive buffer, so that a queue which is behind costs other queues nothing. */
xgdr_message_t *xgdr_borrow_message(xgdr_machine_t *machine, const char *payload, size_t bytes)
{
    xhd_reason_t why_not;
    xgdr_message_record_t *record = xgdr_pool_borrow(xgdr_pool_for_arrived(bytes), &why_not);

    if (record == NULL) {
        fail(machine, &why_not);
        return NULL;
    }
    record->message.payload = record->item.buffer;
    if (bytes > 0) {
        memcpy(record->message.payload, payload, bytes);
        xgdr_count_copy(bytes);
    }
    return &record->message;
}

void xgdr_return_message(xgdr_message_t *message)
{
    xgdr_pool_return(&XGDR_CONTAINER(message, xgdr_message_record_t, message)->item);
}

/* ---- The GPU ---- */

bool xgdr_event_is_over(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    const xgdr_operation_t *operation = xgdr_operation_of(transfer);
    xhd_reason_t why_not;
    bool passed;

    if (xgdr_event_query(operation->context, operation->event, &passed, &why_not)) {
        return polled(machine, passed);
    }
    fail(machine, &why_not);
    return true;
}

uint64_t xgdr_start_copy(xgdr_machine_t *machine, xgdr_transfer_t *transfer, char *to,
                         const char *from, size_t bytes)
{
    xgdr_private_t *own = private_of(transfer);

    xgdr_count.staged_bytes += transfer->staged ? bytes : 0;
    if (!transfer->on_device) {
        memcpy(to, from, bytes);
        xgdr_count_copy(bytes);
    } else if (has_stream(machine, own)) {
        xhd_queue_copy(own->stream, to, from, bytes);
        return xhd_queue_mark(own->stream);
    }
    return 0;
}

bool xgdr_copy_is_over(xgdr_machine_t *machine, xgdr_transfer_t *transfer, uint64_t copy)
{
    xgdr_private_t *own = private_of(transfer);
    xhd_reason_t why_not;

    if (own->stream == NULL || xhd_queue_reached(own->stream, copy)) {
        return true;
    }
    if (xhd_queue_failure(own->stream) == NULL) {
        return polled(machine, false);
    }
    xhd_explain(&why_not, "%s", xhd_queue_failure(own->stream));
    fail(machine, &why_not);

    /* Its events no longer tell when the GPU lets go of the stages, but returning it waits. */
    xhd_queue_return(own->stream);
    own->stream = NULL;
    return true;
}

static void flushed(xgdr_work_t *work, bool succeeded)
{
    xgdr_descriptor_t *descriptor = (xgdr_descriptor_t *)work;

    if (!succeeded) {
        fail(descriptor->machine,
             &(xhd_reason_t){"the RDMA read that flushes the GPU's memory has failed"});
    }
    descriptor->chunk.transfer->in_flight--;
    queue_of(descriptor->machine)->may_move = true;
    xgdr_pool_return(&work->task.item);
}

static void flush_region(xgdr_machine_t *machine, xgdr_transfer_t *transfer, xgdr_region_t *region)
{
    xgdr_endpoint_t *loopback = NULL;
    xhd_reason_t why_not;

    if (!xgdr_region_flush(region, xgdr_operation_of(transfer)->context, &loopback, &why_not)) {
        fail(machine, &why_not);
    }
    if (loopback == NULL) {
        return;
    }
    xgdr_descriptor_t *descriptor = xgdr_pool_borrow(&xgdr_pools_of(loopback)->small, &why_not);
    if (descriptor == NULL) {
        fail(machine, &why_not);
        return;
    }
    descriptor->machine = machine;
    descriptor->chunk.transfer = transfer;
    descriptor->work.request = xgdr_flush_request(&descriptor->work, xgdr_region_keys(region),
                                                  transfer->buffer + transfer->bytes, flushed);
    transfer->in_flight++;
    xgdr_post(loopback, &descriptor->work);
}

/* A read pushes on only what its own NIC has written. */
void xgdr_flush(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    bool is_direct = false;

    for (int stripe = 0; stripe < XGDR_MAX_STRIPES && !transfer->staged; stripe++) {
        const xgdr_keys_t *keys = private_of(transfer)->keys[stripe];

        if (keys != NULL && keys->region != NULL) {
            flush_region(machine, transfer, keys->region);
            is_direct = true;
        }
    }
    xgdr_count.direct_bytes += is_direct ? transfer->bytes : 0;
}

/* ---- The end ---- */

void xgdr_finish(xgdr_machine_t *machine, xgdr_transfer_t *transfer, xgdr_fault_t fault)
{
    xgdr_queue_t *queue = queue_of(machine);
    xgdr_private_t *own = private_of(transfer);

    for (int stripe = 0; stripe < XGDR_MAX_STRIPES; stripe++) {
        if (own->keys[stripe] != NULL) {
            xgdr_keys_release(endpoint_of(machine, transfer, stripe)->rail, own->keys[stripe]);
        }
    }
    if (own->stream != NULL) {
        xhd_queue_return(own->stream);
    }
    own->status = fault == XGDR_SOUND ? OPAL_SUCCESS : xgdr_queue_report(queue, transfer, fault);
    xgdr_operation_of(transfer)->staged = transfer->staged;
    xgdr_fifo_push(&xgdr_finished, transfer);
}
