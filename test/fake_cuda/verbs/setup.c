/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The verbs that make queues, which the shim only fails on request, and its line of counters.
 */
#include "shim.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

shim_stats_t shim_stats;

void (*shim_next(const char *name))(void)
{
    void (*function)(void);
    *(void **)&function = dlsym(RTLD_NEXT, name);
    if (!function) {
        dprintf(STDERR_FILENO, "fake-verbs: libibverbs has no %s\n", name);
        abort();
    }
    return function;
}

bool shim_fails(const char *verb, int error)
{
    bool due = fake_nic_fails(verb);
    if (due) {
        errno = error;
    }
    return due;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    return shim_fails(__func__, ENOMEM) ? NULL : NEXT(ibv_alloc_pd)(context);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    return shim_fails(__func__, ENOMEM)
               ? NULL
               : NEXT(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    return shim_fails(__func__, ENOMEM) ? NULL : NEXT(ibv_create_srq)(pd, srq_init_attr);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    return shim_fails(__func__, ENOMEM) ? NULL : NEXT(ibv_create_qp)(pd, qp_init_attr);
}

/* Moving to the error state always works, since nothing else can take buffers back from a NIC. */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    bool stopping = (attr_mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_ERR;
    return !stopping && shim_fails(__func__, EINVAL) ? EINVAL
                                                     : NEXT(ibv_modify_qp)(qp, attr, attr_mask);
}

__attribute__((destructor)) static void print_stats(void)
{
    const shim_stats_t *s = &shim_stats;
    if (fake_nic_stats_wanted()) {
        dprintf(STDERR_FILENO,
                "fake-verbs: registrations=%zu remote_writable=%zu remote_readable=%zu "
                "by_dma_buf=%zu by_peermem=%zu peak_device_registrations=%zu work_requests=%zu "
                "device_bytes_sent=%zu\n",
                s->registrations, s->remote_writable, s->remote_readable, s->by_dma_buf,
                s->by_peermem, s->peak_device_registrations, s->work_requests,
                s->device_bytes_sent);
    }
}
