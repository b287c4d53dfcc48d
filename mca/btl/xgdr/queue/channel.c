/* SPDX-License-Identifier: BSD-3-Clause */
/* Channels and queues: finding the queue that a message is for, advancing it, and calling back. */
#include "mca/btl/xgdr/queue/channel.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "opal/class/opal_pointer_array.h"
#include "opal/runtime/opal_progress.h"

#include "mca/btl/xgdr/queue/machine.h"
#include "mca/btl/xgdr/queue/pools.h"
#include "mca/btl/xgdr/queue/stripes.h"

#define EXPECTED_QUEUES 64

/* What xgdr_address_t holds. */
typedef struct {
    uint32_t channel, short_size;
    xgdr_port_list_t ports;
} address_t;

_Static_assert(sizeof(address_t) <= sizeof(xgdr_address_t), "opaque size");

static bool started;
static uint32_t channels_so_far;
static opal_hash_table_t channels, by_name;
static opal_pointer_array_t by_ticket;
static xgdr_queue_t *last_named;

/* The queues that have transfers or news. The flag spares idle polls the lock. */
static xgdr_fifo_t active;
static atomic_bool any_active;

/* ---- Progress ---- */

static void activate(xgdr_queue_t *queue)
{
    if (!queue->active) {
        queue->active = true;
        xgdr_fifo_push(&active, queue);
        atomic_store_explicit(&any_active, true, memory_order_relaxed);
    }
}

static int advance(xgdr_queue_t *queue)
{
    int steps = 0;

    xgdr_stripes_check(queue);

    /* Full windows to many peers would otherwise make every idle poll long. */
    if (queue->may_move || queue->machine.fault != XGDR_SOUND) {
        queue->may_move = false;
        xgdr_stripes_refresh(queue);
        steps = xgdr_machine_advance(&queue->machine);
        queue->may_move |= steps > 0;
    }
    if (!xgdr_machine_is_idle(&queue->machine)) {
        activate(queue);
    }
    return steps;
}

/* One thread at a time, to keep the order; others leave their callbacks to it. No queue is touched
 * from here on, since its user may close it as soon as the last callback has started. */
static void call_back_and_unlock(void)
{
    static bool taken;

    if (!taken) {
        taken = true;
        for (xgdr_private_t *own; (own = xgdr_fifo_pop(&xgdr_finished)) != NULL;) {
            xgdr_operation_t *operation = xgdr_operation_of(&own->transfer);

            xgdr_unlock();
            operation->done(operation, own->status);
            xgdr_lock();
        }
        taken = false;
    }
    xgdr_unlock();
}

static int advance_all(void)
{
    int steps = 0;

    if (!atomic_load_explicit(&any_active, memory_order_relaxed) || !xgdr_try_lock()) {
        return 0;
    }
    xgdr_fifo_t queues = xgdr_fifo_take(&active);

    for (xgdr_queue_t *queue; (queue = xgdr_fifo_pop(&queues)) != NULL;) {
        queue->active = false;
        steps += advance(queue);
    }
    atomic_store_explicit(&any_active, xgdr_fifo_first(&active) != NULL, memory_order_relaxed);
    call_back_and_unlock();
    return steps;
}

int xgdr_channels_progress(void)
{
    int events = 0;

    if (xgdr_try_lock()) {
        events = xgdr_poll_rails();
        xgdr_unlock();
    }
    return events + advance_all();
}

/* ---- Records ---- */

static void free_queue(xgdr_queue_t *queue)
{
    xgdr_fifo_t others = xgdr_fifo_take(&active);

    for (xgdr_queue_t *other; (other = xgdr_fifo_pop(&others)) != NULL;) {
        if (other != queue) {
            xgdr_fifo_push(&active, other);
        }
    }
    xgdr_machine_clear(&queue->machine);
    last_named = NULL;
    opal_hash_table_remove_value_ptr(&by_name, &queue->name, sizeof queue->name);
    if (queue->ticket >= 0) {
        opal_pointer_array_set_item(&by_ticket, queue->ticket, NULL);
    }
    free(queue);
}

