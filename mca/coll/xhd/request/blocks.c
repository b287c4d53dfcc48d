/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/coll/xhd/request/blocks.h"

#include "opal/runtime/opal_progress.h"

/* Below this, a system call takes longer than a second copy and its flags. */
#define SHORTEST_LENT ((size_t)8 << 10)

/* With the 16 chunks that may be staged in each direction, that is four segments. */
#define CHUNKS_PER_SEGMENT 8

/*
 * With fresh data, two copies that overlap are faster than one through the kernel. The latter wins
 * when the sender has several receivers to feed, or is not there to refill a queue: because the
 * program goes on computing, or because the ranks share cores.
 */
size_t xhd_shortest_lent(const xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    const int64_t setting = comm->settings->single_copy_size;
    const int ranks = comm->placement.lanes;
    const int queues = arguments->row == XHD_ROW_GATHER ? 1 : ranks - 1;

    if (arguments->op != NULL && arguments->row != XHD_ROW_EXSCAN) {
        return SIZE_MAX;
    }
    if (setting != XHD_AUTO) {
        return setting > 0 ? (size_t)setting : SIZE_MAX;
    }
    if (!comm->has[XHD_RINGS]) {
        return SHORTEST_LENT;
    }
    if (ranks == 2 && !arguments->is_nonblocking && !opal_progress_yield_when_idle) {
        return SIZE_MAX;
    }
    return xhd_max(XHD_RING_SLOTS * comm->node.slot_bytes / 2 / queues + 1, SHORTEST_LENT);
}

/* In a larger group the ring copies a rank's part in only once, whoever reads it. But all ranks
 * must keep turning it, which those in a nonblocking call do not. */
bool xhd_goes_by_pairs(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                       const xhd_reducer_t *reducer)
{
    const size_t bytes = arguments->bytes;

    if (!xhd_has_pairs(comm) || comm->placement.groups > 1 ||
        bytes < comm->short_limits[arguments->row]) {
        return false;
    }
    switch (arguments->row) {
    case XHD_ROW_BCAST:
    case XHD_ROW_ALLGATHER:
        return comm->size == 2 ||
               ((arguments->is_nonblocking || comm->settings->single_copy_size != XHD_AUTO) &&
                bytes / (arguments->row == XHD_ROW_BCAST ? 1 : comm->size) >=
                    xhd_shortest_lent(comm, arguments));
    case XHD_ROW_REDUCE:
    case XHD_ROW_SCAN:
        return comm->size == 2 && reducer->host_kernel != NULL;
    case XHD_ROW_EXSCAN:
        return comm->size == 2;
    default:
        return false;
    }
}

void xhd_pairs_init(xhd_pairs_t *pairs, xhd_comm_t *comm, const xhd_arguments_t *arguments,
                    const xhd_reducer_t *reducer, xhd_view_t *send, xhd_view_t *receive)
{
    const xhd_settings_t *settings = comm->settings;
    const xhd_traffic_t traffic = xhd_traffic_of(comm, arguments, send, receive);
    const bool reduces = arguments->op != NULL && arguments->row != XHD_ROW_EXSCAN;

    *pairs = (xhd_pairs_t){
        .node = &comm->node,
        .ring = comm->ring,
        .host = settings->kernels,
        .sent = traffic.sent,
        .received = traffic.received,
        .gatherer = arguments->row == XHD_ROW_GATHER ? arguments->root : -1,
        .swaps = comm->node.group.size == 2 && arguments->root == XHD_BLOCKS,
        .in_place = arguments->in_place && arguments->row == XHD_ROW_ALLTOALL,
        .reducer = reduces ? reducer : NULL,
        .operand = send,
        .grain = reduces ? xhd_grain(arguments->send.type->super.size) : XHD_CUT_ALIGNMENT,
        .streaming = (xhd_operand_bytes(&arguments->send) + arguments->bytes) / 2 >
                         (size_t)settings->streaming_size &&
                     !arguments->in_place,
        .shortest_queued = comm->short_limits[XHD_ROW_ALLTOALL],
        .shortest_lent = xhd_shortest_lent(comm, arguments)};
}

size_t xhd_chunk_of_blocks(const xhd_comm_t *comm)
{
    return xhd_min(xhd_comm_chunk_size(comm), comm->settings->segment_size / CHUNKS_PER_SEGMENT);
}

xhd_placement_t xhd_placement_of_blocks(const xhd_comm_t *comm)
{
    return xhd_has_pairs(comm) ? comm->placement : xhd_placement_flat(comm->size, comm->rank);
}
