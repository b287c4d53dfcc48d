/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/watcher.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "mca/btl/xgdr/net/connect.h"
#include "mca/btl/xgdr/net/transport.h"

#define FOR_EVER (-1)

typedef struct {
    int64_t retry, probe;
} timers_t;

int64_t xgdr_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A port that goes down is left to the NIC's retries, which may outlast the outage. */
static void handle_events(xgdr_rail_t *rail)
{
    struct ibv_async_event event;

    while (xgdr_ibv.get_async_event(rail->port->context, &event) == 0) {
        const enum ibv_event_type type = event.event_type;

        xgdr_ibv.ack_async_event(&event);
        if (type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR ||
            type == IBV_EVENT_QP_ACCESS_ERR) {
            if (event.element.qp == rail->datagrams.qp) {
                xgdr_rail_panic(rail, xgdr_ibv.event_type_str(type));
            }
            xgdr_endpoint_fail(event.element.qp->qp_context, xgdr_ibv.event_type_str(type));
        } else if (type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR ||
                   type == IBV_EVENT_DEVICE_FATAL) {
            xgdr_rail_panic(rail, xgdr_ibv.event_type_str(type));
        }
    }
}

/* Armed before it is polled, so that no greeting falls between the two. */
static void handle_datagrams(xgdr_rail_t *rail)
{
    struct ibv_cq *cq;
    void *unused;

    while (xgdr_ibv.get_cq_event(rail->datagrams.channel, &cq, &unused) == 0) {
        xgdr_ibv.ack_cq_events(cq, 1);
    }
    ibv_req_notify_cq(rail->datagrams.cq, 0);
    xgdr_datagrams_poll(rail);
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
        for (xgdr_endpoint_t *each = rail->endpoints; each != NULL; each = each->next) {
            xgdr_endpoint_probe(each);
        }
    }
    if (rail->connecting > 0) {
        return XGDR_RETRY_MS;
    }
    return period > 0 ? (int)(due->probe - now) : FOR_EVER;
}

static void *watch(void *argument)
{
    xgdr_rail_t *rail = argument;
    struct pollfd files[] = {{.fd = rail->watcher.alarm, .events = POLLIN},
                             {.fd = rail->datagrams.channel->fd, .events = POLLIN},
                             {.fd = rail->port->context->async_fd, .events = POLLIN}};
    timers_t due = {0};
    eventfd_t rings;

    xgdr_lock();
    while (rail->watcher.running) {
        eventfd_read(rail->watcher.alarm, &rings);
        handle_events(rail);
        handle_datagrams(rail);
        const int pause = handle_timers(rail, &due);

        xgdr_unlock();
        poll(files, sizeof files / sizeof *files, pause);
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
    xgdr_watcher_t *watcher = &rail->watcher;
    sigset_t all, before;

    if (!unblock(rail->datagrams.channel->fd, why_not) ||
        !unblock(rail->port->context->async_fd, why_not)) {
        return false;
    }
    watcher->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (watcher->alarm < 0) {
        return xgdr_verb_succeeded(watcher->alarm, "eventfd", why_not);
    }

    /* The program's signals are for its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    watcher->running = xgdr_verb_succeeded(pthread_create(&watcher->thread, NULL, watch, rail),
                                           "pthread_create", why_not);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!watcher->running) {
        close(watcher->alarm);
    }
    return watcher->running;
}

void xgdr_watcher_wake(xgdr_rail_t *rail)
{
    eventfd_write(rail->watcher.alarm, 1);
}

void xgdr_watcher_stop(xgdr_rail_t *rail)
{
    xgdr_lock();
    rail->watcher.running = false;
    xgdr_watcher_wake(rail);
    xgdr_unlock();
    pthread_join(rail->watcher.thread, NULL);
    close(rail->watcher.alarm);
}
