/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/domains.h"

#include <hwloc.h>
#include <pthread.h>
#include <string.h>

static int found[XHD_DOMAIN_COUNT] = {-1, -1, -1};

/* A domain is labelled by its first CPU: indices differ between processes with different cgroups.
 */
static int label(hwloc_topology_t topology, hwloc_const_cpuset_t binding, hwloc_obj_type_t type)
{
    hwloc_obj_t domain = NULL;

    while ((domain = hwloc_get_next_obj_by_type(topology, type, domain)) != NULL) {
        if (hwloc_bitmap_isincluded(binding, domain->cpuset)) {
            return hwloc_bitmap_first(domain->complete_cpuset);
        }
    }
    return -1;
}

static void look(void)
{
    hwloc_topology_t topology;

    if (hwloc_topology_init(&topology) != 0) {
        return;
    }
    hwloc_cpuset_t binding = hwloc_bitmap_alloc();

    if (binding != NULL && hwloc_topology_load(topology) == 0 &&
        hwloc_get_cpubind(topology, binding, HWLOC_CPUBIND_THREAD) == 0) {
        found[XHD_L3_CACHE] = label(topology, binding, HWLOC_OBJ_L3CACHE);
        found[XHD_NUMA_NODE] = label(topology, binding, HWLOC_OBJ_NUMANODE);
        found[XHD_SOCKET] = label(topology, binding, HWLOC_OBJ_PACKAGE);
    }
    hwloc_bitmap_free(binding);
    hwloc_topology_destroy(topology);
}

void xhd_find_domains(int domains[XHD_DOMAIN_COUNT])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, look);
    memcpy(domains, found, sizeof found);
}
