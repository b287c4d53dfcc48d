/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/coll/xhd/request/comm.h"

#include <stdlib.h>
#include <time.h>

#include "mca/coll/xhd/algorithm/chunks.h"
#include "mca/coll/xhd/channel/xgdr.h"
#include "mca/coll/xhd/node/pairs.h"
#include "mca/common/xhd/hosts.h"
#include "mca/common/xhd/shim.h"
#include "mca/common/xhd/shim_ulfm.h"

/* A longer block is faster in its queue, from which it is read while it is still being written.
 * Several receivers would wait for each other's blocks in one post. */
#define LONGEST_POSTED_FOR_ONE 8192
#define LONGEST_POSTED 1024

#define TURNS_PER_CLOCK_READING 16
#define FIRST_INTERVAL_MS 2
#define LONGEST_INTERVAL_MS 128

void xhd_comm_init(xhd_comm_t *comm, xhd_comm_common_t *common, const xhd_settings_t *settings,
                   bool is_persistent)
{
    *comm = (xhd_comm_t){.sequence.comm = common->comm,
                         .common = common,
                         .settings = settings,
                         .last_reducer.host = settings->kernels,
                         .size = ompi_comm_size(common->comm),
                         .rank = ompi_comm_rank(common->comm),
                         .is_persistent = is_persistent,
                         .channel = &comm->pml.super};
    xhd_pml_init(&comm->pml, &comm->sequence, common->tag - is_persistent * XHD_PML_TAGS);
}

void xhd_comm_place(xhd_comm_t *comm)
{
    const xhd_settings_t *settings = comm->settings;
    int per_host, *hosts = NULL;

    if (!xhd_hosts_of(comm->sequence.comm, &per_host, &hosts) ||
        !xhd_placement_init(&comm->placement, (xhd_layout_t){comm->size, per_host, hosts},
                            comm->rank, (int)settings->node_size, settings->reproducible) ||
        !xhd_node_init(&comm->node, &comm->sequence, comm->placement.own,
                       comm->is_persistent ? XHD_PERSISTENT_SLOT_BYTES : XHD_SLOT_BYTES)) {
        xhd_fail(&comm->sequence, MPI_ERR_NO_MEM,
                 "cannot find where the ranks run: out of memory, or the launcher does not say");
    }
    free(hosts);
}

static size_t longest_short(const xhd_comm_t *comm, xhd_table_row_t row)
{
    const int64_t single_copy_size = comm->settings->single_copy_size;
    const int ranks = comm->placement.lanes;
    const size_t all = comm->settings->node_short_size;
    const size_t uncopied = single_copy_size > 0 ? xhd_min(all, single_copy_size - 1) : all;
    const size_t of_pair = comm->size == 2 ? LONGEST_POSTED_FOR_ONE : SIZE_MAX;
    const size_t of_block = ranks == 2 ? LONGEST_POSTED_FOR_ONE : LONGEST_POSTED;

    switch (row) {
    case XHD_ROW_REDUCE:
        return xhd_min(all / (xhd_min(ranks, XHD_LEVEL_WIDTH) - 1), of_pair);
    case XHD_ROW_SCAN:
    case XHD_ROW_EXSCAN:
        return xhd_min(all / (ranks - 1), of_pair);
    case XHD_ROW_ALLGATHER:
        return uncopied;
    case XHD_ROW_BCAST:
        return xhd_min(uncopied, of_pair);
    case XHD_ROW_ALLTOALL:
    case XHD_ROW_GATHER:
    case XHD_ROW_SCATTER:
        return ranks <= XHD_MOST_IN_PAIRS
                   ? xhd_min(xhd_min(uncopied, of_block), xhd_pairs_longest_posted(ranks))
                   : all;
    default:
        return all / (xhd_min(ranks, XHD_LEVEL_WIDTH) - 1);
    }
}

void xhd_comm_set_limits(xhd_comm_t *comm)
{
    const xhd_settings_t *settings = comm->settings;

    for (xhd_table_row_t row = 0; comm->has[XHD_REGIONS] && row < XHD_ROW_COUNT; row++) {
        comm->short_limits[row] = longest_short(comm, row) + 1;
    }

    /* Without mailboxes it must fit one segment that is rounded down to grains. */
    const size_t in_one = comm->placement.lanes > 1 ? comm->short_limits[XHD_ROW_ALLREDUCE]
                                                    : (size_t)settings->segment_size / 2 + 1;

    comm->exchange_limit = xhd_min(in_one, settings->link_short_size + 1);
}

