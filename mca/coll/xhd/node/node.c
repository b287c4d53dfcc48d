/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/node.h"

#include <stdlib.h>

#include "mca/coll/xhd/schedule/placement.h"

_Static_assert(2 * sizeof(xhd_region_t) +
                       XHD_RING_SLOTS * (XHD_SLOT_BYTES + XHD_PERSISTENT_SLOT_BYTES) <=
                   1 << 20,
               "at most 1 MiB for each rank and communicator");

bool xhd_node_init(xhd_node_t *node, xhd_party_t group, size_t slot_bytes)
{
    *node = (xhd_node_t){.group = group, .slot_bytes = slot_bytes};
    node->sources = calloc(3 * (size_t)group.size, sizeof *node->sources);
    if (node->sources == NULL) {
        return false;
    }
    node->host_slots = node->sources + group.size;
    node->device_slots = node->host_slots + group.size;
    return true;
}

void xhd_node_use_regions(xhd_node_t *node, const int *domains)
{
    node->regions = node->memory[XHD_REGIONS].base;
    node->levels = xhd_levels_plan(domains, node->group.size);
}

void xhd_node_use_rings(xhd_node_t *node)
{
    for (int member = 0; member < node->group.size; member++) {
        node->host_slots[member] = (char *)node->memory[XHD_RINGS].base +
                                   (size_t)member * XHD_RING_SLOTS * node->slot_bytes;
    }
}

void xhd_node_close(xhd_node_t *node)
{
    xhd_shared_close(&node->memory[XHD_RINGS]);
    xhd_shared_close(&node->memory[XHD_REGIONS]);
    free(node->sources);
}
