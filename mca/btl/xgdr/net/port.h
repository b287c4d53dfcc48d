/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the node's active InfiniBand and RoCE ports, and how to address packets on each. */
#ifndef XGDR_NET_PORT_H
#define XGDR_NET_PORT_H

#include "mca/btl/xgdr/net/address.h"
#include "mca/btl/xgdr/net/affinity.h"
#include "mca/btl/xgdr/net/verbs.h"

typedef struct {
    struct ibv_context *context; /* the port's own, so that it has its own asynchronous events */
    uint8_t number;
    char name[IBV_SYSFS_NAME_MAX + 4]; /* as mlx5_0:1 */
    struct ibv_device_attr limits;
    int pkey_index, service_level, traffic_class;
    int megabits;                /* in a second */
    xgdr_port_address_t address; /* complete once a rail runs on the port */
} xgdr_port_t;

/* Opens those that btl_xgdr_devices allows. Returns their number, and explains a 0. */
int xgdr_ports_open(xgdr_port_t ports[XGDR_MAX_PORTS], xhd_reason_t *why_not);

bool xgdr_port_is_active(const xgdr_port_t *port);

/* The way from this port to a peer's. */
struct ibv_ah_attr xgdr_port_route(const xgdr_port_t *port, const xgdr_port_address_t *peer);

#endif
