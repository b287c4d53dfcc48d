/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/unit/xgdr_world.h"

#include <stdlib.h>
#include <string.h>

world_t world;

typedef struct {
    xgdr_link_t link;
    xgdr_chunk_t *chunk; /* a write; else a header */
    xgdr_header_t header;
    char payload[MOST_BYTES];
    size_t payload_bytes;
} packet_t;

typedef struct {
    xgdr_link_t link;
    operation_t *operation;
    char *to;
    const char *from;
    size_t bytes;
} copy_t;

typedef struct {
    xgdr_chunk_t chunk;
    end_t *end;
    char stage[MOST_BYTES];
} chunk_t;

typedef struct {
    xgdr_message_t message;
    char payload[MOST_BYTES];
} message_t;

static end_t *end_of(xgdr_machine_t *machine)
{
    return (end_t *)machine;
}

static operation_t *operation_of(xgdr_transfer_t *transfer)
{
    return (operation_t *)transfer;
}

static void *zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);

    if (memory == NULL) {
        abort();
    }
    return memory;
}

static bool fails(xgdr_machine_t *machine)
{
    const bool failing = world.fault_odds > 0 && random_below(&world.seed, world.fault_odds) == 0;

    if (failing) {
        xgdr_set_fault(machine, XGDR_LOCAL_FAULT);
    }
    return failing;
}

static void assert_usable(const operation_t *operation)
{
    assert_false(operation->event_pending);
    assert_int_equal(operation->callbacks, 0);
}

static void assert_writable(end_t *end, const operation_t *receive)
{
    const operation_t *send = &end->peer->operations[true][receive - end->operations[false]];

    assert_usable(receive);
    assert_int_equal(receive->transfer.stamp, send->transfer.stamp);
}

/* ---- The wire ---- */

void xgdr_tell(xgdr_machine_t *machine, xgdr_header_t header, const char *payload)
{
    packet_t *packet = zeroed(sizeof *packet);

    if (payload != NULL) {
        assert_usable(XGDR_CONTAINER(payload, operation_t, memory));
        packet->payload_bytes = header.bytes;
        memcpy(packet->payload, payload, header.bytes);
    }
    packet->header = header;
    world.headers[header.kind]++;
    xgdr_fifo_push(&end_of(machine)->wires[0], packet);
}

bool xgdr_can_send_short(xgdr_machine_t *machine, size_t bytes)
{
    assert_in_range(bytes, 1, machine->short_size);
    return !fails(machine) && xgdr_fifo_first(&end_of(machine)->completions) == NULL;
}

void xgdr_write(xgdr_machine_t *machine, xgdr_chunk_t *chunk)
{
    operation_t *send = operation_of(chunk->transfer);
    packet_t *packet = zeroed(sizeof *packet);

    assert_usable(send);
    assert_int_equal(machine->fault, XGDR_SOUND);
    assert_in_range(chunk->length, 1, machine->chunk_size);
    assert_true(chunk->stage != NULL || (send->registered >> chunk->stripe & 1));
    send->holders++;
    packet->chunk = chunk;
    world.writes++;
    world.bytes_on[chunk->stripe] += chunk->length;
    xgdr_fifo_push(&end_of(machine)->wires[chunk->stripe], packet);
}

/* The source is read only now, so a buffer that was given back too early shows. */
static void land(end_t *receiver, const xgdr_chunk_t *chunk)
{
    operation_t *receive = &receiver->operations[false][chunk->target.key];
    char *target = (char *)chunk->target.address;

    assert_writable(receiver, receive);
    assert_int_equal(chunk->target.ticket, chunk->stripe);
    if (receive->transfer.staged) {
        assert_non_null(xgdr_fifo_first(&receive->transfer.chunks));
    } else if (receive->transfer.on_device) {
        target = receive->hidden + (target - receive->memory);
    }
    memcpy(target, chunk->stage != NULL ? chunk->stage : chunk->transfer->buffer + chunk->offset,
           chunk->length);
    xgdr_machine_landed(&receiver->machine, chunk->stripe, chunk->length,
                        chunk->transfer->announced);
    world.overtaken +=
        chunk->transfer->announced && receiver->machine.receives.heard <= chunk->transfer->sequence;
}

