/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The verbs that describe a device and make queues, the failures on request, and the counters.
 */
#include "shim.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#undef ibv_query_port

shim_stats_t shim_stats;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const char *verb;
    long count;
} calls[32];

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

int shim_setting(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static bool fails_once(const char *verb)
{
    const char *wanted = getenv("FAKE_VERBS_FAIL_ONCE");
    char this_call[64];
    size_t i = 0;
    pthread_mutex_lock(&lock);
    while (calls[i].verb && strcmp(calls[i].verb, verb) != 0) {
        i++;
    }
    calls[i].verb = verb;
    snprintf(this_call, sizeof this_call, "%s:%ld", verb, ++calls[i].count);
    pthread_mutex_unlock(&lock);
    return wanted && strcmp(wanted, this_call) == 0 &&
           dprintf(STDERR_FILENO, "fake-verbs fails %s\n", this_call) > 0;
}

bool shim_fails(const char *verb, int error)
{
    bool due = fails_once(verb) || fake_nic_fails(verb);
    if (due) {
        errno = error;
    }
    return due;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    const int depth = shim_setting("FAKE_VERBS_DEPTH");
    const int status =
        shim_fails(__func__, EIO) ? EIO : NEXT(ibv_query_device)(context, device_attr);
    if (depth > 0) {
        device_attr->max_qp_wr = device_attr->max_srq_wr = depth;
        device_attr->max_cqe = 3 * depth;
    }
    return status;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    const int longest = shim_setting("FAKE_VERBS_MAX_MSG_SZ");
    const int status =
        shim_fails(__func__, EIO) ? EIO : NEXT(ibv_query_port)(context, port_num, port_attr);
    if (longest > 0) {
        ((struct ibv_port_attr *)port_attr)->max_msg_sz = (uint32_t)longest;
    }
    ((struct ibv_port_attr *)port_attr)->pkey_tbl_len += shim_setting("FAKE_VERBS_PKEY_INDEX");
    return status;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    const int tenant = shim_setting("FAKE_VERBS_PKEY_INDEX");
    if (tenant == 0) {
        return NEXT(ibv_query_pkey)(context, port_num, index, pkey);
    }
    *pkey = htons(index == tenant ? 0x8012 : index == 0 ? 0x7fff : 0);
    return 0;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    static atomic_bool has_struck;
    const char *victim = getenv("FAKE_VERBS_FATAL");
    if (shim_fails("fatal_event", 0) || (victim && strcmp(victim, context->device->name) == 0 &&
                                         !atomic_exchange(&has_struck, true))) {
        *event = (struct ibv_async_event){.event_type = IBV_EVENT_DEVICE_FATAL};
        return 0;
    }
    return NEXT(ibv_get_async_event)(context, event);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    return shim_fails(__func__, EMFILE) ? NULL : NEXT(ibv_create_comp_channel)(context);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    return shim_fails(__func__, ENOMEM) ? NULL : NEXT(ibv_create_ah)(pd, attr);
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

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    bool stopping = (attr_mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_ERR;
    struct ibv_qp_attr real = *attr;
    const int tenant = shim_setting("FAKE_VERBS_PKEY_INDEX");
    if ((attr_mask & IBV_QP_PKEY_INDEX) && tenant > 0) {
        if (attr->pkey_index != tenant) {
            return errno = EINVAL;
        }
        real.pkey_index = 0;
    }
    if (attr_mask & IBV_QP_AV) {
        shim_stats.service_level = attr->ah_attr.sl;
        shim_stats.traffic_class = attr->ah_attr.grh.traffic_class;
    }
    if (attr_mask & IBV_QP_TIMEOUT) {
        shim_stats.timeout = attr->timeout;
        shim_stats.retries = attr->retry_cnt;
    }
    return shim_fails(stopping ? "stop_qp" : __func__, EINVAL)
               ? EINVAL
               : NEXT(ibv_modify_qp)(qp, &real, attr_mask);
}

__attribute__((destructor)) static void print_stats(void)
{
    const shim_stats_t *s = &shim_stats;
    if (fake_nic_stats_wanted()) {
        dprintf(STDERR_FILENO,
                "fake-verbs: registrations=%zu remote_writable=%zu remote_readable=%zu "
                "by_dma_buf=%zu by_peermem=%zu peak_device_registrations=%zu work_requests=%zu "
                "device_bytes_sent=%zu relaxed_writable=%zu service_level=%d traffic_class=%d "
                "timeout=%d retries=%d\n",
                s->registrations, s->remote_writable, s->remote_readable, s->by_dma_buf,
                s->by_peermem, s->peak_device_registrations, s->work_requests, s->device_bytes_sent,
                s->relaxed_writable, s->service_level, s->traffic_class, s->timeout, s->retries);
        for (size_t i = 0; calls[i].verb; i++) {
            dprintf(STDERR_FILENO, "fake-verbs-calls: rank %d called %s %ld times\n",
                    shim_setting("OMPI_COMM_WORLD_RANK"), calls[i].verb, calls[i].count);
        }
    }
}
