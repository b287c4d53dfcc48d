/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * libibverbs, found at run time so that one binary serves nodes without it. Posting and polling are
 * not here: verbs.h inlines those as calls through the device's context.
 */
#ifndef XGDR_NET_VERBS_H
#define XGDR_NET_VERBS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "mca/common/xhd/message.h"

#define XGDR_VERBS(X)       \
    X(ack_async_event)      \
    X(ack_cq_events)        \
    X(alloc_pd)             \
    X(close_device)         \
    X(create_ah)            \
    X(create_comp_channel)  \
    X(create_cq)            \
    X(create_qp)            \
    X(create_srq)           \
    X(dealloc_pd)           \
    X(dereg_mr)             \
    X(destroy_ah)           \
    X(destroy_comp_channel) \
    X(destroy_cq)           \
    X(destroy_qp)           \
    X(destroy_srq)          \
    X(event_type_str)       \
    X(fork_init)            \
    X(free_device_list)     \
    X(get_async_event)      \
    X(get_cq_event)         \
    X(get_device_list)      \
    X(is_fork_initialized)  \
    X(modify_qp)            \
    X(modify_srq)           \
    X(open_device)          \
    X(query_device)         \
    X(query_pkey)           \
    X(query_port)           \
    X(reg_dmabuf_mr)        \
    X(reg_mr_iova2)         \
    X(wc_status_str)

#define XGDR_VERB_MEMBER(name) __typeof__(ibv_##name) *name;

typedef struct {
    XGDR_VERBS(XGDR_VERB_MEMBER)
    __typeof__(_ibv_query_gid_ex) *query_gid_ex;
} xgdr_verbs_t;

extern xgdr_verbs_t xgdr_ibv;

bool xgdr_verbs_load(xhd_reason_t *why_not);

/* Each says whether a call succeeded, and explains if not: by its result, or by errno. */
bool xgdr_verb_succeeded(int result, const char *function, xhd_reason_t *why_not);
bool xgdr_verb_created(const void *object, const char *function, xhd_reason_t *why_not);

#define XGDR_IBV(why_not, name, ...) \
    xgdr_verb_succeeded(xgdr_ibv.name(__VA_ARGS__), "ibv_" #name, why_not)

#define XGDR_IBV_NEW(why_not, object, name, ...) \
    xgdr_verb_created((object) = xgdr_ibv.name(__VA_ARGS__), "ibv_" #name, why_not)

#endif
