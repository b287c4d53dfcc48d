/* SPDX-License-Identifier: BSD-3-Clause */
/* The way that a call takes on this rank, as the report tells it. */
#ifndef XHD_REQUEST_PATH_H
#define XHD_REQUEST_PATH_H

#include "mca/coll/xhd/channel/channel.h"

typedef enum {
    XHD_NO_NODE_STAGE,
    XHD_MAILBOXES,
    XHD_SLICES,
    XHD_DIRECT,
    XHD_SINGLE_COPY,
    XHD_NODE_STAGE_COUNT
} xhd_node_stage_t;

typedef enum {
    XHD_NO_NETWORK_STAGE,
    XHD_RECURSIVE_DOUBLING,
    XHD_TREE,
    XHD_HALVING_DOUBLING, /* with binary blocks or without */
    XHD_PAIRWISE_EXCHANGE,
    XHD_BRUCK, /* an alltoall whose short blocks share messages */
    XHD_NETWORK_STAGE_COUNT
} xhd_network_algorithm_t;

typedef struct {
    xhd_node_stage_t node;
    xhd_network_algorithm_t network;
    xhd_transport_t transport;
    bool device_buffers, on_device;
    bool in_background; /* the progress thread has finished it */
} xhd_path_t;

#endif
