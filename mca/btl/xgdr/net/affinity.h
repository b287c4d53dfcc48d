/* SPDX-License-Identifier: BSD-3-Clause */
/* Which NIC is nearest to a GPU or to a rank's cores. */
#ifndef XGDR_NET_AFFINITY_H
#define XGDR_NET_AFFINITY_H

#include <hwloc.h>

#define XGDR_MAX_PORTS 32

/* With the PCI tree, which Open MPI's own topology may lack. NULL if hwloc fails. */
hwloc_topology_t xgdr_topology_load(void);

typedef struct {
    const char *device; /* such as "mlx5_0" */
    int megabits;
} xgdr_nic_t;

/* Where a rank is. */
typedef struct {
    const char *gpu; /* a PCI bus id; the cores count if it is NULL or unknown */
    hwloc_const_cpuset_t cores;
    int rank_on_host, ranks_on_host;
} xgdr_origin_t;

/*
 * Fills `order` with the indexes of `nics`, the nearest first and the fastest among those. Devices
 * that hwloc does not know come last, and without a topology it knows none.
 *
 * Returns how many are as near and as fast as the first. The ranks of a host start at different
 * ones of these, so that all are used.
 */
int xgdr_order_nics(hwloc_topology_t topology, const xgdr_origin_t *origin, const xgdr_nic_t *nics,
                    int count, int *order);

#endif