/* Until the queue is opened, the peer's short size is known only by its upper bound. */
static xgdr_queue_t *create_queue(xgdr_channel_t *channel, xgdr_queue_name_t name)
{
    xgdr_queue_t *queue = malloc(sizeof *queue);

    if (queue == NULL) {
        return NULL;
    }
    *queue = (xgdr_queue_t){
        .machine = {.short_size = xgdr_settings.eager_limit,
                    .peer_short_size = xgdr_settings.max_send_size,
                    .chunk_size = name.endpoint->max_transfer,
                    .staging_size = XGDR_MIN(xgdr_stage_bytes(), name.endpoint->max_transfer),
                    .stripe_size = XGDR_SENDS_PER_STRIPE * xgdr_settings.max_send_size},
        .name = name,
        .ticket = opal_pointer_array_add(&by_ticket, queue),
        .rank = name.endpoint->rank,
        .endpoint = name.endpoint,
        .stripes = {.in = {name.endpoint}, .out = {name.endpoint}, .in_count = 1},
        .channel = channel,
        .next = channel->queues};
    if (queue->ticket < 0 ||
        opal_hash_table_set_value_ptr(&by_name, &queue->name, sizeof queue->name, queue) !=
            OPAL_SUCCESS) {
        free_queue(queue);
        return NULL;
    }
    channel->queues = queue;
    if (channel->broken) {
        xgdr_machine_break(&queue->machine, XGDR_BROKEN_BY_USER);
    }
    return queue;
}

/* Whichever needs the queue first creates it: its user, or a message from the peer. NULL if the
 * channel is closed or memory is short. */
static xgdr_queue_t *find_or_create_queue(xgdr_queue_name_t name)
{
    void *queue = NULL, *channel = NULL;
    xhd_reason_t why_not;

    if (last_named != NULL && memcmp(&last_named->name, &name, sizeof name) == 0) {
        return last_named;
    }
    if (opal_hash_table_get_value_ptr(&by_name, &name, sizeof name, &queue) != OPAL_SUCCESS &&
        opal_hash_table_get_value_uint32(&channels, name.own, &channel) == OPAL_SUCCESS &&
        xgdr_pools_prepare(name.endpoint->rail, &why_not)) {
        queue = create_queue(channel, name);
    }
    last_named = queue;
    return queue;
}

/* ---- Messages from peers ---- */

static void hear(xgdr_endpoint_t *endpoint, const xgdr_header_t *header, const char *payload,
                 size_t payload_bytes)
{
    xgdr_queue_t *queue =
        find_or_create_queue((xgdr_queue_name_t){header->to, header->from, endpoint});

    if (header->kind == XGDR_PORTS || header->kind == XGDR_STRIPE) {
        if (queue != NULL && !xgdr_stripes_hear(queue, header, payload, payload_bytes)) {
            xgdr_endpoint_reject(endpoint, "a malformed list of ports");
        }
    } else if (queue != NULL) {
        if (header->stripe >= XGDR_MAX_STRIPES || queue->stripes.out[header->stripe] == NULL) {
            xgdr_machine_break(&queue->machine, XGDR_BAD_HEADER);
        }
        xgdr_machine_hear(&queue->machine, header, payload, payload_bytes);
        queue->may_move = true;
        if (!xgdr_machine_is_idle(&queue->machine)) {
            activate(queue);
        }
    } else if (header->kind != XGDR_STOPPED) {
        /* Or the peer would wait for ever. */
        xgdr_post_message(
            endpoint,
            &(xgdr_header_t){.to = header->from, .from = header->to, .kind = XGDR_STOPPED}, NULL);
    }
}

static void receive_message(xgdr_arrival_t *arrival)
{
    const char *message = arrival->task.item.buffer;
    const size_t header_bytes = xgdr_header_bytes(arrival->label);
    const size_t payload_bytes = arrival->bytes - header_bytes;
    xgdr_header_t header;

    if (arrival->label == XGDR_TRIAL) {
        arrival->endpoint->got_trial = true;
    } else if (arrival->bytes >= header_bytes &&
               payload_bytes <= (size_t)xgdr_settings.max_send_size) {
        memcpy(&header, message, sizeof header);
        if (arrival->label == XGDR_SHORT) {
            header = (xgdr_header_t){header.to,    header.from,   header.sequence,
                                     header.stamp, payload_bytes, .kind = XGDR_SHORT};
        }
        hear(arrival->endpoint, &header, message + header_bytes, payload_bytes);
    } else {
        xgdr_endpoint_reject(arrival->endpoint, "a message of a wrong size");
    }
    xgdr_consume(arrival);
}

static void receive_chunk(xgdr_arrival_t *arrival)
{
    const int ticket = (int)(arrival->label & ~XGDR_WAS_ANNOUNCED);
    xgdr_queue_t *queue = opal_pointer_array_get_item(&by_ticket, ticket);
    const int stripe = queue != NULL ? xgdr_stripes_find(queue, arrival->endpoint) : -1;

    if (stripe >= 0) {
        xgdr_machine_landed(&queue->machine, stripe, arrival->bytes,
                            arrival->label & XGDR_WAS_ANNOUNCED);
        queue->may_move = true;
        activate(queue);
    } else {
        xgdr_endpoint_reject(arrival->endpoint, "a chunk for no queue");
    }
    xgdr_consume(arrival);
}

