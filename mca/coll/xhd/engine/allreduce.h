/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's face to the MPI layer. */
#ifndef XHD_ENGINE_ALLREDUCE_H
#define XHD_ENGINE_ALLREDUCE_H

#include "mca/coll/xhd/engine/team.h"

typedef struct {
    void *send, *receive; /* equal when in place */
    size_t count;         /* of a type that is not empty */
    ompi_datatype_t *type;
    ompi_op_t *op;
} xhd_arguments_t;

typedef enum {
    XHD_NO_NODE_STAGE,
    XHD_BY_MAILBOX,
    XHD_BY_RING,
    XHD_DIRECTLY,
    XHD_NODE_STAGE_COUNT
} xhd_node_stage_t;

/* The way that a call took on this rank. */
typedef struct {
    xhd_node_stage_t node;
    bool links;
    xhd_algorithm_t algorithm; /* over the links */
    xhd_transport_t transport;
    bool device_buffers, on_device;
} xhd_path_t;

int xhd_allreduce(xhd_team_t *team, const xhd_arguments_t *arguments, xhd_path_t *path);

#endif
