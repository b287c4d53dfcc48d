/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/affinity.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>

#include "mca/btl/xgdr/base/settings.h"
#include "mca/common/xhd/topology.h"

hwloc_topology_t xgdr_topology_load(void)
{
    return xhd_topology_load(HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
}

static hwloc_obj_t find_nic(hwloc_topology_t topology, const char *name)
{
    hwloc_obj_t device = NULL;

    do {
        device = hwloc_get_next_osdev(topology, device);
    } while (device != NULL && (device->name == NULL || strcmp(device->name, name) != 0));
    return device;
}

/* How far data has to climb before it can turn towards the NIC: to a PCIe switch, to the host
 * bridge, to the package, or out of it. */
static int distance(hwloc_obj_t origin, hwloc_obj_t nic)
{
    for (int levels = 0; origin != NULL; origin = origin->parent, levels++) {
        for (hwloc_obj_t above = nic; above != NULL; above = above->parent) {
            if (above == origin) {
                return levels;
            }
        }
    }
    return INT_MAX;
}

static void measure(hwloc_topology_t topology, const xgdr_origin_t *origin, const xgdr_nic_t *nics,
                    int count, int *distances)
{
    hwloc_obj_t start = NULL;

    if (topology != NULL && origin->gpu != NULL) {
        start = hwloc_get_pcidev_by_busidstring(topology, origin->gpu);
    }
    if (topology != NULL && start == NULL) {
        start = hwloc_get_obj_covering_cpuset(topology, origin->cores);
    }
    for (int i = 0; i < count; i++) {
        distances[i] =
            start != NULL ? distance(start, find_nic(topology, nics[i].device)) : INT_MAX;
    }
}

/*
 * The host's NICs form `sets` sets of `near`, such as one for each socket. A launcher deals the
 * ranks to the sets either in runs or in turns. Skewing the rank by one in every common period
 * spreads a set's ranks evenly in both cases, with no word between them.
 */
static int first_among_equals(const xgdr_origin_t *origin, int near, int sets)
{
    const int ranks_in_set = (XGDR_MAX(origin->ranks_on_host, 1) + sets - 1) / sets;
    const int starts = XGDR_MIN(near, ranks_in_set), rank = origin->rank_on_host;
    int period = starts;

    while (period % sets != 0) {
        period += starts;
    }
    return (rank + rank / period) % starts * near / starts;
}

int xgdr_order_nics(hwloc_topology_t topology, const xgdr_origin_t *origin, const xgdr_nic_t *nics,
                    int count, int *order)
{
    int distances[XGDR_MAX_PORTS], sorted[XGDR_MAX_PORTS], near = 0, as_fast = 0;

    measure(topology, origin, nics, count, distances);
    for (int i = 0; i < count; i++) {
        int place = i;

        for (; place > 0; place--) {
            const int other = sorted[place - 1];

            if (distances[other] != distances[i] ? distances[other] < distances[i]
                                                 : nics[other].megabits >= nics[i].megabits) {
                break;
            }
            sorted[place] = other;
        }
        sorted[place] = i;
    }
    for (int i = 0; i < count; i++) {
        const bool is_as_fast = nics[i].megabits == nics[sorted[0]].megabits;

        as_fast += is_as_fast;
        near += is_as_fast && distances[i] == distances[sorted[0]];
    }
    const int first = near > 0 ? first_among_equals(origin, near, as_fast / near) : 0;

    for (int i = 0; i < count; i++) {
        order[i] = sorted[i < near ? (first + i) % near : i];
    }
    return near;
}
