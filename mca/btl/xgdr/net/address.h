/* SPDX-License-Identifier: BSD-3-Clause */
/* What a process tells its peers of its ports, and which of two processes' ports work together. */
#ifndef XGDR_NET_ADDRESS_H
#define XGDR_NET_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "mca/btl/xgdr/base/windows.h"
#include "mca/common/xhd/message.h"

#define XGDR_LARGEST_MTU 4096

/* Of an enum ibv_mtu. */
#define XGDR_MTU_BYTES(mtu) (128 << (mtu))

/* Ports talk only within one kind. Of a RoCE port's GIDs, the later kinds are preferred. */
typedef enum {
    XGDR_INFINIBAND,
    XGDR_ROCE_V1,
    XGDR_ROCE_IPV4_LINK_LOCAL,
    XGDR_ROCE_IPV6_LINK_LOCAL,
    XGDR_ROCE_IPV6,
    XGDR_ROCE_IPV4
} xgdr_network_t;

typedef struct {
    uint64_t id; /* random: tells this process's use of the port from all others, past or present */
    uint8_t gid[16];
    uint32_t job, datagram_qp;
    uint32_t max_transfer; /* bytes in one RDMA write or read */
    uint32_t max_send_size;
    uint16_t lid, manager_lid; /* InfiniBand's: of the port and of its subnet manager */
    uint16_t pkey;
    uint8_t network, gid_index, mtu;
    uint8_t needs_global_route; /* in the packets that it sends, and in those that it receives */
    uint8_t credits;            /* what each peer starts with */
    uint8_t read_depth;         /* reads and atomics in flight on one queue pair */
    uint8_t number;             /* among the host's ports */
    uint8_t is_near; /* in a list: it is among the best, over which long transfers are striped */
    uint8_t unused[2];
} xgdr_port_address_t;

/* The nearest first. */
typedef struct {
    uint64_t count;
    xgdr_port_address_t ports[XGDR_MAX_RAILS];
} xgdr_port_list_t;

typedef struct {
    int mine, theirs;
} xgdr_pair_t;

/* Gives each port at most one partner, the best pair first. The peer, calling this with the lists
 * exchanged, gets the same pairs in the same order. Returns their number, and explains a 0. */
int xgdr_pair_ports(const xgdr_port_list_t *mine, const xgdr_port_list_t *theirs,
                    xgdr_pair_t pairs[XGDR_MAX_RAILS], xhd_reason_t *why_not);

/* How many of those pairs, from the first on, should share a long transfer. At least 1. */
int xgdr_count_stripes(const xgdr_port_list_t *mine, const xgdr_port_list_t *theirs,
                       const xgdr_pair_t *pairs, int count);

static inline bool xgdr_route_is_global(const xgdr_port_address_t *a, const xgdr_port_address_t *b)
{
    return a->network != XGDR_INFINIBAND || a->needs_global_route || b->needs_global_route;
}

typedef struct {
    char text[INET6_ADDRSTRLEN];
} xgdr_gid_text_t;

xgdr_gid_text_t xgdr_gid_text(const xgdr_port_address_t *address);

#endif
