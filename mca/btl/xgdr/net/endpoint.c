/* SPDX-License-Identifier: BSD-3-Clause */
/* The traffic of a connected endpoint: slots, credits, signalling, completions and failure. */
#include "mca/btl/xgdr/net/endpoint.h"

#include <arpa/inet.h>

#include "mca/btl/xgdr/net/connect.h"
#include "mca/btl/xgdr/net/transport.h"

#define CREDIT_SHIFT XGDR_LABEL_BITS
#define KIND_SHIFT (CREDIT_SHIFT + 8)

/* A failed completion does not say what it was for. Our ids do: a receive's is its aligned address,
 * and the others' are odd. */
#define ID_OF(number) ((number) << 1 | 1)
#define IS_RECEIVE(id) (((id)&1) == 0)
#define NUMBER_OF(id) ((id) >> 1)

typedef struct xgdr_request request_t;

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

bool xgdr_endpoint_is_clear(const xgdr_endpoint_t *endpoint)
{
    return has_slot(endpoint) && endpoint->credits > 0 &&
           xgdr_fifo_first(&endpoint->backlog) == NULL;
}

static bool is_in_our_job(const xgdr_endpoint_t *endpoint)
{
    return endpoint->peer.job == endpoint->rail->port->address.job;
}

bool xgdr_endpoint_must_linger(const xgdr_endpoint_t *endpoint)
{
    return !is_in_our_job(endpoint) && endpoint->state != XGDR_FAILED &&
           (endpoint->retired < endpoint->last_payload ||
            xgdr_fifo_first(&endpoint->backlog) != NULL);
}

/* Unsignalled requests keep their slots until a later one completes, and that may never be posted.
 * So they get at most half of the endpoint's slots, and half of the rail's. Another job gets none:
 * at the end we must know what it has received, and by then it may be gone and cannot be asked. */
static bool must_signal(const xgdr_endpoint_t *endpoint)
{
    return !is_in_our_job(endpoint) ||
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

/* Only after the last signalled request, since the head may have pieces in flight. */
static void drain_backlog(xgdr_endpoint_t *endpoint)
{
    while (endpoint->retired >= endpoint->signalled &&
           xgdr_fifo_first(&endpoint->backlog) != NULL) {
        xgdr_work_t *work = xgdr_fifo_pop(&endpoint->backlog);

        work->request.done(work, false);
    }
}

void xgdr_endpoint_pump(xgdr_endpoint_t *endpoint)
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
        drain_backlog(endpoint);
    }
}

void xgdr_endpoint_post(xgdr_endpoint_t *endpoint, xgdr_work_t *work)
{
    xgdr_connect(endpoint);
    xgdr_fifo_push(&endpoint->backlog, work);
    xgdr_endpoint_pump(endpoint);
    xgdr_count.waits +=
        endpoint->state == XGDR_CONNECTED && xgdr_fifo_first(&endpoint->backlog) != NULL;
}

void xgdr_endpoint_consume(xgdr_arrival_t *arrival)
{
    xgdr_endpoint_t *endpoint = arrival->endpoint;

    xgdr_rail_repost(endpoint->rail, &arrival->task.item);
    endpoint->owed++;
    xgdr_endpoint_pump(endpoint);
}

/* An empty write needs no key, and the peer's NIC answers it however busy the peer is. */
void xgdr_endpoint_probe(xgdr_endpoint_t *endpoint)
{
    static const request_t probe = {.opcode = IBV_WR_RDMA_WRITE};

    if (!endpoint->heard && endpoint->retired >= endpoint->signalled && has_slot(endpoint)) {
        xgdr_count.probes += issue(endpoint, &probe, IBV_SEND_SIGNALED, NULL);
    }
    endpoint->heard = false;
}

static void retire(xgdr_endpoint_t *endpoint, uint64_t number, bool succeeded)
{
    while (endpoint->retired < number) {
        xgdr_work_t *work = endpoint->ring[++endpoint->retired % endpoint->depth];

        endpoint->rail->free_slots += endpoint->state != XGDR_FAILED;
        if (work != NULL) {
            work->request.done(work, succeeded);
        }
    }
}

static void receive(xgdr_endpoint_t *endpoint, const struct ibv_wc *completion)
{
    xgdr_arrival_t *arrival = (xgdr_arrival_t *)completion->wr_id;
    const uint32_t immediate = ntohl(completion->imm_data);
    const xgdr_kind_t kind = immediate >> KIND_SHIFT;

    if (endpoint->state != XGDR_FAILED) {
        endpoint->credits += (uint8_t)(immediate >> CREDIT_SHIFT);

        /* The length of a write says nothing of the receive buffer. */
        if (!(completion->wc_flags & IBV_WC_WITH_IMM) ||
            (kind == XGDR_CHUNK) != (completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM) ||
            (kind != XGDR_CREDITS && xgdr_transport.handlers[kind] == NULL) ||
            endpoint->credits > endpoint->peer.credits ||
            (kind != XGDR_CREDITS && endpoint->owed >= endpoint->rail->port->address.credits)) {
            xgdr_endpoint_fail(endpoint, "it broke the protocol with a malformed message");
        }
    }
    if (endpoint->state == XGDR_FAILED || kind == XGDR_CREDITS) {
        xgdr_rail_repost(endpoint->rail, &arrival->task.item);
        return;
    }
    arrival->endpoint = endpoint;
    arrival->label = immediate & ((1 << XGDR_LABEL_BITS) - 1);
    arrival->bytes = completion->byte_len;
    xgdr_transport.handlers[kind](arrival);
}

void xgdr_endpoint_complete(xgdr_endpoint_t *endpoint, const struct ibv_wc *completion)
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
        retire(endpoint, NUMBER_OF(completion->wr_id), succeeded);
    }
    xgdr_endpoint_pump(endpoint);
}

void xgdr_endpoint_fail(xgdr_endpoint_t *endpoint, const char *cause)
{
    xgdr_rail_t *rail = endpoint->rail;

    if (endpoint->state == XGDR_FAILED) {
        return;
    }
    if (xgdr_port_is_active(rail->port)) {
        xhd_explain(&endpoint->trouble, "%s", cause);
    } else {
        xhd_explain(&endpoint->trouble, "the link went down");
    }
    xgdr_disconnect(endpoint);

    /* Now, because the last unsignalled requests may never complete. */
    rail->free_slots += (int)(endpoint->posted - endpoint->retired);

    /* The PML may be waiting to receive, and cannot tell us. But a process of another job, such as
     * a spawned one, is free to end first: it is missed only when there is something to send. */
    if (endpoint->carries_pml && is_in_our_job(endpoint)) {
        xgdr_transport.on_pml_failure(endpoint);
    }
    drain_backlog(endpoint);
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
