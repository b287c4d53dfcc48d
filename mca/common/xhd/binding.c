/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/common/xhd/binding.h"

#include "xhd_config.h"

#include "mca/common/xhd/modex.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

xhd_binding_t xhd_own_binding(void)
{
    char *locality = xhd_modex_locality(OPAL_PROC_MY_NAME);
    const char *field = locality != NULL ? strstr(locality, "HT") : NULL;
    const size_t length = field != NULL ? strcspn(field + 2, ":") : 0;
    xhd_binding_t binding = {{0}};

    if (length > 0 && length < sizeof binding.list) {
        memcpy(binding.list, field + 2, length);
    }
    free(locality);
    return binding;
}

#if XHD_HAVE_HWLOC
#include "mca/common/xhd/topology.h"

/* A wrapper such as numactl may have moved the rank, and the launcher's binding is then void. */
static void add_launchers(hwloc_topology_t topology, hwloc_const_bitmap_t indices,
                          hwloc_cpuset_t cpus)
{
    hwloc_cpuset_t given = hwloc_bitmap_alloc();
    hwloc_obj_t unit = NULL;

    while (given != NULL && (unit = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, unit))) {
        if (hwloc_bitmap_isset(indices, unit->logical_index)) {
            hwloc_bitmap_set(given, unit->os_index);
        }
    }
    if (given != NULL && hwloc_bitmap_isincluded(cpus, given)) {
        hwloc_bitmap_copy(cpus, given);
    }
    hwloc_bitmap_free(given);
}

static void widen(hwloc_const_bitmap_t indices)
{
    hwloc_topology_t topology = xhd_topology_load(HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();

    if (topology != NULL && cpus != NULL &&
        hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS) == 0) {
        add_launchers(topology, indices, cpus);
        hwloc_set_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD);
    }
    hwloc_bitmap_free(cpus);
    if (topology != NULL) {
        hwloc_topology_destroy(topology);
    }
}

/* Loading the topology takes many milliseconds, and most threads have all that they can get. */
void xhd_bind_thread(const xhd_binding_t *binding)
{
    hwloc_bitmap_t indices = hwloc_bitmap_alloc();
    cpu_set_t own = {0};

    sched_getaffinity(0, sizeof own, &own);
    if (indices != NULL && hwloc_bitmap_list_sscanf(indices, binding->list) == 0 &&
        CPU_COUNT(&own) <
            (binding->list[0] != '\0' ? hwloc_bitmap_weight(indices) : get_nprocs())) {
        widen(indices);
    }
    hwloc_bitmap_free(indices);
}
#else
void xhd_bind_thread(__attribute__((unused)) const xhd_binding_t *binding)
{
}
#endif
