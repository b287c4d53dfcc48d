/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The handshake runs over one unreliable datagram queue pair per rail, so it needs neither the PML
 * nor an IP route. It has one message, the greeting, which holds the sender's state:
 *
 *     IDLE --first use--> CALLING --any greeting--> ACCEPTED --greeting past CALLING--> CONNECTED
 *                         has a queue pair          it can receive                      it may send
 *
 * A greeting from a side that is not CONNECTED is answered, and such a side repeats its own. There
 * is no client and no server, so two sides that start at once are no special case, and a greeting
 * that is lost, late or doubled does no harm.
 */
#include "mca/btl/xgdr/net/connect.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "mca/btl/xgdr/net/transport.h"
#include "mca/btl/xgdr/net/watcher.h"

#define DATAGRAM_KEY 0x78676403 /* its last byte is the version of the protocol */
#define DATAGRAM_DEPTH 64
#define LONGEST_PAUSE_MS 1000
#define RNR_PAUSE 12 /* 0.64 ms */
#define RNR_FOR_EVER 7

typedef struct {
    uint64_t to;
    xgdr_port_address_t from;
    int32_t rank;
    uint32_t qp, state, unused;
} greeting_t;

typedef struct {
    xgdr_item_t item;
    bool is_receive;
} datagram_t;

/* ---- Records ---- */

static xgdr_endpoint_t *create(xgdr_rail_t *rail, const xgdr_port_address_t *peer, int rank)
{
    xgdr_endpoint_t *endpoint = malloc(sizeof *endpoint);

    if (endpoint != NULL) {
        *endpoint = (xgdr_endpoint_t){
            .rail = rail,
            .max_transfer = XGDR_MIN(peer->max_transfer, rail->port->address.max_transfer),
            .credits = peer->credits,
            .peer = *peer,
            .rank = rank,
            .next = rail->endpoints};
        rail->endpoints = endpoint;
        xgdr_count.allocations++;
    }
    return endpoint;
}

xgdr_endpoint_t *xgdr_endpoint_find(xgdr_rail_t *rail, const xgdr_port_address_t *peer, int rank)
{
    void *endpoint;

    if (opal_hash_table_get_value_uint64(&rail->by_peer, peer->id, &endpoint) == OPAL_SUCCESS) {
        return endpoint;
    }
    endpoint = create(rail, peer, rank);
    if (endpoint == NULL ||
        opal_hash_table_set_value_uint64(&rail->by_peer, peer->id, endpoint) != OPAL_SUCCESS) {
        return NULL;
    }
    return endpoint;
}

xgdr_endpoint_t *xgdr_endpoint_loopback(xgdr_rail_t *rail)
{
    return create(rail, &rail->port->address, xgdr_transport.rank);
}

void xgdr_endpoint_free(xgdr_endpoint_t *endpoint)
{
    if (endpoint->qp != NULL) {
        xgdr_ibv.destroy_qp(endpoint->qp);
    }
    if (endpoint->route != NULL) {
        xgdr_ibv.destroy_ah(endpoint->route);
    }
    free(endpoint->ring);
    free(endpoint);
}

/* ---- The reliable queue pair ---- */

