/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/watcher.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "mca/btl/xgdr/base/clock.h"
#include "mca/btl/xgdr/net/connect.h"

#define FOR_EVER (-1)

typedef struct {
    int64_t retry, probe;
} timers_t;

/* A port that goes down is left to the NIC's retries, which may outlast the outage. */
static void handle_events(xgdr_rail_t *rail)
{
    struct ibv_async_event event;

    while (xgdr_ibv.get_async_event(rail->port->context, &event) == 0) {
        const enum ibv_event_type type = event.event_type;
        const bool ends_qp = type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR ||
                             type == IBV_EVENT_QP_ACCESS_ERR;
        xgdr_endpoint_t *endpoint = ends_qp ? event.element.qp->qp_context : NULL;

        xgdr_ibv.ack_async_event(&event);
        if (endpoint != NULL) {
            xgdr_endpoint_fail(endpoint, xgdr_ibv.event_type_str(type));
        } else if (ends_qp || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR ||
                   type == IBV_EVENT_DEVICE_FATAL) {
            xgdr_endpoints_abandon(rail, xgdr_ibv.event_type_str(type));
        } else if (type == IBV_EVENT_SRQ_LIMIT_REACHED && !rail->has_failed) {
            xgdr_rail_grow_receives(rail);
        }
    }
}

/* Armed before it is polled, so that no greeting falls between the two. */
static void handle_datagrams(xgdr_rail_t *rail)
{
    struct ibv_cq *cq;
    void *unused;
    xhd_reason_t why_not;

    while (xgdr_ibv.get_cq_event(rail->datagrams.channel, &cq, &unused) == 0) {
        xgdr_ibv.ack_cq_events(cq, 1);
    }
    if (!xgdr_verb_succeeded(ibv_req_notify_cq(rail->datagrams.cq, 0), "ibv_req_notify_cq",
                             &why_not)) {
        xgdr_endpoints_abandon(rail, why_not.text);
    }
    xgdr_answer_greetings(rail);
}

/* Returns how long to sleep. */
static int handle_timers(xgdr_rail_t *rail, timers_t *due)
{
    const int64_t now = xgdr_now(), period = 1000 * xgdr_settings.keepalive;

    if (rail->connecting > 0 && now >= due->retry) {
        due->retry = now + XGDR_RETRY_MS;
        for (xgdr_endpoint_t *each = rail->endpoints; each != NULL; each = each->next) {
            xgdr_connect_retry(each, now);
        }
    }
    if (period > 0 && now >= due->probe) {
        due->probe = now + period;
        xgdr_probe_silent_peers(rail);
    }
    /* A failed rail may not be woken by greetings, and their senders should learn of its end. */
    if (rail->connecting > 0 || rail->has_failed) {
        return XGDR_RETRY_MS;
    }
    return period > 0 ? (int)(due->probe - now) : FOR_EVER;
}

static void *watch(void *argument)
{
    xgdr_rail_t *rail = argument;
    struct pollfd files[] = {{.fd = rail->alarm, .events = POLLIN},
                             {.fd = rail->datagrams.channel->fd, .events = POLLIN},
                             {.fd = rail->port->context->async_fd, .events = POLLIN}};
    timers_t due = {0};
    eventfd_t rings;

    xgdr_lock();
    while (rail->is_watched) {
        eventfd_read(rail->alarm, &rings);
        handle_events(rail);
        handle_datagrams(rail);
        const int pause = handle_timers(rail, &due);

        /* The files of a device that has gone are always ready. */
        const nfds_t count = rail->has_failed ? 1 : sizeof files / sizeof *files;

        xgdr_unlock();
        poll(files, count, pause);
        xgdr_lock();
    }
    xgdr_unlock();
    return NULL;
}

static bool unblock(int file, xhd_reason_t *why_not)
{
    return xgdr_verb_succeeded(fcntl(file, F_SETFL, fcntl(file, F_GETFL) | O_NONBLOCK), "fcntl",
                               why_not);
}

bool xgdr_watcher_start(xgdr_rail_t *rail, xhd_reason_t *why_not)
{
    sigset_t all, before;

    if (!unblock(rail->datagrams.channel->fd, why_not) ||
        !unblock(rail->port->context->async_fd, why_not)) {
        return false;
    }

    /* The program's signals are for its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    rail->is_watched = xgdr_verb_succeeded(pthread_create(&rail->watcher, NULL, watch, rail),
                                           "pthread_create", why_not);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return rail->is_watched;
}

void xgdr_watcher_stop(xgdr_rail_t *rail)
{
    xgdr_lock();
    rail->is_watched = false;
    eventfd_write(rail->alarm, 1);
    xgdr_unlock();
    pthread_join(rail->watcher, NULL);
}
