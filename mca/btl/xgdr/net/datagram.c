/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/datagram.h"

#include <string.h>

#define DATAGRAM_KEY 0x78676405 /* its last byte is the version of the protocol */

/* Greetings that may wait for the watcher. One that finds no buffer costs its sender a retry. */
#define DEPTH 256

typedef struct {
    xgdr_item_t item;
    bool is_receive;
} datagram_t;

static struct ibv_sge piece_of(const xgdr_item_t *item, size_t bytes)
{
    return (struct ibv_sge){(uintptr_t)item->buffer, bytes, item->mr->lkey};
}

static bool listen_with(xgdr_datagrams_t *datagrams, datagram_t *datagram, xhd_reason_t *why_not)
{
    struct ibv_sge pieces[] = {piece_of(&datagram->item, datagrams->pool.buffer_bytes),
                               piece_of(datagrams->padding, XGDR_LARGEST_MTU)};
    struct ibv_recv_wr *bad,
        request = {.wr_id = (uintptr_t)datagram, .sg_list = pieces, .num_sge = 2};

    datagram->is_receive = true;
    return xgdr_verb_succeeded(ibv_post_recv(datagrams->qp, &request, &bad), "ibv_post_recv",
                               why_not);
}

void xgdr_datagrams_send(xgdr_datagrams_t *datagrams, struct ibv_ah *route, uint32_t peer_qp,
                         const xgdr_greeting_t *greeting, size_t bytes)
{
    xhd_reason_t ignored;
    datagram_t *datagram = xgdr_pool_borrow(&datagrams->pool, &ignored);

    if (datagram == NULL) {
        return;
    }
    const size_t padding = bytes > sizeof *greeting ? bytes - sizeof *greeting : 0;
    struct ibv_sge pieces[] = {piece_of(&datagram->item, sizeof *greeting),
                               piece_of(datagrams->padding, padding)};
    struct ibv_send_wr *bad, request = {.wr_id = (uintptr_t)datagram,
                                        .sg_list = pieces,
                                        .num_sge = padding > 0 ? 2 : 1,
                                        .opcode = IBV_WR_SEND,
                                        .send_flags = IBV_SEND_SIGNALED,
                                        .wr.ud = {route, peer_qp, DATAGRAM_KEY}};

    memcpy(datagram->item.buffer, greeting, sizeof *greeting);
    if (ibv_post_send(datagrams->qp, &request, &bad) != 0) {
        xgdr_pool_return(&datagram->item);
    }
}

/* A buffer that cannot be posted again only makes it likelier that a greeting is lost. */
size_t xgdr_datagrams_receive(xgdr_datagrams_t *datagrams, xgdr_greeting_t *greeting)
{
    struct ibv_wc completion;
    xhd_reason_t ignored;

    while (ibv_poll_cq(datagrams->cq, 1, &completion) > 0) {
        datagram_t *datagram = (datagram_t *)completion.wr_id;

        if (!datagram->is_receive) {
            xgdr_pool_return(&datagram->item);
        } else if (completion.status == IBV_WC_SUCCESS) {
            memcpy(greeting, datagram->item.buffer + sizeof(struct ibv_grh), sizeof *greeting);
            listen_with(datagrams, datagram, &ignored);
            if (completion.byte_len >= datagrams->pool.buffer_bytes) {
                return completion.byte_len - sizeof(struct ibv_grh);
            }
        }
    }
    return 0;
}

static bool create_qp(xgdr_datagrams_t *datagrams, const xgdr_port_t *port, struct ibv_pd *pd,
                      xhd_reason_t *why_not)
{
    struct ibv_qp_init_attr wanted = {.send_cq = datagrams->cq,
                                      .recv_cq = datagrams->cq,
                                      .cap = {DEPTH, DEPTH, 2, 2, 0},
                                      .qp_type = IBV_QPT_UD};
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT,
                               .qkey = DATAGRAM_KEY,
                               .pkey_index = port->pkey_index,
                               .port_num = port->number};
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR}, sending = {.qp_state = IBV_QPS_RTS};

    return XGDR_IBV_NEW(why_not, datagrams->qp, create_qp, pd, &wanted) &&
           XGDR_IBV(why_not, modify_qp, datagrams->qp, &init,
                    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) &&
           XGDR_IBV(why_not, modify_qp, datagrams->qp, &receiving, IBV_QP_STATE) &&
           XGDR_IBV(why_not, modify_qp, datagrams->qp, &sending, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

bool xgdr_datagrams_open(xgdr_datagrams_t *datagrams, xgdr_port_t *port, xgdr_domain_t *domain,
                         xhd_reason_t *why_not)
{
    datagrams->pool =
        (xgdr_pool_t){.domain = domain,
                      .access = IBV_ACCESS_LOCAL_WRITE,
                      .record_bytes = sizeof(datagram_t),
                      .buffer_bytes = sizeof(struct ibv_grh) + sizeof(xgdr_greeting_t),
                      .batch = 2 * DEPTH,
                      .limit = 2 * DEPTH};
    datagrams->padding_pool = (xgdr_pool_t){.domain = domain,
                                            .access = IBV_ACCESS_LOCAL_WRITE,
                                            .record_bytes = sizeof(xgdr_item_t),
                                            .buffer_bytes = XGDR_LARGEST_MTU,
                                            .batch = 1};
    if (!XGDR_IBV_NEW(why_not, datagrams->channel, create_comp_channel, port->context) ||
        !XGDR_IBV_NEW(why_not, datagrams->cq, create_cq, port->context, 2 * DEPTH, NULL,
                      datagrams->channel, 0) ||
        !create_qp(datagrams, port, domain->pd, why_not) ||
        !xgdr_pool_grow(&datagrams->pool, why_not) ||
        (datagrams->padding = xgdr_pool_borrow(&datagrams->padding_pool, why_not)) == NULL) {
        return false;
    }
    for (int i = 0; i < DEPTH; i++) {
        if (!listen_with(datagrams, xgdr_pool_borrow(&datagrams->pool, why_not), why_not)) {
            return false;
        }
    }
    port->address.datagram_qp = datagrams->qp->qp_num;
    return true;
}

void xgdr_datagrams_close(xgdr_datagrams_t *datagrams)
{
    if (datagrams->qp != NULL) {
        xgdr_ibv.destroy_qp(datagrams->qp);
    }
    if (datagrams->cq != NULL) {
        xgdr_ibv.destroy_cq(datagrams->cq);
    }
    if (datagrams->channel != NULL) {
        xgdr_ibv.destroy_comp_channel(datagrams->channel);
    }
    xgdr_pool_free(&datagrams->padding_pool);
    xgdr_pool_free(&datagrams->pool);
}
