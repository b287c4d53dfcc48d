/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The task that takes short blocks between groups along their route (algorithm/route.h). Each
 * travels as a record that names its two ends, so a rank can pass on blocks whose counts it does
 * not know. Of a long block only the record's head travels, which tells the receiver its length.
 *
 * A receive must know its length. So a message starts with a part of fixed length, which holds that
 * of the whole, and any rest follows in a second transfer.
 */
#include <stdlib.h>

#include "mca/coll/xhd/request/blocks.h"
#include "mca/coll/xhd/task/task.h"

/* xgdr sends all of the first part, while the PML leaves out what is not used. */
#define FIRST_PART_OVER_XGDR 256

typedef struct {
    int32_t sender, receiver;
    uint64_t bytes;
} record_t;

/* It starts with its length, which counts those 8 bytes too. */
typedef struct {
    char *data;
    size_t bytes;
} message_t;

#define LENGTH_BYTES sizeof(uint64_t)

/* The messages of one round in one direction, one for each peer, and then those records that stay.
 */
typedef struct {
    int count;
    int *peers;
    message_t *messages;
} batch_t;

typedef struct {
    xhd_request_t *request;
    xhd_placement_t placement;
    xhd_route_t route;
    xhd_traffic_t traffic;
    int round;
    int sending, receiving; /* transfers that are under way */
    enum {
        PACKING,
        AWAITING_FIRST_PARTS,
        AWAITING_RESTS,
        UNPACKING
    } state;
    batch_t sent, held;
    xhd_queue_t *queue;
    xhd_mark_t mark;
} router_t;

static xhd_sequence_t *sequence_of(const router_t *router)
{
    return &router->request->comm->sequence;
}

static void *checked(const router_t *router, void *memory)
{
    if (memory == NULL) {
        xhd_fail(sequence_of(router), MPI_ERR_NO_MEM, "cannot make a message: out of memory");
    }
    return memory;
}

static bool has_failed(const router_t *router)
{
    return sequence_of(router)->status != MPI_SUCCESS;
}

static size_t record_bytes(const router_t *router, size_t block_bytes)
{
    return sizeof(record_t) + (block_bytes <= router->request->longest_routed
                                   ? xhd_round_up(block_bytes, _Alignof(record_t))
                                   : 0);
}

static size_t first_part_bytes(const router_t *router, int peer)
{
    return xhd_channel_to(router->request->comm, peer)->class->transport == XHD_PML
               ? XHD_SHORT_PAYLOAD
               : FIRST_PART_OVER_XGDR;
}

static void free_messages(batch_t *batch)
{
    for (int i = 0; batch->messages != NULL && i <= batch->count; i++) {
        free(batch->messages[i].data);
        batch->messages[i] = (message_t){0};
    }
}

/* Visits the records that this rank holds, until the sequence fails. */
static void visit_records(router_t *router, void (*visit)(router_t *router, record_t *record))
{
    for (int i = 0; i <= router->held.count; i++) {
        const message_t *message = &router->held.messages[i];

        for (size_t at = LENGTH_BYTES; at < message->bytes && !has_failed(router);) {
            record_t *record = (record_t *)(message->data + at);

            visit(router, record);
            at += record_bytes(router, record->bytes);
        }
    }
}

/* ---- The first records and the last ---- */

static size_t routed_bytes(const router_t *router, int receiver)
{
    return xhd_placement_group_of(&router->placement, receiver) != router->placement.group
               ? xhd_block_of(&router->traffic.sent, receiver).span.bytes
               : 0;
}

static void convert(router_t *router, const xhd_block_t *block, xhd_packing_t way, record_t *record)
{
    if (record->bytes <= router->request->longest_routed) {
        xhd_block_convert(block, way, (xhd_span_t){0, record->bytes}, (char *)(record + 1));
        router->queue = block->view->queue != NULL ? block->view->queue : router->queue;
    }
}

