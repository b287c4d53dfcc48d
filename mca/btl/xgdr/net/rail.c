/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/rail.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define EXPECTED_PEERS 64
#define MOST_RECEIVES 128
#define MOST_SLOTS 4096

/* So many peers can fill their share of the receive buffers without emptying the queue. */
#define PEERS_AT_FULL_RATE 4

bool xgdr_rail_post_receive(xgdr_rail_t *rail, xgdr_item_t *slot, xhd_reason_t *why_not)
{
    struct ibv_sge piece = {(uintptr_t)slot->buffer, rail->receives.buffer_bytes, slot->mr->lkey};
    struct ibv_recv_wr request = {.wr_id = (uintptr_t)slot, .sg_list = &piece, .num_sge = 1}, *bad;

    return xgdr_verb_succeeded(ibv_post_srq_recv(rail->srq, &request, &bad), "ibv_post_srq_recv",
                               why_not);
}

static bool create_queues(xgdr_rail_t *rail, xhd_reason_t *why_not)
{
    const struct ibv_device_attr *limits = &rail->port->limits;
    const int receives = XGDR_MIN(MOST_RECEIVES, XGDR_MIN(limits->max_srq_wr, limits->max_cqe / 2));
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = receives, .max_sge = 1}};

    /* Twice the slots, because a failed endpoint returns its own before they are flushed. */
    rail->slots = XGDR_MIN(MOST_SLOTS, (limits->max_cqe - receives) / 2);
    rail->free_slots = rail->slots;
    rail->port->address.credits = XGDR_MAX(receives / PEERS_AT_FULL_RATE, 1);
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
        if (!xgdr_rail_post_receive(rail, xgdr_pool_borrow(&rail->receives, why_not), why_not)) {
            return false;
        }
    }
    return true;
}

xgdr_rail_t *xgdr_rail_open(xgdr_port_t *port, int index, xhd_reason_t *why_not)
{
    xgdr_rail_t *rail = calloc(1, sizeof *rail);

    xhd_explain(why_not, "out of memory");
    if (rail == NULL) {
        return NULL;
    }
    rail->port = port;
    rail->index = index;
    rail->least_mtu = port->address.mtu;
    rail->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    OBJ_CONSTRUCT(&rail->by_peer, opal_hash_table_t);
    OBJ_CONSTRUCT(&rail->by_qp, opal_hash_table_t);
    if (xgdr_verb_succeeded(XGDR_MIN(rail->alarm, 0), "eventfd", why_not) &&
        opal_hash_table_init(&rail->by_peer, EXPECTED_PEERS) == OPAL_SUCCESS &&
        opal_hash_table_init(&rail->by_qp, EXPECTED_PEERS) == OPAL_SUCCESS &&
        xgdr_domain_open(&rail->domain, port->context, port->name, why_not) &&
        create_queues(rail, why_not) &&
        xgdr_datagrams_open(&rail->datagrams, port, &rail->domain, why_not)) {
        return rail;
    }
    xgdr_rail_free(rail);
    return NULL;
}

void xgdr_rail_free(xgdr_rail_t *rail)
{
    if (rail->alarm >= 0) {
        close(rail->alarm);
    }
    xgdr_datagrams_close(&rail->datagrams);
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
