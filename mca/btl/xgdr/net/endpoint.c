/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/endpoint.h"

#include <stdlib.h>

#include "mca/common/xhd/shim.h"

/* ---- Records ---- */

static xgdr_endpoint_t *create(xgdr_rail_t *rail, const xgdr_port_address_t *peer, int rank)
{
    xgdr_endpoint_t *endpoint = malloc(sizeof *endpoint);

    if (endpoint != NULL) {
        *endpoint = (xgdr_endpoint_t){
            .rail = rail,
            .state = rail->has_failed ? XGDR_FAILED : XGDR_IDLE,
            .max_transfer = XGDR_MIN(peer->max_transfer, rail->port->address.max_transfer),
            .credits = peer->credits,
            .peer = *peer,
            .rank = rank,
            .trouble = rail->trouble,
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
    return create(rail, &rail->port->address, xhd_world_rank());
}

static void destroy_qp(xgdr_endpoint_t *endpoint)
{
    if (endpoint->qp != NULL) {
        xgdr_ibv.destroy_qp(endpoint->qp);
        endpoint->qp = NULL;
    }
}

void xgdr_endpoints_free(xgdr_rail_t *rail)
{
    while (rail->endpoints != NULL) {
        xgdr_endpoint_t *endpoint = rail->endpoints;

        rail->endpoints = endpoint->next;
        destroy_qp(endpoint);
        if (endpoint->route != NULL) {
            xgdr_ibv.destroy_ah(endpoint->route);
        }
        free(endpoint->ring);
        free(endpoint);
    }
}

/* ---- State ---- */

void xgdr_endpoint_enter(xgdr_endpoint_t *endpoint, xgdr_connection_t state)
{
    endpoint->rail->connecting -= xgdr_endpoint_is_connecting(endpoint);
    endpoint->state = state;
    endpoint->rail->connecting += xgdr_endpoint_is_connecting(endpoint);
}

/* On RoCE, a failed look-up of the peer's MAC address loses the greeting. */
void xgdr_endpoint_greet(xgdr_endpoint_t *endpoint, size_t bytes, bool wants_answer)
{
    xgdr_rail_t *rail = endpoint->rail;
    struct ibv_ah_attr route = xgdr_port_route(rail->port, &endpoint->peer);
    xhd_reason_t ignored, *why_not = endpoint->state == XGDR_FAILED ? &ignored : &endpoint->trouble;
    const xgdr_greeting_t greeting = {.to = endpoint->peer.id,
                                      .from = rail->port->address,
                                      .rank = xhd_world_rank(),
                                      .qp = endpoint->qp != NULL ? endpoint->qp->qp_num : 0,
                                      .state = endpoint->state,
                                      .mtu = endpoint->mtu_in,
                                      .wants_answer = wants_answer};

    if (endpoint->route != NULL ||
        XGDR_IBV_NEW(why_not, endpoint->route, create_ah, rail->domain.pd, &route)) {
        xgdr_datagrams_send(&rail->datagrams, endpoint->route, endpoint->peer.datagram_qp,
                            &greeting, bytes);
    }
}

void xgdr_endpoint_retire(xgdr_endpoint_t *endpoint, uint64_t number, bool succeeded)
{
    while (endpoint->retired < number) {
        xgdr_work_t *work = endpoint->ring[++endpoint->retired % endpoint->depth];

        endpoint->rail->free_slots += endpoint->state != XGDR_FAILED;
        if (work != NULL) {
            work->request.done(work, succeeded);
        }
    }
}

/* ---- Failure ---- */

/* Only after the last signalled request, since the head may have pieces in flight. */
void xgdr_endpoint_drain(xgdr_endpoint_t *endpoint)
{
    while (endpoint->retired >= endpoint->signalled &&
           xgdr_fifo_first(&endpoint->backlog) != NULL) {
        xgdr_work_t *work = xgdr_fifo_pop(&endpoint->backlog);

        work->request.done(work, false);
    }
}

static void give_up(xgdr_endpoint_t *endpoint, const char *cause)
{
    xhd_explain(&endpoint->trouble, "%s", cause);
    xgdr_endpoint_enter(endpoint, XGDR_FAILED);
    xgdr_endpoint_greet(endpoint, 0, false);

    /* Now, because the last unsignalled requests may never complete. */
    endpoint->rail->free_slots += (int)(endpoint->posted - endpoint->retired);

    /* The PML may be waiting to receive, and cannot tell us. But a process of another job, such as
     * a spawned one, is free to end first: it is missed only when there is something to send. */
    if (endpoint->on_loss != NULL && endpoint->was_connected &&
        xgdr_endpoint_is_in_our_job(endpoint)) {
        endpoint->on_loss(endpoint);
    }
    xgdr_endpoint_drain(endpoint);
}

/* Destroying a queue pair takes its buffers from the NIC. That fails only if the device is gone. */
void xgdr_endpoints_abandon(xgdr_rail_t *rail, const char *cause)
{
    if (rail->has_failed) {
        return;
    }
    rail->has_failed = true;
    xhd_explain(&rail->trouble, "port %.20s has failed: %.80s", rail->port->name, cause);
    xhd_note("%s", rail->trouble.text);
    for (xgdr_endpoint_t *each = rail->endpoints; each != NULL; each = each->next) {
        destroy_qp(each);
        if (each->state != XGDR_FAILED) {
            give_up(each, rail->trouble.text);
        }
        xgdr_endpoint_retire(each, each->posted, false);
        xgdr_endpoint_drain(each);
    }
}

void xgdr_endpoint_fail(xgdr_endpoint_t *endpoint, const char *cause)
{
    struct ibv_qp_attr error = {.qp_state = IBV_QPS_ERR};
    xhd_reason_t why_not;

    if (endpoint->state == XGDR_FAILED) {
        return;
    }
    /* One that never left the reset state holds no work, and may not enter the error state. */
    if (endpoint->qp != NULL && endpoint->qp->state != IBV_QPS_RESET &&
        !XGDR_IBV(&why_not, modify_qp, endpoint->qp, &error, IBV_QP_STATE)) {
        xgdr_endpoints_abandon(endpoint->rail, why_not.text);
    } else {
        give_up(endpoint, xgdr_port_is_active(endpoint->rail->port) ? cause : "the link went down");
    }
}

void xgdr_endpoint_reject(xgdr_endpoint_t *endpoint, const char *what)
{
    xhd_reason_t cause;

    xhd_explain(&cause, "it broke the protocol with %s", what);
    endpoint->broke_protocol = true;
    xgdr_endpoint_fail(endpoint, cause.text);
}

void xgdr_endpoint_report(xgdr_endpoint_t *endpoint)
{
    const xgdr_port_t *port = endpoint->rail->port;

    if (!endpoint->reported) {
        xhd_error(OPAL_ERR_UNREACH, "%s rank %d, from %s GID %d (%s) to its GID %d (%s): %s",
                  endpoint->was_connected ? "lost" : "cannot connect to", endpoint->rank,
                  port->name, port->address.gid_index, xgdr_gid_text(&port->address).text,
                  endpoint->peer.gid_index, xgdr_gid_text(&endpoint->peer).text,
                  endpoint->trouble.text);
    }
    endpoint->reported = true;
}