/* ---- Operations ---- */

static void submit(xgdr_queue_t *queue, xgdr_operation_t *operation, bool sending)
{
    xgdr_private_t *own = (xgdr_private_t *)operation->opaque;

    *own = (xgdr_private_t){.transfer = {.buffer = operation->buffer,
                                         .bytes = operation->bytes,
                                         .stamp = operation->stamp,
                                         .sending = sending,
                                         .synchronous = operation->synchronous,
                                         .on_device = operation->context != NULL,
                                         .awaits_event = operation->event != NULL}};
    xgdr_lock();
    if (operation->bytes > 0 && queue->machine.fault == XGDR_SOUND) {
        /* Also for a receive that will say nothing, so that a dead peer is noticed. */
        xgdr_connect(queue->endpoint);
        xgdr_stripes_prepare(queue, operation, sending);
    }
    xgdr_machine_submit(&queue->machine, &own->transfer);
    queue->may_move = true;
    advance(queue);
    call_back_and_unlock();
}

void xgdr_queue_send(xgdr_queue_t *queue, xgdr_operation_t *operation)
{
    submit(queue, operation, true);
}

void xgdr_queue_receive(xgdr_queue_t *queue, xgdr_operation_t *operation)
{
    submit(queue, operation, false);
}

xgdr_attempt_t xgdr_queue_try_send(xgdr_queue_t *queue, const void *buffer, size_t bytes,
                                   uint64_t stamp)
{
    xgdr_lock();
    const xgdr_attempt_t attempt = xgdr_machine_try_send(&queue->machine, buffer, bytes, stamp);

    xgdr_count.on_the_spot += attempt == XGDR_MADE;
    xgdr_unlock();
    return attempt;
}

/* An operation connects, and finds out that the peer is lost. */
static xgdr_attempt_t try_receive(xgdr_queue_t *queue, void *buffer, size_t bytes, uint64_t stamp)
{
    return queue->endpoint->state == XGDR_CONNECTED
               ? xgdr_machine_try_receive(&queue->machine, buffer, bytes, stamp)
               : XGDR_NEEDS_OPERATION;
}

xgdr_attempt_t xgdr_queue_try_receive(xgdr_queue_t *queue, void *buffer, size_t bytes,
                                      uint64_t stamp)
{
    xgdr_lock();
    xgdr_attempt_t attempt = try_receive(queue, buffer, bytes, stamp);

    if (attempt == XGDR_NOT_YET && xgdr_poll(queue->endpoint->rail) > 0) {
        attempt = try_receive(queue, buffer, bytes, stamp);
    }
    if (attempt == XGDR_MADE) {
        xgdr_count.on_the_spot++;
        xgdr_count_copy(bytes);
    }
    xgdr_unlock();
    return attempt;
}

int xgdr_channel_find_stamp(xgdr_channel_t *channel, bool (*test)(uint64_t stamp, void *context),
                            void *context)
{
    int rank = -1;

    xgdr_lock();
    for (xgdr_queue_t *queue = channel->queues; queue != NULL && rank < 0; queue = queue->next) {
        if (xgdr_machine_holds_stamp(&queue->machine, test, context)) {
            rank = queue->rank;
        }
    }
    xgdr_unlock();
    return rank;
}

void xgdr_channel_set_quiet(xgdr_channel_t *channel, bool quiet)
{
    xgdr_lock();
    channel->quiet = quiet;
    xgdr_unlock();
}

void xgdr_channel_explain_failure(xgdr_channel_t *channel, xhd_reason_t *reason)
{
    xgdr_lock();
    *reason = channel->failure;
    xgdr_unlock();
}

void xgdr_explain_staging(xhd_reason_t *reason)
{
    xgdr_lock();
    *reason = xgdr_staging_reason;
    xgdr_unlock();
}

/* ---- Opening and closing ---- */

