/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Posting and polling. These verbs are calls through a device's table, so the shim enters its own
 * there. It aborts where a real NIC's library would touch device memory with the CPU, and takes a
 * finished RDMA read of the process's own device memory for a flush.
 */
#include "shim.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_DEVICES = 256,
    MOST_FLUSHES = 4096,
    /* mlx5 delivers a read's reply of up to this size in the completion, and the CPU copies it. */
    SCATTERED_BY_CPU = 64,
};

typedef struct {
    uint32_t qp_num;
    uint64_t wr_id;
} flush_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const struct ibv_context *context;
    struct ibv_context_ops ops;
} devices[MOST_DEVICES];
static atomic_size_t device_count;
static flush_t flushes[MOST_FLUSHES];
static size_t flush_count;

static void require(bool condition, const char *otherwise)
{
    if (!condition) {
        fprintf(stderr, "fake-verbs: %s\n", otherwise);
        abort();
    }
}

/* The latest entry counts, since a closed device's address may come back. */
static const struct ibv_context_ops *real_ops(const struct ibv_context *context)
{
    size_t i = device_count - 1;
    while (devices[i].context != context) {
        i--;
    }
    return &devices[i].ops;
}

static void expect_flush(flush_t flush)
{
    pthread_mutex_lock(&lock);
    require(flush_count < MOST_FLUSHES, "too many flushing reads are outstanding");
    flushes[flush_count++] = flush;
    pthread_mutex_unlock(&lock);
}

static bool was_flush(const struct ibv_wc *wc)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < flush_count && !found; i++) {
        found = flushes[i].qp_num == wc->qp_num && flushes[i].wr_id == wc->wr_id;
        if (found) {
            flushes[i] = flushes[--flush_count];
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static void inspect(const struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
    bool read = wr->opcode == IBV_WR_RDMA_READ;
    for (int i = 0; i < wr->num_sge; i++) {
        const struct ibv_sge *piece = &wr->sg_list[i];
        if (piece->length && fake_nic_on_device(piece->addr)) {
            require(!(wr->send_flags & IBV_SEND_INLINE), "an inline send from device memory");
            require(!read || piece->length > SCATTERED_BY_CPU, "a tiny read into device memory");
            shim_stats.device_bytes_sent += read ? 0 : piece->length;
        }
    }
    if (read && wr->num_sge > 0 && fake_nic_on_device(wr->wr.rdma.remote_addr)) {
        expect_flush((flush_t){qp->qp_num, wr->wr_id});
    }
    shim_stats.work_requests++;
}

static bool is_cut_short(const struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
    bool send = wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM;
    return qp->qp_type == IBV_QPT_RC && send && wr->num_sge == 1 && fake_nic_fails("whole_message");
}

/* Each request of a list counts as a call, so a list can fail in its middle. */
static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    fake_nic_publish();
    for (; wr; wr = wr->next) {
        struct ibv_send_wr alone = *wr;
        struct ibv_sge first_byte;
        alone.next = NULL;
        if (is_cut_short(qp, wr)) {
            first_byte = (struct ibv_sge){wr->sg_list->addr, 1, wr->sg_list->lkey};
            alone.sg_list = &first_byte;
        }
        int status = ENOMEM;
        if (!shim_fails("ibv_post_send", ENOMEM)) {
            inspect(qp, wr);
            status = real_ops(qp->context)->post_send(qp, &alone, bad_wr);
        }
        if (status != 0) {
            *bad_wr = wr;
            return status;
        }
    }
    return 0;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    if (shim_fails("ibv_post_srq_recv", ENOMEM)) {
        *bad_wr = wr;
        return ENOMEM;
    }
    return real_ops(srq->context)->post_srq_recv(srq, wr, bad_wr);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    if (shim_fails("ibv_post_recv", ENOMEM)) {
        *bad_wr = wr;
        return ENOMEM;
    }
    return real_ops(qp->context)->post_recv(qp, wr, bad_wr);
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    return shim_fails("ibv_req_notify_cq", EIO)
               ? EIO
               : real_ops(cq->context)->req_notify_cq(cq, solicited_only);
}

/* Only polls that find something count as calls. One that fails loses what it has found. */
static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc)
{
    int count = real_ops(cq->context)->poll_cq(cq, most, wc);
    if (count > 0 && shim_fails("ibv_poll_cq", EIO)) {
        return -1;
    }
    for (int i = 0; i < count; i++) {
        if (wc[i].status != IBV_WC_SUCCESS) {
            was_flush(&wc[i]);
            /* Soft-RoCE fills in more than the four fields that a failed completion promises. */
            wc[i].opcode = (enum ibv_wc_opcode)INT8_MAX;
            wc[i].byte_len = wc[i].imm_data = UINT32_MAX;
        } else if (wc[i].opcode == IBV_WC_RDMA_READ && was_flush(&wc[i])) {
            fake_nic_flush();
        }
    }
    return count;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context =
        shim_fails(__func__, EACCES) ? NULL : NEXT(ibv_open_device)(device);
    if (context) {
        pthread_mutex_lock(&lock);
        require(device_count < MOST_DEVICES, "too many devices have been opened");
        devices[device_count].context = context;
        devices[device_count].ops = context->ops;
        device_count++;
        pthread_mutex_unlock(&lock);
        context->ops.post_send = post_send;
        context->ops.post_srq_recv = post_srq_recv;
        context->ops.post_recv = post_recv;
        context->ops.req_notify_cq = req_notify_cq;
        context->ops.poll_cq = poll_cq;
    }
    return context;
}
