/* SPDX-License-Identifier: BSD-3-Clause */
/* The state machines' services, over endpoints, registration caches and CUDA streams. */
#include "mca/btl/xgdr/queue/queue.h"

#include <string.h>

#include "mpi.h"

#define NOTE_BYTES 256
#define NOTE_BATCH 128
#define SHORT_BATCH 16
#define SHORT_LIMIT 128
#define TARGET_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

_Static_assert(sizeof(xgdr_note_t) <= XGDR_HEADROOM, "a short payload must fit behind its note");

/* A note, a chunk or a flush. */
typedef struct {
    xgdr_work_t work;
    xgdr_queue_t *queue;
    xgdr_chunk_t chunk;
} parcel_t;

typedef struct {
    xgdr_item_t item;
    xgdr_letter_t letter;
} envelope_t;

/* Of one rail. Peers may write to the incoming stages only. */
typedef struct {
    xgdr_pool_t notes, shorts, stages_out, stages_in;
} stock_t;

static stock_t stocks[XGDR_MAX_PORTS];
static xgdr_pool_t bare_letters, full_letters;

xhd_reason_t xgdr_staging_reason;

static xgdr_queue_t *queue_of(xgdr_machine_t *machine)
{
    return XGDR_CONTAINER(machine, xgdr_queue_t, machine);
}

static xgdr_private_t *private_of(xgdr_transfer_t *transfer)
{
    return (xgdr_private_t *)transfer;
}

static stock_t *stock_of(const xgdr_endpoint_t *endpoint)
{
    return &stocks[endpoint->rail->index];
}

static void fail(xgdr_machine_t *machine, const xhd_reason_t *cause)
{
    if (machine->fault == XGDR_SOUND) {
        queue_of(machine)->trouble = *cause;
    }
    xgdr_machine_break(machine, XGDR_LOCAL_FAULT);
}

/* A pool that cannot grow makes do with what it has, which is never nothing. */
static bool has_spare(xgdr_pool_t *pool)
{
    xhd_reason_t why_not;

    if (pool->idle != NULL || xgdr_pool_grow(pool, &why_not)) {
        return true;
    }
    pool->limit = pool->capacity;
    return false;
}

/* ---- The wire ---- */

static xgdr_pool_t *pool_for_note(const xgdr_endpoint_t *endpoint, size_t payload_bytes)
{
    stock_t *stock = stock_of(endpoint);

    return sizeof(xgdr_note_t) + payload_bytes <= NOTE_BYTES ? &stock->notes : &stock->shorts;
}

/* Queues find out for themselves that their endpoint has failed. */
static void note_sent(xgdr_work_t *work, __attribute__((unused)) bool succeeded)
{
    xgdr_pool_return(&work->task.item);
}

void xgdr_post_note(xgdr_endpoint_t *endpoint, const xgdr_note_t *note, const char *payload)
{
    const size_t header_bytes = xgdr_note_bytes(note->kind);
    const size_t payload_bytes = payload != NULL ? note->bytes : 0;
    xgdr_work_t *work = NULL;
    xhd_reason_t why_not;

    if (xgdr_services_prepare(endpoint->rail, &why_not)) {
        work = xgdr_pool_borrow(pool_for_note(endpoint, payload_bytes), &why_not);
    }
    if (work == NULL) {
        xgdr_endpoint_fail(endpoint, why_not.text);
        return;
    }
    const xgdr_item_t *item = &work->task.item;

    memcpy(item->buffer, note, sizeof *note);
    if (payload != NULL) {
        memcpy(item->buffer + header_bytes, payload, payload_bytes);
        xgdr_count_copy(payload_bytes);
    }
    xgdr_count.round_trips += note->kind == XGDR_ANNOUNCE;
    work->request = (struct xgdr_request){.opcode = IBV_WR_SEND_WITH_IMM,
                                          .kind = XGDR_NOTE,
                                          .label = note->kind,
                                          .key = item->mr->lkey,
                                          .data = item->buffer,
                                          .bytes = header_bytes + payload_bytes,
                                          .done = note_sent};
    xgdr_endpoint_post(endpoint, work);
}