/* Progress goes on after the last channel has closed, for the sake of peers that are behind. */
static bool start(xhd_reason_t *why_not)
{
    if (started) {
        return true;
    }
    OBJ_CONSTRUCT(&channels, opal_hash_table_t);
    OBJ_CONSTRUCT(&by_name, opal_hash_table_t);
    OBJ_CONSTRUCT(&by_ticket, opal_pointer_array_t);
    started = opal_hash_table_init(&channels, EXPECTED_QUEUES) == OPAL_SUCCESS &&
              opal_hash_table_init(&by_name, EXPECTED_QUEUES) == OPAL_SUCCESS &&
              opal_pointer_array_init(&by_ticket, EXPECTED_QUEUES, XGDR_WAS_ANNOUNCED,
                                      EXPECTED_QUEUES) == OPAL_SUCCESS &&
              opal_progress_register(advance_all) == OPAL_SUCCESS;
    if (!started) {
        OBJ_DESTRUCT(&by_ticket);
        OBJ_DESTRUCT(&by_name);
        OBJ_DESTRUCT(&channels);
        xhd_explain(why_not, "out of memory");
        return false;
    }
    xgdr_handlers[XGDR_QUEUE_MESSAGE] = receive_message;
    xgdr_handlers[XGDR_CHUNK] = receive_chunk;
    return true;
}

static bool enrol(xgdr_channel_t *channel, xhd_reason_t *why_not)
{
    channel->id = ++channels_so_far;
    xhd_explain(why_not, "out of memory");
    return opal_hash_table_set_value_uint32(&channels, channel->id, channel) == OPAL_SUCCESS;
}

xgdr_channel_t *xgdr_channel_open(xgdr_address_t *address, xhd_reason_t *why_not)
{
    xgdr_channel_t *channel = calloc(1, sizeof *channel);
    xgdr_bus_id_t gpu;

    xhd_explain(why_not, "out of memory");
    xhd_gpu_start();
    xgdr_lock();
    if (channel != NULL &&
        xgdr_choose_rails(xgdr_current_gpu(&gpu) ? gpu.text : NULL, (int)xgdr_settings.max_rails,
                          &channel->rails, why_not) &&
        start(why_not) && enrol(channel, why_not)) {
        channel->nearest = channel->rails;
        *address = (xgdr_address_t){0};
        memcpy(address, &(address_t){channel->id, xgdr_settings.eager_limit, channel->rails.list},
               sizeof(address_t));
    } else {
        free(channel);
        channel = NULL;
    }
    xgdr_unlock();
    return channel;
}

/* A queue's messages keep to one endpoint, so that they stay in order: the best pair's. */
xgdr_queue_t *xgdr_queue_open(xgdr_channel_t *channel, const xgdr_address_t *peer, int rank,
                              xhd_reason_t *why_not)
{
    xgdr_pair_t pairs[XGDR_MAX_RAILS];
    xgdr_queue_t *queue = NULL;
    address_t theirs;

    memcpy(&theirs, peer, sizeof theirs);
    if (xgdr_pair_ports(&channel->rails.list, &theirs.ports, pairs, why_not) == 0) {
        return NULL;
    }
    xgdr_rail_t *rail = channel->rails.rails[pairs[0].mine];

    xgdr_lock();
    if (xgdr_pools_prepare(rail, why_not)) {
        xgdr_endpoint_t *endpoint =
            xgdr_endpoint_find(rail, &theirs.ports.ports[pairs[0].theirs], rank);

        xhd_explain(why_not, "out of memory");
        if (endpoint != NULL) {
            queue =
                find_or_create_queue((xgdr_queue_name_t){channel->id, theirs.channel, endpoint});
        }
    }
    if (queue != NULL) {
        queue->rank = rank;
        queue->machine.peer_short_size = theirs.short_size;
        if (queue->stripes.theirs.count == 0) { /* or a PORTS message has come, which is newer */
            queue->stripes.theirs = theirs.ports;
        }
    }
    xgdr_unlock();
    return queue;
}

void xgdr_channel_break(xgdr_channel_t *channel)
{
    xgdr_lock();
    channel->broken = channel->reported = true;
    for (xgdr_queue_t *queue = channel->queues; queue != NULL; queue = queue->next) {
        xgdr_machine_break(&queue->machine, XGDR_BROKEN_BY_USER);
    }
    xgdr_unlock();
}

/* Messages that are still on their way belong to the endpoint, which stays. */
void xgdr_channel_close(xgdr_channel_t *channel)
{
    xgdr_lock();
    opal_hash_table_remove_value_uint32(&channels, channel->id);
    while (channel->queues != NULL) {
        xgdr_queue_t *queue = channel->queues;

        channel->queues = queue->next;
        free_queue(queue);
    }
    xgdr_unlock();
    free(channel);
}

void xgdr_channels_free(void)
{
    if (started) {
        started = false;
        opal_progress_unregister(advance_all);
        xgdr_fifo_take(&active);
        xgdr_gpudirect_free();
        xgdr_pools_free();
        OBJ_DESTRUCT(&by_ticket);
        OBJ_DESTRUCT(&by_name);
        OBJ_DESTRUCT(&channels);
    }
}