bool deliver(end_t *sender, int stripe)
{
    packet_t *packet = xgdr_fifo_pop(&sender->wires[stripe]);

    if (packet == NULL) {
        return false;
    }
    /* A packet that nobody acknowledges brings the sender's side down too. */
    sender->is_down |= sender->peer->is_down;
    if (!sender->is_down && packet->chunk != NULL) {
        land(sender->peer, packet->chunk);
    } else if (!sender->is_down) {
        xgdr_machine_hear(&sender->peer->machine, &packet->header, packet->payload,
                          packet->payload_bytes);
    }
    xgdr_fifo_push(&sender->completions, packet);
    return true;
}

bool complete(end_t *end)
{
    packet_t *packet = xgdr_fifo_pop(&end->completions);

    if (packet == NULL) {
        return false;
    }
    if (packet->chunk != NULL) {
        operation_of(packet->chunk->transfer)->holders--;
        xgdr_mark_written(&end->machine, packet->chunk);
        xgdr_return_chunk(packet->chunk);
    }
    free(packet);
    return true;
}

/* ---- Memory ---- */

bool xgdr_register_buffer(__attribute__((unused)) xgdr_machine_t *machine,
                          xgdr_transfer_t *transfer)
{
    operation_t *operation = operation_of(transfer);
    const unsigned granted = operation->registrable & 1U << transfer->stripe;

    world.borrowed += (granted & ~operation->registered) != 0;
    operation->registered |= granted;
    return granted != 0;
}

xgdr_target_t xgdr_target_of(__attribute__((unused)) xgdr_machine_t *machine,
                             xgdr_transfer_t *transfer, xgdr_chunk_t *chunk)
{
    assert_usable(operation_of(transfer));
    assert_true(chunk != NULL || (operation_of(transfer)->registered >> transfer->stripe & 1));
    return (xgdr_target_t){.address = (uintptr_t)(chunk != NULL ? chunk->stage : transfer->buffer),
                           .key = transfer->sequence,
                           .ticket = transfer->stripe};
}

/* Receives never run short: as in the product, they do not share the sends' chunks. */
bool xgdr_can_borrow_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    return !fails(machine) && (!transfer->sending || end_of(machine)->spare_chunks > 0);
}

xgdr_chunk_t *xgdr_borrow_chunk(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    chunk_t *chunk = zeroed(sizeof *chunk);

    assert_true(machine->sends.staging <= XGDR_STAGING_DEPTH &&
                machine->receives.staging <= XGDR_STAGING_DEPTH);
    chunk->end = end_of(machine);
    chunk->end->spare_chunks -= transfer->sending;
    assert_true(chunk->end->spare_chunks >= 0);
    chunk->chunk.stage = transfer->staged ? chunk->stage : NULL;
    world.borrowed++;
    return &chunk->chunk;
}

static void assert_no_copy_uses(const char *memory)
{
    for (int i = 0; i < 2; i++) {
        XGDR_FOREACH (const copy_t, copy, &world.ends[i].copies) {
            assert_true(copy->to != memory && copy->from != memory);
        }
    }
}

void xgdr_return_chunk(xgdr_chunk_t *returned)
{
    chunk_t *chunk = (chunk_t *)returned;

    assert_no_copy_uses(chunk->stage);
    chunk->end->spare_chunks += returned->transfer->sending;
    world.borrowed--;
    free(chunk);
}

xgdr_message_t *xgdr_borrow_message(xgdr_machine_t *machine, const char *payload, size_t bytes)
{
    if (fails(machine)) {
        return NULL;
    }
    message_t *message = zeroed(sizeof *message);

    message->message.payload = memcpy(message->payload, payload, bytes);
    world.borrowed++;
    return &message->message;
}