void xgdr_tell(xgdr_machine_t *machine, xgdr_note_t note, const char *payload)
{
    xgdr_queue_t *queue = queue_of(machine);

    note.to = queue->name.peer;
    note.from = queue->name.own;
    xgdr_post_note(queue->endpoint, &note, payload);
    if (payload != NULL && queue->endpoint->state == XGDR_FAILED) {
        xgdr_machine_sever(machine);
    }
}

bool xgdr_can_send_short(xgdr_machine_t *machine, size_t bytes)
{
    xgdr_endpoint_t *endpoint = queue_of(machine)->endpoint;

    return xgdr_endpoint_is_clear(endpoint) && has_spare(pool_for_note(endpoint, bytes));
}

static xgdr_keys_t keys_of(xgdr_transfer_t *transfer, xgdr_chunk_t *chunk)
{
    const xgdr_private_t *own = private_of(transfer);

    if (chunk != NULL && chunk->stage != NULL) {
        const struct ibv_mr *mr = XGDR_CONTAINER(chunk, parcel_t, chunk)->work.task.item.mr;

        return (xgdr_keys_t){mr->rkey, true, mr->lkey, NULL};
    }
    return own->region != NULL ? *xgdr_region_keys(own->region) : *own->host_keys;
}

static void chunk_written(xgdr_work_t *work, bool succeeded)
{
    parcel_t *parcel = (parcel_t *)work;

    if (!succeeded) {
        xgdr_machine_sever(&parcel->queue->machine);
    }
    xgdr_machine_written(&parcel->queue->machine, &parcel->chunk);
}

void xgdr_write(xgdr_machine_t *machine, xgdr_chunk_t *chunk)
{
    parcel_t *parcel = XGDR_CONTAINER(chunk, parcel_t, chunk);

    parcel->queue = queue_of(machine);
    parcel->work.request = (struct xgdr_request){
        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
        .kind = XGDR_CHUNK,
        .label = chunk->target.ticket & ((1 << XGDR_LABEL_BITS) - 1),
        .key = keys_of(chunk->transfer, chunk).local,
        .remote_key = chunk->target.key,
        .data = chunk->stage != NULL ? chunk->stage : chunk->transfer->buffer + chunk->offset,
        .bytes = chunk->length,
        .remote = chunk->target.address,
        .done = chunk_written};
    xgdr_endpoint_post(parcel->queue->endpoint, &parcel->work);
}

/* ---- Memory ---- */

bool xgdr_register_buffer(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    xgdr_rail_t *rail = queue_of(machine)->endpoint->rail;
    xgdr_private_t *own = private_of(transfer);
    xhd_reason_t why_not;

    if (transfer->on_device) {
        own->region =
            xgdr_region_acquire(rail, xgdr_operation_of(transfer)->context, transfer->buffer,
                                transfer->bytes, transfer->sending ? 0 : TARGET_ACCESS, &why_not);
    } else {
        own->host_keys =
            xgdr_host_acquire(&rail->domain, transfer->buffer, transfer->bytes,
                              transfer->sending ? 0 : MCA_RCACHE_ACCESS_REMOTE_WRITE, &why_not);
    }
    if (own->region != NULL || own->host_keys != NULL) {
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
    stock_t *stock = stock_of(queue_of(machine)->endpoint);

    if (!transfer->staged) {
        return &stock->notes;
    }
    return transfer->sending ? &stock->stages_out : &stock->stages_in;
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
    return has_spare(pool_for_chunk(machine, transfer)) &&
           (!transfer->staged || !transfer->on_device || has_stream(machine, private_of(transfer)));
}

xgdr_chunk_t *xgdr_borrow_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    xhd_reason_t cannot_fail;
    parcel_t *parcel = xgdr_pool_borrow(pool_for_chunk(machine, transfer), &cannot_fail);

    parcel->chunk.stage = transfer->staged ? parcel->work.task.item.buffer : NULL;
    if (transfer->staged && transfer->on_device) {
        xhd_gpu_pin(private_of(transfer)->gpu, parcel->chunk.stage, machine->staging_size);
    }
    return &parcel->chunk;
}

void xgdr_return_chunk(xgdr_chunk_t *chunk)
{
    xgdr_pool_return(&XGDR_CONTAINER(chunk, parcel_t, chunk)->work.task.item);
}

