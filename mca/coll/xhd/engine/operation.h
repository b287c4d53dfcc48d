/* SPDX-License-Identifier: BSD-3-Clause */
/* One use of a collective, as the MPI layer hands it to the engine. */
#ifndef XHD_ENGINE_OPERATION_H
#define XHD_ENGINE_OPERATION_H

#include "mca/coll/xhd/link/link.h"
#include "mca/coll/xhd/reduce/reducer.h"
#include "mca/coll/xhd/schedule/parts.h"
#include "mca/coll/xhd/schedule/schedule.h"
#include "mca/coll/xhd/view/fences.h"

/*
 * Every collective is about one vector, whose parts have owners. Towards owners, `send` holds all
 * of it and `receive` takes this rank's part. From owners it is the other way round, and the root
 * of a broadcast gives its buffer as both.
 */
typedef struct {
    const char *name; /* for messages */
    xhd_flow_t flow;
    xhd_operand_t send, receive;
    ompi_op_t *op;     /* NULL from owners */
    size_t bytes;      /* in the vector; not 0 */
    int root;          /* as in xhd_parts_t */
    const int *counts; /* the elements of each block, unless all have as many */
} xhd_arguments_t;

typedef enum {
    XHD_NO_NODE_STAGE,
    XHD_BY_MAILBOX,
    XHD_BY_RING,
    XHD_DIRECTLY,
    XHD_AS_PAIR,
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

enum {
    XHD_SEND_SIDE,
    XHD_RECEIVE_SIDE,
    XHD_SIDE_COUNT
};

typedef struct xhd_operation {
    xhd_arguments_t arguments;
    uint32_t id; /* of a persistent one: how many were made before it on its communicator */

    /* Called once for each start, from any thread, when the engine has let go of it. */
    void (*done)(struct xhd_operation *operation);
    int status;
    xhd_path_t path;

    /* The engine's own. */
    xhd_view_t views[XHD_SIDE_COUNT];
    xhd_fences_t fences;
    bool spoiled; /* by a CUDA error, before it could run */
    xhd_reason_t why;
    struct xhd_operation *next;
} xhd_operation_t;

/* Without an op, the reducer only copies. */
static inline void xhd_reducer_for(xhd_reducer_t *reducer, const xhd_host_kernels_t *host,
                                   const xhd_arguments_t *arguments)
{
    if (arguments->op != NULL) {
        xhd_reducer_init(reducer, host, arguments->op, arguments->send.type);
    } else {
        *reducer = (xhd_reducer_t){.host = host};
    }
}

/* In the program's thread, at each start: finds the buffers, and notes the work to wait for. */
void xhd_operation_prepare(xhd_operation_t *operation, xhd_stream_t stream);

/* Whether that work has finished, or the operation is spoiled. */
bool xhd_operation_is_due(xhd_operation_t *operation);

/* For one that will not wait any longer. */
void xhd_operation_drop_fences(xhd_operation_t *operation);

#endif
