/* SPDX-License-Identifier: BSD-3-Clause */
/* This node, as hwloc sees it. */
#ifndef XHD_COMMON_TOPOLOGY_H
#define XHD_COMMON_TOPOLOGY_H

#include <hwloc.h>

/* `devices` says which of those it holds. NULL if it cannot be loaded. */
static inline hwloc_topology_t xhd_topology_load(enum hwloc_type_filter_e devices)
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
    if (hwloc_topology_set_io_types_filter(topology, devices) != 0 ||
        hwloc_topology_load(topology) != 0) {
        hwloc_topology_destroy(topology);
        return NULL;
    }
    return topology;
}

#endif