/* Copied out of the receive buffer, so that a queue which is behind costs other queues nothing. */
xgdr_letter_t *xgdr_borrow_letter(xgdr_machine_t *machine, const char *payload, size_t bytes)
{
    xhd_reason_t why_not;
    envelope_t *envelope =
        xgdr_pool_borrow(bytes <= NOTE_BYTES ? &bare_letters : &full_letters, &why_not);

    if (envelope == NULL) {
        fail(machine, &why_not);
        return NULL;
    }
    envelope->letter.payload = envelope->item.buffer;
    if (bytes > 0) {
        memcpy(envelope->letter.payload, payload, bytes);
        xgdr_count_copy(bytes);
    }
    return &envelope->letter;
}

void xgdr_return_letter(xgdr_letter_t *letter)
{
    xgdr_pool_return(&XGDR_CONTAINER(letter, envelope_t, letter)->item);
}

/* ---- The GPU ---- */

bool xgdr_event_is_over(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    const xgdr_operation_t *operation = xgdr_operation_of(transfer);
    xhd_reason_t why_not;
    bool passed;

    if (xgdr_event_query(operation->context, operation->event, &passed, &why_not)) {
        return passed;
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
    xhd_queue_t *stream = private_of(transfer)->stream;
    xhd_reason_t why_not;

    if (stream == NULL || xhd_queue_reached(stream, copy)) {
        return true;
    }
    if (xhd_queue_failure(stream) == NULL) {
        return false;
    }
    /* Its events no longer tell when the GPU lets go of the stages. */
    xhd_queue_finish(stream, &why_not);
    fail(machine, &why_not);
    return true;
}

static void flushed(xgdr_work_t *work, bool succeeded)
{
    parcel_t *parcel = (parcel_t *)work;

    private_of(parcel->chunk.transfer)->flush_failed = !succeeded;
    parcel->chunk.transfer->in_flight--;
    xgdr_pool_return(&work->task.item);
}

void xgdr_flush(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    xgdr_region_t *region = private_of(transfer)->region;
    xgdr_endpoint_t *loopback = NULL;
    xhd_reason_t why_not;

    if (region != NULL &&
        !xgdr_region_flush(region, xgdr_operation_of(transfer)->context, &loopback, &why_not)) {
        fail(machine, &why_not);
    }
    if (loopback == NULL) {
        return;
    }
    parcel_t *parcel = xgdr_pool_borrow(&stock_of(loopback)->notes, &why_not);
    if (parcel == NULL) {
        fail(machine, &why_not);
        return;
    }
    parcel->chunk.transfer = transfer;
    parcel->work.request = xgdr_flush_request(&parcel->work, xgdr_region_keys(region),
                                              transfer->buffer + transfer->bytes, flushed);
    transfer->in_flight++;
    xgdr_endpoint_post(loopback, &parcel->work);
}

/* ---- The end ---- */

/* One message for a channel, whose user then knows that all of it has failed. */
static int report(xgdr_queue_t *queue, const xgdr_transfer_t *transfer, xgdr_fault_t fault)
{
    const struct {
        int status;
        const char *cause;
    } faults[] = {
        [XGDR_BROKEN_BY_USER] = {OPAL_ERROR, "the channel has been broken"},
        [XGDR_LOCAL_FAULT] = {OPAL_ERROR, queue->trouble.text},
        [XGDR_PEER_FAULT] = {OPAL_ERR_PROC_ABORTED, "that rank has failed"},
        [XGDR_PEER_LOST] = {OPAL_ERR_UNREACH, queue->endpoint->trouble.text},
        [XGDR_MISMATCH] = {MPI_ERR_TRUNCATE, "it uses another length or stamp"},
        [XGDR_BAD_NOTE] = {OPAL_ERROR,
                           "it broke the protocol with a length or a number that does not fit"}};
    xgdr_channel_t *channel = queue->channel;

    if (channel->failure.text[0] == '\0') {
        xhd_explain(&channel->failure, "with rank %d: %.100s", queue->rank, faults[fault].cause);
    }
    if (channel->quiet || channel->reported || fault == XGDR_PEER_FAULT || fault == XGDR_MISMATCH) {
        return faults[fault].status;
    }
    channel->reported = true;
    if (fault == XGDR_PEER_LOST) {
        xgdr_endpoint_report(queue->endpoint);
    } else {
        xhd_error(OPAL_ERROR, "cannot %s rank %d: %s",
                  transfer->sending ? "send to" : "receive from", queue->rank, faults[fault].cause);
    }
    return faults[fault].status;
}

void xgdr_finish(xgdr_machine_t *machine, xgdr_transfer_t *transfer, xgdr_fault_t fault)
{
    xgdr_queue_t *queue = queue_of(machine);
    xgdr_private_t *own = private_of(transfer);

    /* Not found earlier, because a completion's handler may not tell the peer. */
    if (own->flush_failed) {
        fail(machine, &(xhd_reason_t){"the RDMA read that flushes the GPU's memory has failed"});
        fault = machine->fault;
    }
    if (own->region != NULL) {
        xgdr_count.direct_bytes += transfer->moved;
        xgdr_region_release(own->region);
    }
    if (own->host_keys != NULL) {
        xgdr_host_release(&queue->endpoint->rail->domain, own->host_keys);
    }
    if (own->stream != NULL) {
        xhd_queue_return(own->stream);
    }
    own->status = fault == XGDR_SOUND ? OPAL_SUCCESS : report(queue, transfer, fault);
    xgdr_operation_of(transfer)->staged = transfer->staged;
    xgdr_fifo_push(&xgdr_finished, transfer);
}

/* ---- Pools ---- */

static xgdr_pool_t parcels(xgdr_rail_t *rail, size_t bytes, int batch, unsigned access)
{
    return (xgdr_pool_t){.domain = &rail->domain,
                         .access = access,
                         .record_bytes = sizeof(parcel_t),
                         .buffer_bytes = bytes,
                         .batch = batch};
}

static xgdr_pool_t envelopes(size_t bytes, int batch)
{
    return (xgdr_pool_t){.record_bytes = sizeof(envelope_t), .buffer_bytes = bytes, .batch = batch};
}

static void free_stages(xgdr_pool_t *pool)
{
    for (xgdr_link_t *idle = pool->idle; idle != NULL; idle = idle->next) {
        xhd_gpu_unpin(((xgdr_item_t *)idle)->buffer);
    }
    xgdr_pool_free(pool);
}

static void free_stock(stock_t *stock)
{
    xgdr_pool_free(&stock->notes);
    xgdr_pool_free(&stock->shorts);
    free_stages(&stock->stages_out);
    free_stages(&stock->stages_in);
}

bool xgdr_services_prepare(xgdr_rail_t *rail, xhd_reason_t *why_not)
{
    stock_t *stock = &stocks[rail->index];

    if (stock->shorts.capacity > 0) {
        return true;
    }
    if (bare_letters.capacity == 0 && full_letters.capacity == 0) {
        bare_letters = envelopes(NOTE_BYTES, NOTE_BATCH);
        full_letters = envelopes(xgdr_settings.max_send_size, SHORT_BATCH);
    }
    *stock = (stock_t){
        .notes = parcels(rail, NOTE_BYTES, NOTE_BATCH, IBV_ACCESS_LOCAL_WRITE),
        .shorts = parcels(rail, sizeof(xgdr_note_t) + xgdr_settings.short_size, SHORT_BATCH, 0),
        .stages_out = parcels(rail, xgdr_settings.staging_size, 1, 0),
        .stages_in = parcels(rail, xgdr_settings.staging_size, 1,
                             IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)};
    stock->shorts.limit = SHORT_LIMIT;

    /* The first stages now: when they are needed, no more memory may be left to lock. */
    if (xgdr_pool_grow(&stock->notes, why_not) && xgdr_pool_grow(&stock->shorts, why_not) &&
        xgdr_pool_grow(&stock->stages_out, why_not) && xgdr_pool_grow(&stock->stages_in, why_not)) {
        return true;
    }
    free_stock(stock);
    return false;
}

void xgdr_services_free(void)
{
    for (stock_t *stock = stocks; stock < stocks + XGDR_MAX_PORTS; stock++) {
        free_stock(stock);
    }
    xgdr_pool_free(&bare_letters);
    xgdr_pool_free(&full_letters);
    xhd_gpu_stop();
}
