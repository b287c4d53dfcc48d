/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/rail.h"

#include <stdlib.h>

#include "mca/btl/xgdr/net/connect.h"
#include "mca/btl/xgdr/net/watcher.h"
#include "mca/common/xhd/shim.h"

#define POLL_BATCH 16
#define EXPECTED_PEERS 64

void xgdr_rail_panic(const xgdr_rail_t *rail, const char *cause)
{
    xhd_error(OPAL_ERROR, "port %s has failed: %s", rail->port->name, cause);
    xhd_abort_job();
}

static bool post(xgdr_rail_t *rail, xgdr_item_t *slot, xhd_reason_t *why_not)
{
    struct ibv_sge piece = {(uintptr_t)slot->buffer, rail->receives.buffer_bytes, slot->mr->lkey};
    struct ibv_recv_wr request = {.wr_id = (uintptr_t)slot, .sg_list = &piece, .num_sge = 1}, *bad;

    return xgdr_verb_succeeded(ibv_post_srq_recv(rail->srq, &request, &bad), "ibv_post_srq_recv",
                               why_not);
}

void xgdr_rail_repost(xgdr_rail_t *rail, xgdr_item_t *slot)
{
    xhd_reason_t why_not;

    if (!post(rail, slot, &why_not)) {
        xgdr_rail_panic(rail, why_not.text);
    }
}

static bool create_queues(xgdr_rail_t *rail, xhd_reason_t *why_not)
{
    const struct ibv_device_attr *limits = &rail->port->limits;
    const int receives =
        XGDR_MIN(xgdr_settings.receive_slots, XGDR_MIN(limits->max_srq_wr, limits->max_cqe / 2));
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = receives, .max_sge = 1}};

    /* Twice the slots, because a failed endpoint returns its own before they are flushed. */
    rail->slots = XGDR_MIN(xgdr_settings.send_slots, (limits->max_cqe - receives) / 2);
    rail->free_slots = rail->slots;
    rail->receives = (xgdr_pool_t){.domain = &rail->domain,
                                   .access = IBV_ACCESS_LOCAL_WRITE,
                                   .record_bytes = sizeof(xgdr_arrival_t),
                                   .buffer_bytes = xgdr_settings.max_send_size + XGDR_HEADROOM,
                                   .batch = receives};
    if (!XGDR_IBV_NEW(why_not, rail->cq, create_cq, rail->port->context, 2 * rail->slots + receives,
                      NULL, NULL, 0) ||
        !XGDR_IBV_NEW(why_not, rail->srq, create_srq, rail->domain.pd, &shared) ||
        !xgdr_pool_grow(&rail->receives, why_not)) {
        return false;
    }
    for (int i = 0; i < receives; i++) {
        if (!post(rail, xgdr_pool_borrow(&rail->receives, why_not), why_not)) {
            return false;
        }
    }
    return true;
}

xgdr_rail_t *xgdr_rail_start(xgdr_port_t *port, int index, xhd_reason_t *why_not)
{
    xgdr_rail_t *rail = calloc(1, sizeof *rail);

    xhd_explain(why_not, "out of memory");
    if (rail == NULL) {
        return NULL;
    }
    rail->port = port;
    rail->index = index;
    OBJ_CONSTRUCT(&rail->by_peer, opal_hash_table_t);
    OBJ_CONSTRUCT(&rail->by_qp, opal_hash_table_t);
    if (opal_hash_table_init(&rail->by_peer, EXPECTED_PEERS) == OPAL_SUCCESS &&
        opal_hash_table_init(&rail->by_qp, EXPECTED_PEERS) == OPAL_SUCCESS &&
        xgdr_domain_open(&rail->domain, port->context, port->name, why_not) &&
        create_queues(rail, why_not) && xgdr_datagrams_open(rail, why_not) &&
        xgdr_watcher_start(rail, why_not)) {
        return rail;
    }
    xgdr_rail_free(rail);
    return NULL;
}

void xgdr_rail_halt(xgdr_rail_t *rail)
{
    xgdr_watcher_stop(rail);
    while (rail->endpoints != NULL) {
        xgdr_endpoint_t *endpoint = rail->endpoints;

        rail->endpoints = endpoint->next;
        xgdr_endpoint_free(endpoint);
    }
}

void xgdr_rail_free(xgdr_rail_t *rail)
{
    xgdr_datagrams_close(rail);
    if (rail->srq != NULL) {
        xgdr_ibv.destroy_srq(rail->srq);
    }
    if (rail->cq != NULL) {
        xgdr_ibv.destroy_cq(rail->cq);
    }
    xgdr_pool_free(&rail->receives);
    xgdr_domain_close(&rail->domain);
    OBJ_DESTRUCT(&rail->by_qp);
    OBJ_DESTRUCT(&rail->by_peer);
    free(rail);
}

int xgdr_rail_poll(xgdr_rail_t *rail)
{
    struct ibv_wc completions[POLL_BATCH];
    const int count = ibv_poll_cq(rail->cq, POLL_BATCH, completions);

    if (count < 0) {
        xgdr_rail_panic(rail, "its completion queue cannot be polled");
    }
    for (int i = 0; i < count; i++) {
        void *endpoint;

        if (opal_hash_table_get_value_uint32(&rail->by_qp, completions[i].qp_num, &endpoint) !=
            OPAL_SUCCESS) {
            xgdr_rail_panic(rail, "a completion names an unknown queue pair");
        }
        xgdr_endpoint_complete(endpoint, &completions[i]);
    }
    while (rail->free_slots > 0 && xgdr_fifo_first(&rail->starved) != NULL) {
        xgdr_endpoint_t *endpoint = xgdr_fifo_first(&rail->starved);

        /* It has its turn at the front, and goes to the back if that was not enough. */
        xgdr_endpoint_pump(endpoint);
        xgdr_fifo_pop(&rail->starved);
        endpoint->starved = false;
        xgdr_endpoint_pump(endpoint);
    }
    return count;
}