/* An empty block has no record. */
static void pack(router_t *router)
{
    const xhd_blocks_t *sent = &router->traffic.sent;
    message_t *own = &router->held.messages[0];
    size_t length = LENGTH_BYTES;

    for (int rank = sent->first; rank < sent->end; rank++) {
        const size_t bytes = routed_bytes(router, rank);

        length += bytes > 0 ? record_bytes(router, bytes) : 0;
    }
    *own = (message_t){checked(router, calloc(1, length)), LENGTH_BYTES};
    for (int rank = sent->first; rank < sent->end && own->data != NULL; rank++) {
        if (routed_bytes(router, rank) > 0) {
            const xhd_block_t block = xhd_block_of(sent, rank);
            record_t *record = (record_t *)(own->data + own->bytes);

            *record = (record_t){router->request->comm->rank, rank, block.span.bytes};
            convert(router, &block, XHD_PACK, record);
            own->bytes += record_bytes(router, record->bytes);
        }
    }
}

static void unpack(router_t *router, record_t *record)
{
    xhd_request_t *request = router->request;
    const xhd_blocks_t *received = &router->traffic.received;
    const xhd_block_t block = xhd_block_of(received, record->sender);

    if (record->bytes > block.span.bytes) {
        xhd_fail_for_truncation(sequence_of(router), record->sender, record->bytes,
                                block.span.bytes);
        return;
    }
    convert(router, &block, XHD_UNPACK, record);
    if (record->bytes > request->longest_routed && request->arguments.is_irregular) {
        if (request->long_blocks == NULL) {
            request->long_blocks =
                checked(router, calloc(received->end - received->first, sizeof(size_t)));
        }
        if (request->long_blocks != NULL) {
            request->long_blocks[record->sender - received->first] = record->bytes;
        }
    }
}

/* ---- A round ---- */

static message_t *next_message_of(const router_t *router, const record_t *record)
{
    const batch_t *sent = &router->sent;
    const int holder =
        xhd_route_holder(&router->route, router->round, record->sender, record->receiver);
    int index = 0;

    while (index < sent->count && sent->peers[index] != holder) {
        index++;
    }
    return &sent->messages[index];
}

static void count_record(router_t *router, record_t *record)
{
    next_message_of(router, record)->bytes += record_bytes(router, record->bytes);
}

static void add_record(router_t *router, record_t *record)
{
    message_t *message = next_message_of(router, record);

    memcpy(message->data + message->bytes, record, record_bytes(router, record->bytes));
    message->bytes += record_bytes(router, record->bytes);
}

static void list_peers(router_t *router, batch_t *batch)
{
    batch->count = xhd_route_peers(&router->route, router->round, router->request->comm->rank,
                                   batch == &router->sent, batch->peers);
}

static void sort_records(router_t *router)
{
    batch_t *sent = &router->sent;

    free_messages(sent);
    list_peers(router, sent);
    visit_records(router, count_record);
    for (int i = 0; i <= sent->count && !has_failed(router); i++) {
        const uint64_t length = LENGTH_BYTES + sent->messages[i].bytes;
        const size_t first = i < sent->count ? first_part_bytes(router, sent->peers[i]) : 0;
        const size_t room = xhd_max(length, xhd_max(first, LENGTH_BYTES));

        sent->messages[i] = (message_t){checked(router, malloc(room)), LENGTH_BYTES};
        if (sent->messages[i].data != NULL) {
            memcpy(sent->messages[i].data, &length, LENGTH_BYTES);
            memset(sent->messages[i].data + length, 0, room - length);
        }
    }
    visit_records(router, add_record);
    free_messages(&router->held);
}

