/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What xhd keeps for a communicator from call to call. Its persistent requests have a second one of
 * these. It takes no resource before the first call, and shared memory and xgdr only once the
 * communicator is warm.
 */
#ifndef XHD_REQUEST_COMM_H
#define XHD_REQUEST_COMM_H

#include "mca/coll/xhd/channel/pml.h"
#include "mca/coll/xhd/node/node.h"
#include "mca/coll/xhd/request/arguments.h"
#include "mca/coll/xhd/request/settings.h"
#include "mca/common/xhd/idle.h"

#define XHD_COMM_TAGS (2 * XHD_PML_TAGS)

/* What a communicator's two have in common. */
typedef struct {
    struct ompi_communicator_t *comm;
    int tag;                      /* the highest of XHD_COMM_TAGS */
    _Atomic xhd_status_t failure; /* of either's sequence, which is final for both */
} xhd_comm_common_t;

typedef struct {
    xhd_sequence_t sequence;
    xhd_node_t node;
    xhd_comm_common_t *common;
    const xhd_settings_t *settings;
    int size, rank;

    /* A vector below this, or by pairs a block, goes through the mailboxes. All are 0 without
     * shared memory. */
    size_t short_limits[XHD_ROW_COUNT];

    /* An allreduce below this is a recursive doubling of whole vectors among the groups' first
     * ranks. 0 while the communicator is cold. */
    size_t exchange_limit;

    xhd_reducer_t last_reducer; /* of the short path, for a program that repeats its op and type */

    xhd_placement_t placement; /* has no groups before the first call */
    uint64_t cold_calls;       /* so far; a long one counts as several */
    bool is_persistent, is_warm, has_tried_rings;
    bool has[XHD_MEMORY_COUNT]; /* in every group of several ranks */
    bool has_announced;         /* its failure */
    struct xhd_ring *ring;      /* from its first use */

    xhd_channel_t *channel; /* for payload: the PML's, or xgdr's */
    xhd_pml_t pml;
    size_t
        gathered_ahead; /* about what all ranks have sent since a gather last waited for its root */
} xhd_comm_t;

void xhd_comm_init(xhd_comm_t *comm, xhd_comm_common_t *common, const xhd_settings_t *settings,
                   bool is_persistent);

static inline xhd_status_t xhd_comm_failure(const xhd_comm_t *comm)
{
    return atomic_load_explicit(&comm->common->failure, memory_order_relaxed);
}

/* For the first call: finds the groups, without a message. */
void xhd_comm_place(xhd_comm_t *comm);

/* Whenever is_warm or `has` changes. */
void xhd_comm_set_limits(xhd_comm_t *comm);

/* Whether the call is the first that has a use for the rings. */
XHD_INLINE bool xhd_comm_lacks_rings(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    const size_t bytes = arguments->flow == XHD_BY_PAIRS ? arguments->block : arguments->bytes;

    return !comm->has_tried_rings && comm->has[XHD_REGIONS] &&
           (arguments->is_irregular || bytes >= comm->short_limits[arguments->row]);
}

/* Whether the payload of a warm communicator goes over the PML. */
static inline bool xhd_comm_needs_pml(const xhd_comm_t *comm)
{
    return comm->size > 1 && comm->channel == &comm->pml.super &&
           (comm->placement.groups > 1 || !comm->has[XHD_REGIONS]);
}

bool xhd_comm_has_rdma(const xhd_comm_t *comm);

/* The length of a transfer between nodes, in a call that has many. */
size_t xhd_comm_chunk_size(const xhd_comm_t *comm);

static inline bool xhd_comm_has_transfers(const xhd_comm_t *comm)
{
    return comm->channel->first != NULL || comm->pml.super.first != NULL;
}

/* Returns whether anything moved. */
bool xhd_comm_advance_transfers(xhd_comm_t *comm);

/* All zeroes at the start of a wait. Times are in milliseconds. */
typedef struct {
    unsigned turns;
    int64_t next_check, interval;
} xhd_stall_t;

/* For each turn of a wait: fails the sequence if a rank has failed or died, and now and then looks
 * for ranks that are in a different call. The progress thread leaves that to the program's. */
void xhd_comm_watch(xhd_comm_t *comm, xhd_stall_t *stall);

/* A turn of a blocking call's wait for shared memory, which at first only spins. */
static inline void xhd_comm_spin(xhd_comm_t *comm, unsigned *spins, xhd_stall_t *stall)
{
    xhd_idle(spins, false);
    if (*spins >= XHD_SPINS_PER_PROGRESS || *spins == 0) {
        xhd_comm_watch(comm, stall);
    }
}

/* Once the sequence has failed: tells the other ranks, and drops what they send from now on. */
void xhd_comm_announce_failure(xhd_comm_t *comm);

/* Gives back all that it has taken but the PML channel. No transfer is under way. */
void xhd_comm_release(xhd_comm_t *comm);

/* Local. */
void xhd_comm_close(xhd_comm_t *comm);

#endif
