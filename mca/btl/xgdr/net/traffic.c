/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/traffic.h"

#include <arpa/inet.h>

#define CREDIT_SHIFT XGDR_LABEL_BITS
#define KIND_SHIFT (CREDIT_SHIFT + 8)

/* A failed completion does not say what it was for. Our ids do: a receive's is its aligned address,
 * and the others' are odd. */
#define ID_OF(number) ((number) << 1 | 1)
#define IS_RECEIVE(id) (((id)&1) == 0)
#define NUMBER_OF(id) ((id) >> 1)

typedef struct xgdr_request request_t;

void (*xgdr_handlers[XGDR_KINDS])(xgdr_arrival_t *arrival);

static bool has_immediate(const request_t *request)
{
    return request->opcode == IBV_WR_SEND_WITH_IMM || request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static bool is_atomic(const request_t *request)
{
    return request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
           request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

/* Endpoints that wait for the rail's slots get them in turn, so that a busy one cannot keep them.
 */
static bool rail_has_slot(const xgdr_endpoint_t *endpoint)
{
    const xgdr_endpoint_t *first = xgdr_fifo_first(&endpoint->rail->starved);

    return endpoint->rail->free_slots > 0 && (first == NULL || first == endpoint);
}

static bool qp_has_slot(const xgdr_endpoint_t *endpoint)
{
    return endpoint->state == XGDR_CONNECTED &&
           endpoint->posted - endpoint->retired < endpoint->depth;
}

static bool has_slot(const xgdr_endpoint_t *endpoint)
{
    return qp_has_slot(endpoint) && rail_has_slot(endpoint);
}

bool xgdr_is_clear(const xgdr_endpoint_t *endpoint)
{
    return has_slot(endpoint) && endpoint->credits > 0 &&
           xgdr_fifo_first(&endpoint->backlog) == NULL;
}

/* Unsignalled requests keep their slots until a later one completes, and that may never be posted.
 * So they get at most half of the endpoint's slots, and half of the rail's. Another job gets none:
 * at the end we must know what it has received, and by then it may be gone and cannot be asked. */
static bool must_signal(const xgdr_endpoint_t *endpoint)
{
    return !xgdr_endpoint_is_in_our_job(endpoint) ||
           endpoint->posted + 1 - endpoint->signalled >= endpoint->depth / 2 ||
           endpoint->rail->free_slots <= (endpoint->rail->slots + 1) / 2;
}

static void count(xgdr_endpoint_t *endpoint, const request_t *request, unsigned flags)
{
    const bool is_read = request->opcode == IBV_WR_RDMA_READ;
    const bool is_send = request->opcode == IBV_WR_SEND_WITH_IMM;

    endpoint->rail->work_requests++;
    xgdr_count.work_requests++;
    xgdr_count.signalled += (flags & IBV_SEND_SIGNALED) != 0;
    xgdr_count.inlined += (flags & IBV_SEND_INLINE) != 0;
    xgdr_count.sends += is_send;
    xgdr_count.reads += is_read;
    xgdr_count.atomics += is_atomic(request);
    xgdr_count.writes += !is_send && !is_read && !is_atomic(request) && request->bytes > 0;
    xgdr_count.round_trips += is_read || is_atomic(request);
}

/* Posts one work request, for which there is a slot, and enters `waiter` in the ring. */
static bool issue(xgdr_endpoint_t *endpoint, const request_t *request, unsigned flags,
                  xgdr_work_t *waiter)
{
    const uint64_t number = endpoint->posted + 1;
    struct ibv_sge piece = {(uintptr_t)request->data,
                            request->opcode == IBV_WR_SEND_WITH_IMM
                                ? request->bytes
                                : XGDR_MIN(request->bytes, endpoint->max_transfer),
                            request->key};
    struct ibv_send_wr *bad, wr = {.wr_id = ID_OF(number),
                                   .sg_list = &piece,
                                   .num_sge = piece.length > 0,
                                   .opcode = request->opcode,
                                   .send_flags = flags,
                                   .wr.rdma = {request->remote, request->remote_key}};
    xhd_reason_t why_not;

    if (must_signal(endpoint)) {
        wr.send_flags |= IBV_SEND_SIGNALED;
    }
    if (has_immediate(request)) {
        wr.imm_data = htonl((uint32_t)request->kind << KIND_SHIFT |
                            (uint32_t)endpoint->owed << CREDIT_SHIFT | request->label);
        endpoint->owed = 0;
        endpoint->credits -= request->kind != XGDR_CREDITS;
    } else if (is_atomic(request)) {
        wr.wr.atomic.compare_add = request->compare_or_add;
        wr.wr.atomic.swap = request->swap;
        wr.wr.atomic.rkey = request->remote_key;
    }
    if (!xgdr_verb_succeeded(ibv_post_send(endpoint->qp, &wr, &bad), "ibv_post_send", &why_not)) {
        xgdr_endpoint_fail(endpoint, why_not.text);
        return false;
    }
    endpoint->ring[number % endpoint->depth] = waiter;
    endpoint->posted = number;
    if (request->bytes > 0) {
        endpoint->last_payload = number;
    }
    if (wr.send_flags & IBV_SEND_SIGNALED) {
        endpoint->signalled = number;
    }
    endpoint->rail->free_slots--;
    endpoint->rail->bytes += piece.length;
    count(endpoint, request, wr.send_flags);
    return true;
}

/* Posts the head of the backlog, or its next piece. Only sends go inline, since that is a copy by
 * the CPU and the others may be of device memory. */
static void issue_head(xgdr_endpoint_t *endpoint, xgdr_work_t *work)
{
    request_t *request = &work->request;
    const bool is_send = request->opcode == IBV_WR_SEND_WITH_IMM;

    if (is_send && request->bytes <= endpoint->inline_bytes) {
        if (issue(endpoint, request, IBV_SEND_INLINE, NULL)) {
            xgdr_fifo_pop(&endpoint->backlog);
            request->done(work, true);
        }
    } else if (is_send || request->bytes <= endpoint->max_transfer) {
        if (issue(endpoint, request, IBV_SEND_SIGNALED, work)) {
            xgdr_fifo_pop(&endpoint->backlog);
        }
    } else if (issue(endpoint, request, IBV_SEND_SIGNALED, NULL)) {
        request->data += endpoint->max_transfer;
        request->remote += endpoint->max_transfer;
        request->bytes -= endpoint->max_transfer;
    }
}

static xgdr_work_t *sendable(const xgdr_endpoint_t *endpoint)
{
    xgdr_work_t *work = xgdr_fifo_first(&endpoint->backlog);

    return work != NULL && (endpoint->credits > 0 || !has_immediate(&work->request)) ? work : NULL;
}

/* Credits ride on other messages. When half are owed they go by themselves, past the backlog: both
 * sides' backlogs may be waiting for them. */
static bool owes_credits(const xgdr_endpoint_t *endpoint)
{
    return 2 * endpoint->owed >= endpoint->rail->port->address.credits;
}

void xgdr_pump(xgdr_endpoint_t *endpoint)
{
    static const request_t credits = {.opcode = IBV_WR_SEND_WITH_IMM, .kind = XGDR_CREDITS};

    while (sendable(endpoint) != NULL || owes_credits(endpoint)) {
        if (!has_slot(endpoint)) {
            if (qp_has_slot(endpoint) && !endpoint->starved) {
                endpoint->starved = true;
                xgdr_fifo_push(&endpoint->rail->starved, endpoint);
            }
            break;
        }
        if (sendable(endpoint) != NULL) {
            issue_head(endpoint, sendable(endpoint));
        } else {
            xgdr_count.credit_messages += issue(endpoint, &credits, 0, NULL);
        }
    }
    if (endpoint->state == XGDR_FAILED) {
        xgdr_endpoint_drain(endpoint);
    }
}

static void repost(xgdr_rail_t *rail, xgdr_arrival_t *arrival)
{
    xhd_reason_t why_not;

    if (!rail->has_failed && !xgdr_rail_post_receive(rail, &arrival->task.item, &why_not)) {
        xgdr_endpoints_abandon(rail, why_not.text);
    }
}

void xgdr_consume(xgdr_arrival_t *arrival)
{
    xgdr_endpoint_t *endpoint = arrival->endpoint;

    repost(endpoint->rail, arrival);
    endpoint->owed++;
    xgdr_pump(endpoint);
}

/* An empty write needs no key, and the peer's NIC answers it however busy the peer is. */
void xgdr_probe(xgdr_endpoint_t *endpoint)
{
    static const request_t probe = {.opcode = IBV_WR_RDMA_WRITE};

    if (endpoint->retired >= endpoint->signalled && has_slot(endpoint)) {
        xgdr_count.probes += issue(endpoint, &probe, IBV_SEND_SIGNALED, NULL);
    }
}

/* The length of a write says nothing of the receive buffer. A failed endpoint keeps no accounts. */
static bool is_well_formed(const xgdr_endpoint_t *endpoint, const struct ibv_wc *completion,
                           xgdr_kind_t kind)
{
    const bool has_credit = kind == XGDR_CREDITS || endpoint->state == XGDR_FAILED ||
                            endpoint->owed < endpoint->rail->port->address.credits;

    return (completion->wc_flags & IBV_WC_WITH_IMM) &&
           (kind == XGDR_CHUNK) == (completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM) &&
           (kind == XGDR_CREDITS || xgdr_handlers[kind] != NULL) &&
           endpoint->credits <= endpoint->peer.credits && has_credit;
}

static void receive(xgdr_endpoint_t *endpoint, const struct ibv_wc *completion)
{
    xgdr_arrival_t *arrival = (xgdr_arrival_t *)completion->wr_id;
    const bool succeeded = completion->status == IBV_WC_SUCCESS;
    const uint32_t immediate = ntohl(completion->imm_data);
    const xgdr_kind_t kind = immediate >> KIND_SHIFT;

    if (succeeded) {
        endpoint->credits += (uint8_t)(immediate >> CREDIT_SHIFT);
        if (!is_well_formed(endpoint, completion, kind)) {
            xgdr_endpoint_reject(endpoint, "a malformed message");
        }
    }
    if (!succeeded || endpoint->broke_protocol || kind == XGDR_CREDITS) {
        repost(endpoint->rail, arrival);
        return;
    }
    arrival->endpoint = endpoint;
    arrival->label = immediate & ((1 << XGDR_LABEL_BITS) - 1);
    arrival->bytes = completion->byte_len;
    xgdr_handlers[kind](arrival);
}

static void complete(xgdr_endpoint_t *endpoint, const struct ibv_wc *completion)
{
    const bool succeeded = completion->status == IBV_WC_SUCCESS;

    if (completion->status == IBV_WC_RETRY_EXC_ERR) {
        xgdr_endpoint_fail(endpoint, "it does not answer. If it is alive and the link is up, raise "
                                     "btl_xgdr_timeout");
    } else if (!succeeded) {
        xgdr_endpoint_fail(endpoint, xgdr_ibv.wc_status_str(completion->status));
    }
    if (IS_RECEIVE(completion->wr_id)) {
        endpoint->heard = true;
        receive(endpoint, completion);
    } else {
        xgdr_endpoint_retire(endpoint, NUMBER_OF(completion->wr_id), succeeded);
    }
    xgdr_pump(endpoint);
}

static void dispatch(xgdr_rail_t *rail, const struct ibv_wc *completion)
{
    void *endpoint;

    if (opal_hash_table_get_value_uint32(&rail->by_qp, completion->qp_num, &endpoint) ==
        OPAL_SUCCESS) {
        complete(endpoint, completion);
    } else {
        xgdr_endpoints_abandon(rail, "a completion names an unknown queue pair");
    }
}

int xgdr_poll(xgdr_rail_t *rail)
{
    struct ibv_wc completions[XGDR_POLL_BATCH];
    const int count = rail->has_failed ? 0 : ibv_poll_cq(rail->cq, XGDR_POLL_BATCH, completions);

    if (count < 0) {
        xgdr_endpoints_abandon(rail, "ibv_poll_cq has failed");
        return 0;
    }
    rail->was_polled = true;
    for (int i = 0; i < count; i++) {
        dispatch(rail, &completions[i]);
    }
    while (rail->free_slots > 0 && xgdr_fifo_first(&rail->starved) != NULL) {
        xgdr_endpoint_t *endpoint = xgdr_fifo_first(&rail->starved);

        /* It has its turn at the front, and goes to the back if that was not enough. */
        xgdr_pump(endpoint);
        xgdr_fifo_pop(&rail->starved);
        endpoint->starved = false;
        xgdr_pump(endpoint);
    }
    return count;
}
