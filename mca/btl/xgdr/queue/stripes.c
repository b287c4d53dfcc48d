/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/queue/stripes.h"

#include <string.h>

#include "mca/btl/xgdr/queue/machine.h"
#include "mca/btl/xgdr/queue/pools.h"

/* The payload of a STRIPE message: the ids of the two ports. */
typedef struct {
    uint64_t receiver, sender;
} stripe_ends_t;

static void tell(const xgdr_queue_t *queue, xgdr_header_t header, const void *payload)
{
    header.to = queue->name.peer;
    header.from = queue->name.own;
    xgdr_post_message(queue->endpoint, &header, payload);
}

/* ---- Choosing ---- */

/* A channel that cannot start the rails near the GPU keeps those that it has. */
static void follow_gpu(xgdr_channel_t *channel, void *context)
{
    const int most = xgdr_locked_memory_is_scarce() ? 1 : (int)xgdr_settings.max_rails;
    xgdr_rail_set_t nearest;
    xgdr_bus_id_t gpu;
    xhd_reason_t why_not;

    channel->context = context;
    if (xgdr_gpu_of(context, &gpu) && xgdr_choose_rails(gpu.text, most, &nearest, &why_not) &&
        memcmp(nearest.list.ports, channel->nearest.list.ports,
               nearest.list.count * sizeof *nearest.list.ports) != 0 &&
        xgdr_pools_prepare(nearest.rails[0], &why_not)) {
        channel->nearest = nearest;
        channel->moves++;
    }
}

int xgdr_stripes_find(const xgdr_queue_t *queue, const xgdr_endpoint_t *endpoint)
{
    int stripe = queue->stripes.in_count - 1;

    while (stripe >= 0 && queue->stripes.in[stripe] != endpoint) {
        stripe--;
    }
    return stripe;
}

static void want(xgdr_queue_t *queue, xgdr_rail_t *rail, const xgdr_port_address_t *peer)
{
    xgdr_stripes_t *stripes = &queue->stripes;
    xgdr_endpoint_t *endpoint = xgdr_endpoint_find(rail, peer, queue->rank);
    int stripe = xgdr_stripes_find(queue, endpoint);
    xhd_reason_t why_not;

    if (stripe < 0 && endpoint != NULL && stripes->in_count < XGDR_MAX_STRIPES &&
        xgdr_pools_prepare(rail, &why_not)) {
        stripe = stripes->in_count++;
        stripes->in[stripe] = endpoint;
        xgdr_connect(endpoint);
    }
    stripes->wanted |= stripe >= 0 ? 1U << stripe : 0;
}

static void pair(xgdr_queue_t *queue)
{
    const xgdr_rail_set_t *mine = &queue->channel->nearest;
    const xgdr_port_list_t *theirs = &queue->stripes.theirs;
    xgdr_pair_t pairs[XGDR_MAX_RAILS];
    xhd_reason_t why_not;
    int count = xgdr_pair_ports(&mine->list, theirs, pairs, &why_not);

    count = count > 0 ? xgdr_count_stripes(&mine->list, theirs, pairs, count) : 0;
    queue->stripes.is_paired = true;
    queue->stripes.wanted = 0;
    for (int i = 0; i < count; i++) {
        want(queue, mine->rails[pairs[i].mine], &theirs->ports[pairs[i].theirs]);
    }
}

static uint32_t rail_bit(const xgdr_endpoint_t *endpoint)
{
    return endpoint != NULL ? 1U << endpoint->rail->index : 0;
}

/* The near rails too, as the peer may name one of those while the operation is under way. */
static void prove_gpudirect(const xgdr_queue_t *queue, const xgdr_operation_t *operation)
{
    const xgdr_rail_set_t *nearest = &queue->channel->nearest;
    uint32_t rails = 0;

    for (int i = 0; i < XGDR_MAX_STRIPES; i++) {
        rails |= rail_bit(queue->stripes.in[i]) | rail_bit(queue->stripes.out[i]);
    }
    for (size_t i = 0; i < nearest->list.count; i++) {
        rails |= (uint32_t)nearest->list.ports[i].is_near << nearest->rails[i]->index;
    }
    XGDR_FOREACH (xgdr_rail_t, rail, &xgdr_rails) {
        if ((rails >> rail->index & 1) && !rail->has_failed) {
            xgdr_gpudirect_prove(rail, operation->context, operation->buffer);
        }
    }
}

