/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/transport.h"

#include <sched.h>
#include <string.h>

#include "opal/runtime/opal_progress.h"

#include "mca/btl/xgdr/net/affinity.h"
#include "mca/btl/xgdr/net/watcher.h"
#include "mca/common/xhd/shim.h"

xgdr_fifo_t xgdr_rails;

static struct node {
    bool searched;
    int port_count;
    xgdr_port_t ports[XGDR_MAX_PORTS];
    bool tried[XGDR_MAX_PORTS];
    xgdr_rail_t *rails[XGDR_MAX_PORTS];
    hwloc_topology_t topology; /* only if there is a choice */
    xhd_reason_t trouble;      /* with the last port that could not be used */
} node;

static void search(void)
{
    if (node.searched) {
        return;
    }
    node.searched = true;
    if (xgdr_verbs_load(&node.trouble)) {
        node.port_count = xgdr_ports_open(node.ports, &node.trouble);
    }
    if (node.port_count > 1) {
        node.topology = xgdr_topology_load();
    }
}

bool xgdr_has_port(xhd_reason_t *why_not)
{
    search();
    *why_not = node.trouble;
    return node.port_count > 0;
}

/* Returns how many are as near and as fast as the first. */
static int order_ports(const char *gpu, int order[XGDR_MAX_PORTS])
{
    hwloc_cpuset_t cores = node.topology != NULL ? hwloc_bitmap_alloc() : NULL;
    const xgdr_origin_t origin = {gpu, cores, xhd_rank_on_host(), xhd_ranks_on_host()};
    xgdr_nic_t nics[XGDR_MAX_PORTS];

    for (int i = 0; i < node.port_count; i++) {
        nics[i] = (xgdr_nic_t){node.ports[i].context->device->name, node.ports[i].megabits};
    }
    if (cores != NULL) {
        hwloc_get_cpubind(node.topology, cores, HWLOC_CPUBIND_THREAD);
    }
    const int near = xgdr_order_nics(cores != NULL ? node.topology : NULL, &origin, nics,
                                     node.port_count, order);

    hwloc_bitmap_free(cores);
    return near;
}

static xgdr_rail_t *start_rail(int index)
{
    xgdr_rail_t *rail = xgdr_rail_open(&node.ports[index], index, &node.trouble);

    if (rail != NULL && !xgdr_watcher_start(rail, &node.trouble)) {
        xgdr_rail_free(rail);
        return NULL;
    }
    return rail;
}

static xgdr_rail_t *rail_on(int index)
{
    if (!node.tried[index]) {
        node.tried[index] = true;
        node.rails[index] = start_rail(index);
        if (node.rails[index] != NULL) {
            xgdr_fifo_push(&xgdr_rails, node.rails[index]);
            opal_progress_register(xgdr_progress);
        } else {
            xhd_note("port %s is not used: %s", node.ports[index].name, node.trouble.text);
        }
    }
    if (node.rails[index] != NULL && node.rails[index]->has_failed) {
        node.trouble = node.rails[index]->trouble;
        return NULL;
    }
    return node.rails[index];
}

bool xgdr_choose_rails(const char *gpu, int most, xgdr_rail_set_t *chosen, xhd_reason_t *why_not)
{
    xgdr_port_list_t *list = &chosen->list;
    int order[XGDR_MAX_PORTS] = {0};

    search();

    const int near = order_ports(gpu, order);

    /* Each rail's registration of a buffer counts against the limit on locked memory. */
    const int stripes = xgdr_locked_memory_is_scarce() ? 1 : near;

    if (stripes < near && most > 1) {
        xhd_note("transfers are not striped, since the locked-memory limit (ulimit -l) is low");
    }
    *chosen = (xgdr_rail_set_t){0};
    for (int i = 0; i < node.port_count && (int)list->count < most; i++) {
        xgdr_rail_t *rail = rail_on(order[i]);

        if (rail != NULL) {
            chosen->rails[list->count] = rail;
            list->ports[list->count] = rail->port->address;
            list->ports[list->count++].is_near = i < stripes;
        }
    }
    *why_not = node.trouble;
    return list->count > 0;
}

int xgdr_poll_rails(void)
{
    int events = 0;

    XGDR_FOREACH (xgdr_rail_t, rail, &xgdr_rails) {
        events += xgdr_poll(rail);
    }
    return events;
}

int xgdr_progress(void)
{
    /* Whoever has the lock is about to make progress, or soon done. */
    if (!xgdr_try_lock()) {
        return 0;
    }
    int events = xgdr_poll_rails();

    for (xgdr_task_t *task; (task = xgdr_fifo_pop(&xgdr_tasks)) != NULL; events++) {
        xgdr_unlock();
        task->run(task);
        xgdr_lock();
    }
    xgdr_unlock();
    return events;
}

bool xgdr_transport_was_used(void)
{
    return node.searched;
}

/* Whether a peer of another job may still be waiting for something that we have sent. */
static bool must_linger(const xgdr_endpoint_t *endpoint)
{
    return !xgdr_endpoint_is_in_our_job(endpoint) && endpoint->state != XGDR_FAILED &&
           (endpoint->retired < endpoint->last_payload ||
            xgdr_fifo_first(&endpoint->backlog) != NULL);
}

/* Returns whether any endpoint must linger. */
static bool poll_for_other_jobs(void)
{
    bool lingering = false;

    XGDR_FOREACH (xgdr_rail_t, rail, &xgdr_rails) {
        xgdr_poll(rail);
        for (const xgdr_endpoint_t *each = rail->endpoints; each != NULL; each = each->next) {
            lingering = lingering || must_linger(each);
        }
    }
    return lingering;
}

/* MPI_Finalize's fence covers this job only. What still arrives is dropped, but earns its credit,
 * since the peer may be lingering too. */
static void linger(void)
{
    xgdr_lock();
    for (int kind = 0; kind < XGDR_KINDS; kind++) {
        xgdr_handlers[kind] = xgdr_consume;
    }
    while (poll_for_other_jobs()) {
        xgdr_unlock();
        sched_yield();
        xgdr_lock();
    }
    memset((void *)xgdr_handlers, 0, sizeof xgdr_handlers);
    xgdr_unlock();
}

void xgdr_transport_halt(void)
{
    opal_progress_unregister(xgdr_progress);
    linger();
    XGDR_FOREACH (xgdr_rail_t, rail, &xgdr_rails) {
        xgdr_watcher_stop(rail);
        xgdr_endpoints_free(rail);
    }
    xgdr_fifo_take(&xgdr_tasks);
}

void xgdr_transport_free(void)
{
    for (xgdr_rail_t *rail; (rail = xgdr_fifo_pop(&xgdr_rails)) != NULL;) {
        xgdr_rail_free(rail);
    }
    for (int i = 0; i < node.port_count; i++) {
        xgdr_ibv.close_device(node.ports[i].context);
    }
    if (node.topology != NULL) {
        hwloc_topology_destroy(node.topology);
    }
    node = (struct node){0};
    xgdr_count = (xgdr_counters_t){0};
}