/* All ranks have the same PML. Its transports may differ, but ob1's is nearly always TCP. */
bool xhd_comm_has_rdma(const xhd_comm_t *comm)
{
    return comm->channel != &comm->pml.super || !xhd_pml_is_ob1();
}

size_t xhd_comm_chunk_size(const xhd_comm_t *comm)
{
    const int64_t setting = comm->settings->link_chunk_size;

    if (setting != XHD_AUTO) {
        return setting;
    }
    return xhd_comm_has_rdma(comm) ? XHD_CHUNK_OVER_RDMA : XHD_CHUNK_OVER_TCP;
}

bool xhd_comm_advance_transfers(xhd_comm_t *comm)
{
    const bool moved = comm->pml.super.first != NULL && xhd_channel_advance(&comm->pml.super);

    return (comm->channel != &comm->pml.super && xhd_channel_advance(comm->channel)) || moved;
}

/* The intervals grow, so that many communicators with a late rank cost little. */
static bool is_time_to_check(xhd_stall_t *stall)
{
    struct timespec time;

    if (++stall->turns % TURNS_PER_CLOCK_READING != 0) {
        return false;
    }
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);

    const int64_t now = (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
    const bool has_begun = stall->interval > 0;

    if (now < stall->next_check) {
        return false;
    }
    stall->interval =
        has_begun ? (int64_t)xhd_min(2 * stall->interval, LONGEST_INTERVAL_MS) : FIRST_INTERVAL_MS;
    stall->next_check = now + stall->interval;
    return has_begun;
}

void xhd_comm_watch(xhd_comm_t *comm, xhd_stall_t *stall)
{
    if (comm->sequence.in_background) {
        return;
    }
    xhd_node_check_failure(&comm->node);
    if (xhd_ulfm_status(comm->sequence.comm) != MPI_SUCCESS) {
        xhd_check_ulfm(&comm->sequence);
    }
    if (comm->size > 1 && is_time_to_check(stall)) {
        if (comm->has[XHD_REGIONS]) { /* during set-up, a peer may not have cleared its flags */
            xhd_node_check_stamps(&comm->node);
        }
        comm->pml.super.class->check_unexpected(&comm->pml.super);
        if (comm->channel != &comm->pml.super) {
            comm->channel->class->check_unexpected(comm->channel);
        }
    }
}

/* After a mismatch there is no telling who waits for whom, so the rank that has found an error
 * tells all others itself. Under ULFM they learn of it from Open MPI. */
void xhd_comm_announce_failure(xhd_comm_t *comm)
{
    const xhd_placement_t *placement = &comm->placement;

    if (comm->has_announced) {
        return;
    }
    comm->has_announced = true;
    atomic_store_explicit(&comm->common->failure, comm->sequence.status, memory_order_relaxed);
    xhd_node_announce_failure(&comm->node);
    for (int rank = 0; comm->sequence.must_announce && rank < comm->size; rank++) {
        const bool knows = comm->has[XHD_REGIONS]
                               ? xhd_placement_group_of(placement, rank) == placement->group
                               : rank == comm->rank;

        if (!knows) {
            xhd_pml_announce_failure(&comm->pml, rank);
        }
    }
    if (comm->size > 1 && xhd_ulfm_status(comm->sequence.comm) == MPI_SUCCESS) {
        xhd_pml_drain(&comm->pml);
    }
}

void xhd_comm_release(xhd_comm_t *comm)
{
    if (comm->channel != &comm->pml.super) {
        xhd_xgdr_close(comm->channel);
        comm->channel = &comm->pml.super;
    }
    xhd_node_close(&comm->node);
    xhd_placement_free(&comm->placement);
    free(comm->ring);
    comm->ring = NULL;
}

void xhd_comm_close(xhd_comm_t *comm)
{
    xhd_comm_release(comm);
    xhd_pml_close(&comm->pml);
}