void xgdr_return_message(xgdr_message_t *message)
{
    assert_no_copy_uses(message->payload);
    world.borrowed--;
    free(message);
}

/* ---- The GPU ---- */

/* A send's kernel makes the payload. A receive's scribbles on the target, as its last user might.
 */
bool fire_event(operation_t *operation)
{
    if (!operation->event_pending) {
        return false;
    }
    operation->event_pending = false;
    for (size_t i = 0; i < operation->transfer.bytes; i++) {
        operation->memory[i] = operation->transfer.sending ? operation->payload[i] : 0;
    }
    return true;
}

bool xgdr_event_is_over(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    if (fails(machine)) {
        fire_event(operation_of(transfer));
    }
    return !operation_of(transfer)->event_pending;
}

uint64_t xgdr_start_copy(xgdr_machine_t *machine, xgdr_transfer_t *transfer, char *to,
                         const char *from, size_t bytes)
{
    assert_usable(operation_of(transfer));
    if (!transfer->sending) {
        assert_writable(end_of(machine), operation_of(transfer));
    }
    if (!transfer->on_device) {
        memcpy(to, from, bytes);
        return 0;
    }
    if (fails(machine)) {
        return 0;
    }
    copy_t *copy = zeroed(sizeof *copy);

    *copy = (copy_t){.operation = operation_of(transfer), .to = to, .from = from, .bytes = bytes};
    copy->operation->holders++;
    xgdr_fifo_push(&end_of(machine)->copies, copy);
    return ++end_of(machine)->copies_started;
}

bool run_copy(end_t *end)
{
    copy_t *copy = xgdr_fifo_pop(&end->copies);

    if (copy == NULL) {
        return false;
    }
    memcpy(copy->to, copy->from, copy->bytes);
    copy->operation->holders--;
    end->copies_done++;
    free(copy);
    return true;
}

bool xgdr_copy_is_over(xgdr_machine_t *machine, __attribute__((unused)) xgdr_transfer_t *transfer,
                       uint64_t copy)
{
    if (fails(machine)) {
        while (run_copy(end_of(machine))) {
        }
    }
    return copy <= end_of(machine)->copies_done;
}

void xgdr_flush(xgdr_machine_t *machine, xgdr_transfer_t *transfer)
{
    operation_t *receive = operation_of(transfer);

    if (receive->registered && !transfer->staged && transfer->on_device && !fails(machine)) {
        receive->flushing = true;
        transfer->in_flight++;
    }
}

bool end_flush(operation_t *receive)
{
    if (!receive->flushing) {
        return false;
    }
    memcpy(receive->memory, receive->hidden, receive->transfer.bytes);
    receive->flushing = false;
    receive->transfer.in_flight--;
    return true;
}

/* ---- The end ---- */

void xgdr_finish(xgdr_machine_t *machine, xgdr_transfer_t *transfer, xgdr_fault_t fault)
{
    operation_t *operation = operation_of(transfer);
    end_t *end = end_of(machine);

    assert_ptr_equal(operation,
                     &end->operations[transfer->sending][end->finished[transfer->sending]++]);
    assert_true(operation->holders == 0 && !operation->flushing);
    if (transfer->bytes > 0) {
        assert_usable(operation);
    }
    if (fault == XGDR_SOUND && transfer->synchronous && transfer->bytes > 0) {
        assert_true(end->peer->submitted[false] >= end->finished[true]);
    }
    if (fault == XGDR_SOUND && !transfer->sending) {
        assert_memory_equal(operation->memory, operation->payload, transfer->bytes);
    }
    memset(operation->memory, 0, sizeof operation->memory);
    world.borrowed -= __builtin_popcount(operation->registered);
    operation->callbacks++;
    operation->fault = fault;
}