/* Starts the transfer of a message's first part, or of its rest. */
static void transfer(router_t *router, const batch_t *batch, int index, bool is_rest)
{
    const message_t *message = &batch->messages[index];
    const int peer = batch->peers[index];
    const size_t first = first_part_bytes(router, peer), used = xhd_min(message->bytes, first);

    if (!is_rest || message->bytes > first) {
        xhd_channel_start(
            xhd_channel_to(router->request->comm, peer),
            &(xhd_transfer_t){.sending = batch == &router->sent,
                              .peer = peer,
                              .data = xhd_displace(message->data, is_rest ? first : 0),
                              .bytes = is_rest ? message->bytes - first : first,
                              .padding = first - used,
                              .outstanding =
                                  batch == &router->sent ? &router->sending : &router->receiving});
    }
}

static void start_round(router_t *router)
{
    batch_t *sent = &router->sent, *held = &router->held;

    sort_records(router);
    list_peers(router, held);
    held->messages[held->count] = sent->messages[sent->count];
    sent->messages[sent->count] = (message_t){0};
    for (int i = 0; i < sent->count; i++) {
        transfer(router, sent, i, false);
        transfer(router, sent, i, true);
    }
    for (int i = 0; i < held->count && !has_failed(router); i++) {
        const size_t first = first_part_bytes(router, held->peers[i]);

        held->messages[i] = (message_t){checked(router, malloc(first)), first};
        transfer(router, held, i, false);
    }
    router->state = AWAITING_FIRST_PARTS;
}

static void receive_rests(router_t *router)
{
    batch_t *held = &router->held;

    for (int i = 0; i < held->count; i++) {
        message_t *message = &held->messages[i];
        const uint64_t length = *(uint64_t *)message->data;
        char *whole = length > message->bytes ? checked(router, realloc(message->data, length))
                                              : message->data;

        if (whole != NULL) {
            *message = (message_t){whole, length};
            transfer(router, held, i, true);
        }
    }
    router->state = AWAITING_RESTS;
}

static void end_round(router_t *router)
{
    if (++router->round < xhd_route_rounds(&router->route)) {
        start_round(router);
        return;
    }
    router->queue = NULL;
    visit_records(router, unpack);
    router->mark = xhd_mark(router->queue);
    router->state = UNPACKING;
}

/* ---- The task ---- */

static bool is_needed(const xhd_request_t *request)
{
    return request->is_routed;
}

static bool make_batch(router_t *router, batch_t *batch)
{
    const size_t most = xhd_route_most_peers(&router->route) + 1;

    batch->messages = checked(router, calloc(most, sizeof *batch->messages + sizeof *batch->peers));
    batch->peers =
        (int *)xhd_displace(batch->messages, (ptrdiff_t)(most * sizeof *batch->messages));
    return batch->messages != NULL;
}

static bool start(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    router_t *router = task->state;

    router->request = request;
    router->placement = xhd_placement_of_blocks(request->comm);
    router->route = xhd_route_for(&router->placement, &request->arguments);
    router->traffic = xhd_traffic_of(request->comm, &request->arguments, &request->send.view,
                                     &request->receive.view);
    if (make_batch(router, &router->sent) && make_batch(router, &router->held)) {
        pack(router);
        router->mark = xhd_mark(router->queue);
    }
    return true;
}

static bool progress(xhd_task_t *task)
{
    router_t *router = task->state;

    if (router->receiving > 0 || (router->state == AWAITING_RESTS && router->sending > 0) ||
        !xhd_reached(router->queue, router->mark)) {
        return false;
    }
    switch (router->state) {
    case PACKING:
        start_round(router);
        break;
    case AWAITING_FIRST_PARTS:
        receive_rests(router);
        break;
    case AWAITING_RESTS:
        end_round(router);
        break;
    case UNPACKING:
        task->finished = 1;
        break;
    }
    return true;
}

static void finalize(xhd_task_t *task)
{
    router_t *router = task->state;

    free_messages(&router->sent);
    free_messages(&router->held);
    free(router->sent.messages);
    free(router->held.messages);
}

xhd_task_class_t xhd_task_route = {.state_bytes = sizeof(router_t),
                                   .is_needed = is_needed,
                                   .start = start,
                                   .progress = progress,
                                   .finalize = finalize};
