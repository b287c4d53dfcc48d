/* SPDX-License-Identifier: BSD-3-Clause */
/* Which NIC is nearest to a GPU or to a rank's cores. */
#ifndef XGDR_NET_AFFINITY_H
#define XGDR_NET_AFFINITY_H

#include <hwloc.h>

/* With the PCI tree, which Open MPI's own topology may lack. NULL if hwloc fails. */
hwloc_topology_t xgdr_topology_load(void);

/*
 * Fills `order` with the indexes of `devices`, such as "mlx5_0", the nearest first. Distances are
 * from the GPU with this PCI bus id, or from the cores if it is NULL or unknown. Equals keep their
 * order, and devices that hwloc does not know come last.
 */
void xgdr_order_by_distance(hwloc_topology_t topology, const char *gpu, hwloc_const_cpuset_t cores,
                            const char *const *devices, int count, int *order);

#endif
