/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/btl/xgdr/net/affinity.h"

#include <limits.h>
#include <string.h>

hwloc_topology_t xgdr_topology_load(void)
{
    /* These would start GPU runtimes, call displays or move the thread. sysfs has all we need. */
    static const char *const unwanted[] = {"cuda",      "nvml", "opencl", "rsmi",
                                           "levelzero", "gl",   "x86"};
    hwloc_topology_t topology;

    if (hwloc_topology_init(&topology) != 0) {
        return NULL;
    }
    for (size_t i = 0; i < sizeof unwanted / sizeof *unwanted; i++) {
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);
    }
    if (hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT) != 0 ||
        hwloc_topology_load(topology) != 0) {
        hwloc_topology_destroy(topology);
        return NULL;
    }
    return topology;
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

void xgdr_order_by_distance(hwloc_topology_t topology, const char *gpu, hwloc_const_cpuset_t cores,
                            const char *const *devices, int count, int *order)
{
    hwloc_obj_t origin = gpu != NULL ? hwloc_get_pcidev_by_busidstring(topology, gpu) : NULL;

    if (origin == NULL) {
        origin = hwloc_get_obj_covering_cpuset(topology, cores);
    }
    for (int i = 0; i < count; i++) {
        const int own = distance(origin, find_nic(topology, devices[i]));
        int place = i;

        while (place > 0 && distance(origin, find_nic(topology, devices[order[place - 1]])) > own) {
            order[place] = order[place - 1];
            place--;
        }
        order[place] = i;
    }
}
