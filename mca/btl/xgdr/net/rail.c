/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/rail.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define EXPECTED_PEERS 64

/* Longer buffers than the default's make the shared receive queue stop growing sooner. */
#define MOST_RECEIVE_BYTES (32 << 20)

/* So many peers can fill their share of the receive buffers without emptying the grown queue. */
#define PEERS_AT_FULL_RATE 4

bool xgdr_rail_post_receive(xgdr_rail_t *rail, xgdr_item_t *slot, xhd_reason_t *why_not)
{
    struct ibv_sge piece = {(uintptr_t)slot->buffer, rail->receives.buffer_bytes, slot->mr->lkey};
    struct ibv_recv_wr request = {.wr_id = (uintptr_t)slot, .sg_list = &piece, .num_sge = 1}, *bad;

    return xgdr_verb_succeeded(ibv_post_srq_recv(rail->srq, &request, &bad), "ibv_post_srq_recv",
                               why_not);
}

static bool post_batch(xgdr_rail_t *rail, xhd_reason_t *why_not)
{
    for (int i = 0; i < rail->receives.batch; i++) {
        xgdr_item_t *slot = xgdr_pool_borrow(&rail->receives, why_not);

        if (slot == NULL) {
            return false;
        }
        if (!xgdr_rail_post_receive(rail, slot, why_not)) {
            xgdr_pool_return(slot);
            return false;
        }
    }
    return true;
}

/* The device raises one event for each such request. */
static void ask_for_limit_event(xgdr_rail_t *rail)
{
    struct ibv_srq_attr attributes = {.srq_limit = rail->receives.capacity / 4};
    xhd_reason_t why_not;

    if (rail->receives.capacity < rail->receives.limit &&
        !XGDR_IBV(&why_not, modify_srq, rail->srq, &attributes, IBV_SRQ_LIMIT)) {
        xhd_note("the receive queue of %s cannot grow: %s", rail->port->name, why_not.text);
    }
}

void xgdr_rail_grow_receives(xgdr_rail_t *rail)
{
    const int wanted = XGDR_MIN(2 * rail->receives.capacity, rail->receives.limit);
    xhd_reason_t why_not;

    while (rail->receives.capacity < wanted) {
        if (!post_batch(rail, &why_not)) {
            xhd_note("the receive queue of %s cannot grow: %s", rail->port->name, why_not.text);
            return;
        }
    }
    ask_for_limit_event(rail);
}

static bool create_queues(xgdr_rail_t *rail, xhd_reason_t *why_not)
{
    const struct ibv_device_attr *limits = &rail->port->limits;
    const int granted = XGDR_MIN(limits->max_srq_wr, limits->max_cqe / 2);
    const int first = XGDR_MIN(XGDR_FIRST_RECEIVES, granted);
    const int affordable =
        xgdr_locked_memory_is_scarce() ? 0 : MOST_RECEIVE_BYTES / (int)xgdr_settings.max_send_size;
    const int batches = XGDR_MIN(XGDR_MIN(XGDR_MOST_RECEIVES, granted), affordable) / first;
    const int most = XGDR_MAX(batches, 1) * first;
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = most, .max_sge = 1}};

    /* Twice the slots, because a failed endpoint returns its own before they are flushed. */
    rail->slots = XGDR_MIN(XGDR_RAIL_SLOTS, (limits->max_cqe - most) / 2);
    rail->free_slots = rail->slots;
    rail->port->address.credits =
        XGDR_MIN(XGDR_MAX(most / PEERS_AT_FULL_RATE, 1), XGDR_PEER_CREDITS);
    rail->receives = (xgdr_pool_t){.domain = &rail->domain,
                                   .access = IBV_ACCESS_LOCAL_WRITE,
                                   .record_bytes = sizeof(xgdr_arrival_t),
                                   .buffer_bytes = xgdr_settings.max_send_size + XGDR_HEADROOM,
                                   .batch = first,
                                   .limit = most};
    if (!XGDR_IBV_NEW(why_not, rail->cq, create_cq, rail->port->context, 2 * rail->slots + most,
                      NULL, NULL, 0) ||
        !XGDR_IBV_NEW(why_not, rail->srq, create_srq, rail->domain.pd, &shared) ||
        !post_batch(rail, why_not)) {
        return false;
    }
    ask_for_limit_event(rail);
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
    rail->index = port->address.number = index;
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