void xgdr_stripes_prepare(xgdr_queue_t *queue, const xgdr_operation_t *operation, bool sending)
{
    xgdr_channel_t *channel = queue->channel;
    xgdr_stripes_t *stripes = &queue->stripes;
    const bool on_device = operation->context != NULL;

    if (on_device && operation->context != channel->context) {
        follow_gpu(channel, operation->context);
    }
    if (stripes->moves_told != channel->moves) {
        stripes->moves_told = channel->moves;
        stripes->is_paired = false;
        tell(queue, (xgdr_header_t){.kind = XGDR_PORTS, .bytes = sizeof channel->nearest.list},
             &channel->nearest.list);
    }
    if (!sending && !stripes->is_paired &&
        (on_device || operation->bytes > queue->machine.peer_short_size)) {
        pair(queue);
    }
    if (on_device) {
        prove_gpudirect(queue, operation);
    }
}

void xgdr_stripes_refresh(xgdr_queue_t *queue)
{
    xgdr_stripes_t *stripes = &queue->stripes;

    queue->machine.stripes = 0;
    for (int i = 0; i < stripes->in_count; i++) {
        const xgdr_endpoint_t *endpoint = stripes->in[i];

        if (!(stripes->wanted >> i & 1) || endpoint->state != XGDR_CONNECTED) {
            continue;
        }
        if (i > 0 && !(stripes->told >> i & 1)) {
            stripes->told |= 1U << i;
            tell(queue,
                 (xgdr_header_t){.kind = XGDR_STRIPE, .stripe = i, .bytes = sizeof(stripe_ends_t)},
                 &(stripe_ends_t){endpoint->rail->port->address.id, endpoint->peer.id});
        }
        queue->machine.stripes |= i == 0 || endpoint->got_trial ? 1U << i : 0;
    }
}

/* ---- The peer's word ---- */

static xgdr_endpoint_t *endpoint_between(const stripe_ends_t *ends)
{
    void *endpoint = NULL;

    XGDR_FOREACH (xgdr_rail_t, rail, &xgdr_rails) {
        if (rail->port->address.id == ends->sender) {
            opal_hash_table_get_value_uint64(&rail->by_peer, ends->receiver, &endpoint);
        }
    }
    return endpoint;
}

/* Without the buffers for a trial, the stripe stays unused. */
static void send_trial(xgdr_endpoint_t *endpoint)
{
    static const char padding[4 * XGDR_LARGEST_MTU];
    const xgdr_header_t header = {
        .kind = XGDR_TRIAL, .bytes = XGDR_MIN(sizeof padding, (size_t)xgdr_settings.eager_limit)};
    xhd_reason_t why_not;

    if (!endpoint->sent_trial && xgdr_pools_prepare(endpoint->rail, &why_not) &&
        xgdr_pool_has_spare(xgdr_pool_for_leaving(endpoint, header.bytes))) {
        endpoint->sent_trial = true;
        xgdr_post_message(endpoint, &header, padding);
    }
}

bool xgdr_stripes_hear(xgdr_queue_t *queue, const xgdr_header_t *header, const char *payload,
                       size_t payload_bytes)
{
    xgdr_stripes_t *stripes = &queue->stripes;
    stripe_ends_t ends;

    if (header->kind == XGDR_PORTS && payload_bytes == sizeof stripes->theirs) {
        memcpy(&stripes->theirs, payload, payload_bytes);
        stripes->is_paired = false;
        return true;
    }
    if (header->kind != XGDR_STRIPE || payload_bytes != sizeof ends ||
        header->stripe >= XGDR_MAX_STRIPES || stripes->out[header->stripe] != NULL) {
        return false;
    }
    memcpy(&ends, payload, sizeof ends);
    xgdr_endpoint_t *endpoint = stripes->out[header->stripe] = endpoint_between(&ends);

    if (endpoint == NULL) {
        return false;
    }
    queue->machine.chunk_size = XGDR_MIN(queue->machine.chunk_size, endpoint->max_transfer);
    send_trial(endpoint);
    return true;
}

/* ---- Failure ---- */

static bool is_needed(const xgdr_queue_t *queue, int stripe)
{
    return stripe == 0 || xgdr_machine_awaits(&queue->machine, stripe);
}

/* Ending the queue's own connection tells the peer. Ending the others on which chunks are awaited
 * keeps those out of the receive buffers. A stripe that fails while idle is only left out. */
void xgdr_stripes_check(xgdr_queue_t *queue)
{
    xgdr_stripes_t *stripes = &queue->stripes;

    for (int i = 0; i < stripes->in_count && stripes->lost == NULL; i++) {
        if (stripes->in[i]->state == XGDR_FAILED && is_needed(queue, i)) {
            stripes->lost = stripes->in[i];
        }
    }
    if (stripes->lost == NULL || queue->severed) {
        return;
    }
    for (int i = 0; i < stripes->in_count; i++) {
        if (is_needed(queue, i)) {
            xgdr_endpoint_fail(stripes->in[i], stripes->lost->trouble.text);
        }
        /* What the peer sent before its end may still be in the completion queue. */
        while (xgdr_poll(stripes->in[i]->rail) == XGDR_POLL_BATCH) {
        }
    }
    queue->severed = true;
    xgdr_sever(&queue->machine);
}
