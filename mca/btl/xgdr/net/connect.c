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
 *
 * A switch may drop packets that both ports allow, and a queue pair's MTU cannot change later. So
 * the greetings measure the path: they are padded to the ports' MTU, and when they are repeated, to
 * every smaller one too. A side leaves CALLING only when it knows the result for both directions.
 */
#include "mca/btl/xgdr/net/connect.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "mca/btl/xgdr/base/clock.h"
#include "mca/btl/xgdr/net/traffic.h"

#define LONGEST_PAUSE_MS 1000
#define RNR_PAUSE 12 /* 0.64 ms */
#define RNR_FOR_EVER 7
#define MOST_INLINE_BYTES 128

/* A shorter greeting must come so often without a longer one, which may only have been lost. */
#define TIMES_TO_BELIEVE 3

/* ---- The reliable queue pair ---- */

static bool create_qp(xgdr_endpoint_t *endpoint, xhd_reason_t *why_not)
{
    xgdr_rail_t *rail = endpoint->rail;
    const uint32_t depth = XGDR_MIN(XGDR_QP_DEPTH, rail->port->limits.max_qp_wr);
    struct ibv_qp_init_attr wanted = {.qp_context = endpoint,
                                      .send_cq = rail->cq,
                                      .recv_cq = rail->cq,
                                      .srq = rail->srq,
                                      .qp_type = IBV_QPT_RC};
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT,
                               .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                               .pkey_index = rail->port->pkey_index,
                               .port_num = rail->port->number};

    /* No query tells how much a device can send inline. mlx5 counts a queue as locked memory. */
    for (uint32_t bytes = MOST_INLINE_BYTES;;) {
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
    endpoint->inline_bytes = XGDR_MIN(MOST_INLINE_BYTES, wanted.cap.max_inline_data);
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

static bool join_qp(xgdr_endpoint_t *endpoint, uint32_t peer_qp, enum ibv_mtu mtu,
                    xhd_reason_t *why_not)
{
    const xgdr_port_t *port = endpoint->rail->port;
    const xgdr_port_address_t *own = &port->address, *peer = &endpoint->peer;
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR,
                                    .path_mtu = mtu,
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

static enum ibv_mtu mtu_of_ports(const xgdr_endpoint_t *endpoint)
{
    return XGDR_MIN(endpoint->rail->port->address.mtu, endpoint->peer.mtu);
}

static void greet(xgdr_endpoint_t *endpoint, bool is_repeated)
{
    const int largest = mtu_of_ports(endpoint);

    if (endpoint->mtu_out != 0 || endpoint->state == XGDR_FAILED) {
        xgdr_endpoint_greet(endpoint, 0, false);
        return;
    }
    xgdr_endpoint_greet(endpoint, XGDR_MTU_BYTES(largest), false);
    for (int mtu = largest - 1; is_repeated && endpoint->route != NULL && mtu >= IBV_MTU_256;
         mtu--) {
        xgdr_endpoint_greet(endpoint, XGDR_MTU_BYTES(mtu), false);
    }
}

static void measure_path(xgdr_endpoint_t *endpoint, size_t greeting_bytes)
{
    int mtu = mtu_of_ports(endpoint);

    while (mtu >= IBV_MTU_256 && (size_t)XGDR_MTU_BYTES(mtu) > greeting_bytes) {
        mtu--;
    }
    if (mtu > endpoint->longest_greeting) {
        endpoint->longest_greeting = mtu;
        endpoint->times_heard = 0;
    }
    if (mtu == endpoint->longest_greeting &&
        (mtu == (int)mtu_of_ports(endpoint) || ++endpoint->times_heard >= TIMES_TO_BELIEVE)) {
        endpoint->mtu_in = mtu;
    }
}

static void finish_connecting(xgdr_endpoint_t *endpoint)
{
    xgdr_endpoint_enter(endpoint, XGDR_CONNECTED);
    endpoint->was_connected = true;
    xgdr_count.connections++;
    xgdr_pump(endpoint);
}

static void start_calling(xgdr_endpoint_t *endpoint)
{
    xhd_reason_t why_not;

    endpoint->called_at = xgdr_now();
    endpoint->next_call = endpoint->called_at + XGDR_RETRY_MS;
    xgdr_endpoint_enter(endpoint, XGDR_CALLING);
    if (!create_qp(endpoint, &why_not)) {
        xgdr_endpoint_fail(endpoint, why_not.text);
    }
}

/* A look-up of the MAC address that timed out is tried again at the next greeting. */
static void accept_call(xgdr_endpoint_t *endpoint, uint32_t peer_qp)
{
    const int mtu = XGDR_MIN(endpoint->mtu_in, endpoint->mtu_out);
    xhd_reason_t why_not;

    if (join_qp(endpoint, peer_qp, mtu, &why_not)) {
        endpoint->rail->least_mtu = XGDR_MIN(endpoint->rail->least_mtu, mtu);
        xgdr_endpoint_enter(endpoint, XGDR_ACCEPTED);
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
        greet(endpoint, false);
        eventfd_write(endpoint->rail->alarm, 1);
    } else if (join_qp(endpoint, endpoint->qp->qp_num, mtu_of_ports(endpoint), &why_not)) {
        finish_connecting(endpoint);
    } else {
        xgdr_endpoint_fail(endpoint, why_not.text);
    }
}

void xgdr_post(xgdr_endpoint_t *endpoint, xgdr_work_t *work)
{
    xgdr_connect(endpoint);
    xgdr_fifo_push(&endpoint->backlog, work);
    xgdr_pump(endpoint);
    xgdr_count.waits +=
        endpoint->state == XGDR_CONNECTED && xgdr_fifo_first(&endpoint->backlog) != NULL;
}

void xgdr_connect_retry(xgdr_endpoint_t *endpoint, int64_t now)
{
    const int64_t waited = now - endpoint->called_at;
    xhd_reason_t why_not;

    if (!xgdr_endpoint_is_connecting(endpoint) || now < endpoint->next_call) {
        return;
    }
    if (waited < 1000 * xgdr_settings.connect_timeout) {
        endpoint->next_call = now + XGDR_MIN(waited, LONGEST_PAUSE_MS);
        greet(endpoint, true);
        return;
    }
    xhd_explain(&why_not, "%.50s for %d s; see btl_xgdr_gid_index and btl_xgdr_devices",
                endpoint->route == NULL ? endpoint->trouble.text : "no answer",
                (int)xgdr_settings.connect_timeout);
    xgdr_endpoint_fail(endpoint, why_not.text);
}

/* Anyone on the network can send a datagram, but only the job knows the id that it must name. */
static bool is_sound(const xgdr_rail_t *rail, const xgdr_greeting_t *greeting)
{
    const xgdr_port_address_t *own = &rail->port->address, *from = &greeting->from;

    return greeting->to == own->id && from->id != own->id && greeting->state >= XGDR_CALLING &&
           greeting->state <= XGDR_FAILED && from->max_send_size == own->max_send_size &&
           from->max_transfer > 0 && from->credits > 0 && from->mtu >= IBV_MTU_256 &&
           greeting->mtu <= own->mtu;
}

static void answer(xgdr_endpoint_t *endpoint, const xgdr_greeting_t *greeting, size_t bytes)
{
    endpoint->heard = true;
    if (greeting->state == XGDR_FAILED) {
        xgdr_endpoint_fail(endpoint, "it has given up the connection");
        return;
    }
    if (endpoint->state == XGDR_IDLE) {
        start_calling(endpoint);
    }
    if (endpoint->mtu_in == 0) {
        measure_path(endpoint, bytes);
    }
    if (endpoint->mtu_out == 0) {
        endpoint->mtu_out = greeting->mtu;
    }
    if (endpoint->state == XGDR_CALLING && endpoint->mtu_in != 0 && endpoint->mtu_out != 0) {
        accept_call(endpoint, greeting->qp);
    }
    if (endpoint->state == XGDR_ACCEPTED && greeting->state != XGDR_CALLING) {
        finish_connecting(endpoint);
    }
    if (greeting->state != XGDR_CONNECTED || greeting->wants_answer) {
        greet(endpoint, false);
    }
}

void xgdr_answer_greetings(xgdr_rail_t *rail)
{
    xgdr_greeting_t greeting;

    for (size_t bytes; (bytes = xgdr_datagrams_receive(&rail->datagrams, &greeting)) > 0;) {
        xgdr_endpoint_t *endpoint = is_sound(rail, &greeting)
                                        ? xgdr_endpoint_find(rail, &greeting.from, greeting.rank)
                                        : NULL;
        if (endpoint != NULL) {
            answer(endpoint, &greeting, bytes);
        }
    }
}

/* ---- Probes ---- */

/*
 * A packet on the reliable queue pair would turn a passing outage into a lost connection. So a
 * process that only computes probes nobody, and one that waits asks by datagrams first. After long
 * silence the peer's NIC decides, which also answers for a process that a debugger has stopped.
 */
void xgdr_probe_silent_peers(xgdr_rail_t *rail)
{
    for (xgdr_endpoint_t *each = rail->endpoints; each != NULL; each = each->next) {
        if (each->heard || !rail->was_polled || each->state != XGDR_CONNECTED ||
            is_loopback(each)) {
            each->silence = 0;
        } else if (each->silence < xgdr_settings.connect_timeout) {
            each->silence += xgdr_settings.keepalive;
            xgdr_endpoint_greet(each, 0, true);
        } else {
            each->silence = 0;
            xgdr_probe(each);
        }
        each->heard = false;
    }
    rail->was_polled = false;
}