static bool create_qp(xgdr_endpoint_t *endpoint, xhd_reason_t *why_not)
{
    xgdr_rail_t *rail = endpoint->rail;
    const uint32_t depth = XGDR_MIN(xgdr_settings.queue_depth, rail->port->limits.max_qp_wr);
    struct ibv_qp_init_attr wanted = {.qp_context = endpoint,
                                      .send_cq = rail->cq,
                                      .recv_cq = rail->cq,
                                      .srq = rail->srq,
                                      .qp_type = IBV_QPT_RC};
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT,
                               .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                               .port_num = rail->port->number};

    /* No query tells how much a device can send inline. mlx5 counts a queue as locked memory. */
    for (uint32_t bytes = xgdr_settings.inline_size;;) {
        wanted.cap =
            (struct ibv_qp_cap){.max_send_wr = depth, .max_send_sge = 1, .max_inline_data = bytes};
        if (XGDR_IBV_NEW(why_not, endpoint->qp, create_qp, rail->domain.pd, &wanted)) {
            break;
        }
        if (errno == ENOMEM && xgdr_evict_any()) {
            continue;
        }
        if (bytes == 0) {
            return false;
        }
        bytes /= 2;
    }
    endpoint->depth = depth;
    endpoint->inline_bytes = XGDR_MIN(xgdr_settings.inline_size, wanted.cap.max_inline_data);
    endpoint->ring = calloc(endpoint->depth, sizeof *endpoint->ring);
    if (endpoint->ring == NULL ||
        opal_hash_table_set_value_uint32(&rail->by_qp, endpoint->qp->qp_num, endpoint) !=
            OPAL_SUCCESS) {
        xhd_explain(why_not, "out of memory");
        return false;
    }
    if (rail->port->limits.atomic_cap != IBV_ATOMIC_NONE) {
        init.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    }
    return XGDR_IBV(why_not, modify_qp, endpoint->qp, &init,
                    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

/* Random, so that stray packets for an earlier owner of the queue pair's number do not fit. */
static uint32_t first_packet(const xgdr_port_address_t *sender)
{
    return sender->id & 0xffffff;
}

static bool join_qp(xgdr_endpoint_t *endpoint, uint32_t peer_qp, xhd_reason_t *why_not)
{
    const xgdr_port_t *port = endpoint->rail->port;
    const xgdr_port_address_t *own = &port->address, *peer = &endpoint->peer;
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR,
                                    .path_mtu = XGDR_MIN(own->mtu, peer->mtu),
                                    .rq_psn = first_packet(peer),
                                    .dest_qp_num = peer_qp,
                                    .ah_attr = xgdr_port_route(port, peer),
                                    .max_dest_rd_atomic = own->read_depth,
                                    .min_rnr_timer = RNR_PAUSE};

    /* Credits bound each peer's share of the receive queue, not all peers' sum. If that runs dry,
     * the NIC waits: the peer is alive, or it would not say so. */
    struct ibv_qp_attr sending = {.qp_state = IBV_QPS_RTS,
                                  .sq_psn = first_packet(own),
                                  .max_rd_atomic = XGDR_MIN(own->read_depth, peer->read_depth),
                                  .timeout = xgdr_settings.timeout,
                                  .retry_cnt = xgdr_settings.retries,
                                  .rnr_retry = RNR_FOR_EVER};

    return XGDR_IBV(why_not, modify_qp, endpoint->qp, &receiving,
                    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) &&
           XGDR_IBV(why_not, modify_qp, endpoint->qp, &sending,
                    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
                        IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
}

/* ---- The handshake ---- */

static bool is_connecting(const xgdr_endpoint_t *endpoint)
{
    return endpoint->state == XGDR_CALLING || endpoint->state == XGDR_ACCEPTED;
}

static void enter(xgdr_endpoint_t *endpoint, xgdr_connection_t state)
{
    endpoint->rail->connecting -= is_connecting(endpoint);
    endpoint->state = state;
    endpoint->rail->connecting += is_connecting(endpoint);
    if (state == XGDR_CONNECTED) {
        endpoint->was_connected = true;
        xgdr_count.connections++;
        xgdr_endpoint_pump(endpoint);
    }
}

/* A greeting that cannot be sent is as good as lost. On RoCE that includes a failed look-up of the
 * peer's MAC address. */
static void greet(xgdr_endpoint_t *endpoint)
{
    xgdr_rail_t *rail = endpoint->rail;
    struct ibv_ah_attr route = xgdr_port_route(rail->port, &endpoint->peer);
    xhd_reason_t ignored, *why_not = endpoint->state == XGDR_FAILED ? &ignored : &endpoint->trouble;

    if (endpoint->route == NULL &&
        !XGDR_IBV_NEW(why_not, endpoint->route, create_ah, rail->domain.pd, &route)) {
        return;
    }
    datagram_t *datagram = xgdr_pool_borrow(&rail->datagrams.pool, &ignored);
    if (datagram == NULL) {
        return;
    }
    greeting_t *greeting = (greeting_t *)datagram->item.buffer;
    struct ibv_sge piece = {(uintptr_t)greeting, sizeof *greeting, datagram->item.mr->lkey};
    struct ibv_send_wr *bad,
        request = {.wr_id = (uintptr_t)datagram,
                   .sg_list = &piece,
                   .num_sge = 1,
                   .opcode = IBV_WR_SEND,
                   .send_flags = IBV_SEND_SIGNALED,
                   .wr.ud = {endpoint->route, endpoint->peer.datagram_qp, DATAGRAM_KEY}};

    *greeting = (greeting_t){.to = endpoint->peer.id,
                             .from = rail->port->address,
                             .rank = xgdr_transport.rank,
                             .qp = endpoint->qp != NULL ? endpoint->qp->qp_num : 0,
                             .state = endpoint->state};
    if (ibv_post_send(rail->datagrams.qp, &request, &bad) != 0) {
        xgdr_pool_return(&datagram->item);
    }
}

static void start_calling(xgdr_endpoint_t *endpoint)
{
    xhd_reason_t why_not;

    endpoint->called_at = xgdr_now();
    endpoint->next_call = endpoint->called_at + XGDR_RETRY_MS;
    enter(endpoint, XGDR_CALLING);
    if (!create_qp(endpoint, &why_not)) {
        xgdr_endpoint_fail(endpoint, why_not.text);
    }
}

/* A look-up of the MAC address that timed out is tried again at the next greeting. */
static void accept_call(xgdr_endpoint_t *endpoint, uint32_t peer_qp)
{
    xhd_reason_t why_not;

    if (join_qp(endpoint, peer_qp, &why_not)) {
        enter(endpoint, XGDR_ACCEPTED);
    } else if (errno != ETIMEDOUT) {
        xgdr_endpoint_fail(endpoint, why_not.text);
    }
}

static bool is_loopback(const xgdr_endpoint_t *endpoint)
{
    return endpoint->peer.id == endpoint->rail->port->address.id;
}

void xgdr_connect(xgdr_endpoint_t *endpoint)
{
    xhd_reason_t why_not;

    if (endpoint->state != XGDR_IDLE) {
        return;
    }
    start_calling(endpoint);
    if (endpoint->state == XGDR_FAILED) {
        return;
    }
    if (!is_loopback(endpoint)) {
        greet(endpoint);
        xgdr_watcher_wake(endpoint->rail);
    } else if (join_qp(endpoint, endpoint->qp->qp_num, &why_not)) {
        enter(endpoint, XGDR_CONNECTED);
    } else {
        xgdr_endpoint_fail(endpoint, why_not.text);
    }
}

void xgdr_disconnect(xgdr_endpoint_t *endpoint)
{
    struct ibv_qp_attr error = {.qp_state = IBV_QPS_ERR};
    xhd_reason_t why_not;

    /* One that never left the reset state holds no work, and may not enter the error state. */
    if (endpoint->qp != NULL && endpoint->qp->state != IBV_QPS_RESET &&
        !XGDR_IBV(&why_not, modify_qp, endpoint->qp, &error, IBV_QP_STATE)) {
        xgdr_rail_panic(endpoint->rail, why_not.text);
    }
    enter(endpoint, XGDR_FAILED);
    greet(endpoint);
}

void xgdr_connect_retry(xgdr_endpoint_t *endpoint, int64_t now)
{
    const int64_t waited = now - endpoint->called_at;
    xhd_reason_t why_not;

    if (!is_connecting(endpoint) || now < endpoint->next_call) {
        return;
    }
    if (waited < 1000 * xgdr_settings.connect_timeout) {
        endpoint->next_call = now + XGDR_MIN(waited, LONGEST_PAUSE_MS);
        greet(endpoint);
        return;
    }
    xhd_explain(&why_not, "%.50s for %d s; see btl_xgdr_gid_index and btl_xgdr_devices",
                endpoint->route == NULL ? endpoint->trouble.text : "no answer",
                (int)xgdr_settings.connect_timeout);
    xgdr_endpoint_fail(endpoint, why_not.text);
}

/* Anyone on the network can send a datagram, but only the job knows the id that it must name. */
static bool is_sound(const xgdr_rail_t *rail, const greeting_t *greeting)
{
    const xgdr_port_address_t *own = &rail->port->address, *from = &greeting->from;

    return greeting->to == own->id && from->id != own->id && greeting->state >= XGDR_CALLING &&
           greeting->state <= XGDR_FAILED && from->max_send_size == own->max_send_size &&
           from->max_transfer > 0 && from->credits > 0;
}

static void answer(xgdr_endpoint_t *endpoint, const greeting_t *greeting)
{
    if (greeting->state == XGDR_FAILED) {
        xgdr_endpoint_fail(endpoint, "it has given up the connection");
        return;
    }
    if (endpoint->state == XGDR_IDLE) {
        start_calling(endpoint);
    }
    if (endpoint->state == XGDR_CALLING) {
        accept_call(endpoint, greeting->qp);
    }
    if (endpoint->state == XGDR_ACCEPTED && greeting->state != XGDR_CALLING) {
        enter(endpoint, XGDR_CONNECTED);
    }
    if (greeting->state != XGDR_CONNECTED) {
        greet(endpoint);
    }
}

/* ---- The datagram queue pair ---- */

static bool listen_with(xgdr_datagrams_t *datagrams, datagram_t *datagram, xhd_reason_t *why_not)
{
    struct ibv_sge piece = {(uintptr_t)datagram->item.buffer, datagrams->pool.buffer_bytes,
                            datagram->item.mr->lkey};
    struct ibv_recv_wr *bad,
        request = {.wr_id = (uintptr_t)datagram, .sg_list = &piece, .num_sge = 1};

    datagram->is_receive = true;
    return xgdr_verb_succeeded(ibv_post_recv(datagrams->qp, &request, &bad), "ibv_post_recv",
                               why_not);
}

void xgdr_datagrams_poll(xgdr_rail_t *rail)
{
    struct ibv_wc completion;
    xhd_reason_t ignored;

    while (ibv_poll_cq(rail->datagrams.cq, 1, &completion) > 0) {
        datagram_t *datagram = (datagram_t *)completion.wr_id;
        greeting_t greeting;

        if (!datagram->is_receive) {
            xgdr_pool_return(&datagram->item);
        } else if (completion.status == IBV_WC_SUCCESS) {
            memcpy(&greeting, datagram->item.buffer + sizeof(struct ibv_grh), sizeof greeting);
            listen_with(&rail->datagrams, datagram, &ignored);

            xgdr_endpoint_t *endpoint =
                completion.byte_len == rail->datagrams.pool.buffer_bytes &&
                        is_sound(rail, &greeting)
                    ? xgdr_endpoint_find(rail, &greeting.from, greeting.rank)
                    : NULL;
            if (endpoint != NULL) {
                answer(endpoint, &greeting);
            }
        }
    }
}

static bool create_datagram_qp(xgdr_rail_t *rail, xhd_reason_t *why_not)
{
    xgdr_datagrams_t *datagrams = &rail->datagrams;
    struct ibv_qp_init_attr wanted = {.send_cq = datagrams->cq,
                                      .recv_cq = datagrams->cq,
                                      .cap = {DATAGRAM_DEPTH, DATAGRAM_DEPTH, 1, 1, 0},
                                      .qp_type = IBV_QPT_UD};
    struct ibv_qp_attr init = {
        .qp_state = IBV_QPS_INIT, .qkey = DATAGRAM_KEY, .port_num = rail->port->number};
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR}, sending = {.qp_state = IBV_QPS_RTS};

    return XGDR_IBV_NEW(why_not, datagrams->qp, create_qp, rail->domain.pd, &wanted) &&
           XGDR_IBV(why_not, modify_qp, datagrams->qp, &init,
                    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) &&
           XGDR_IBV(why_not, modify_qp, datagrams->qp, &receiving, IBV_QP_STATE) &&
           XGDR_IBV(why_not, modify_qp, datagrams->qp, &sending, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

bool xgdr_datagrams_open(xgdr_rail_t *rail, xhd_reason_t *why_not)
{
    xgdr_datagrams_t *datagrams = &rail->datagrams;
    struct ibv_context *context = rail->port->context;

    datagrams->pool = (xgdr_pool_t){.domain = &rail->domain,
                                    .access = IBV_ACCESS_LOCAL_WRITE,
                                    .record_bytes = sizeof(datagram_t),
                                    .buffer_bytes = sizeof(struct ibv_grh) + sizeof(greeting_t),
                                    .batch = 2 * DATAGRAM_DEPTH,
                                    .limit = 2 * DATAGRAM_DEPTH};
    if (!XGDR_IBV_NEW(why_not, datagrams->channel, create_comp_channel, context) ||
        !XGDR_IBV_NEW(why_not, datagrams->cq, create_cq, context, 2 * DATAGRAM_DEPTH, NULL,
                      datagrams->channel, 0) ||
        !create_datagram_qp(rail, why_not) || !xgdr_pool_grow(&datagrams->pool, why_not)) {
        return false;
    }
    for (int i = 0; i < DATAGRAM_DEPTH; i++) {
        if (!listen_with(datagrams, xgdr_pool_borrow(&datagrams->pool, why_not), why_not)) {
            return false;
        }
    }
    rail->port->address.datagram_qp = datagrams->qp->qp_num;
    return true;
}

void xgdr_datagrams_close(xgdr_rail_t *rail)
{
    xgdr_datagrams_t *datagrams = &rail->datagrams;

    if (datagrams->qp != NULL) {
        xgdr_ibv.destroy_qp(datagrams->qp);
    }
    if (datagrams->cq != NULL) {
        xgdr_ibv.destroy_cq(datagrams->cq);
    }
    if (datagrams->channel != NULL) {
        xgdr_ibv.destroy_comp_channel(datagrams->channel);
    }
    xgdr_pool_free(&datagrams->pool);
}
