/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The task that sends blocks straight to the ranks of other groups, with a window of partners at a
 * time. In step s, rank r's partner is s - r, whose partner is r. So the pair with the lowest step
 * is in the window at both ends, whatever pairs have nothing to exchange.
 *
 * A block goes in chunks, which both ends cut alike. Each end stages them in scratch memory if its
 * buffer has gaps. In place, a chunk is received only once the one that it replaces is packed.
 */
#include "mca/coll/xhd/request/blocks.h"
#include "mca/coll/xhd/task/task.h"

#define MOST_CHUNKS 16 /* under way in each direction, over all partners */
#define DEEPEST 8      /* the same for one partner */

/* A rank with more partners than fit the window must take this much from each of the others. */
#define UNASKED_BYTES ((size_t)64 << 10)
#define SEGMENTS_AHEAD 8

/* One block. Its chunks pass three counts: a sent one is packed, started and over, and a received
 * one is started, over and unpacked. */
typedef struct {
    xhd_block_t block;
    xhd_scratch_t *staging;
    size_t chunks, counts[3];
    int outstanding[DEEPEST];
    xhd_mark_t marks[DEEPEST];
} flow_t;

typedef struct {
    bool is_open;
    int rank;
    flow_t sent, received;
} partner_t;

typedef struct {
    xhd_request_t *request;
    xhd_placement_t placement;
    xhd_traffic_t traffic;
    int step, end_step;
    int window, depth, open;
    bool is_far_ahead;
    partner_t partners[MOST_CHUNKS];
} pairwise_t;

static xhd_span_t chunk_of(const pairwise_t *pairwise, const flow_t *flow, size_t index)
{
    return xhd_span_part((xhd_span_t){0, flow->block.span.bytes}, pairwise->request->chunk_bytes,
                         index);
}

static char *place_of(const pairwise_t *pairwise, const flow_t *flow, size_t index)
{
    const size_t chunk_bytes = pairwise->request->chunk_bytes;

    return flow->staging != NULL ? flow->staging->base + index % pairwise->depth * chunk_bytes
                                 : xhd_block_start(&flow->block) + index * chunk_bytes;
}

static void convert(const pairwise_t *pairwise, flow_t *flow, xhd_packing_t way, size_t index)
{
    if (flow->staging != NULL) {
        xhd_block_convert(&flow->block, way, chunk_of(pairwise, flow, index),
                          place_of(pairwise, flow, index));
        flow->marks[index % pairwise->depth] = xhd_mark(flow->block.view->queue);
    }
}

static bool is_converted(const pairwise_t *pairwise, const flow_t *flow, size_t index)
{
    return xhd_reached(flow->block.view->queue, flow->marks[index % pairwise->depth]);
}

static void transfer(const pairwise_t *pairwise, const partner_t *partner, flow_t *flow,
                     size_t index, bool synchronous)
{
    xhd_channel_start(
        xhd_channel_to(pairwise->request->comm, partner->rank),
        &(xhd_transfer_t){.sending = flow == &partner->sent,
                          .peer = partner->rank,
                          .data = place_of(pairwise, flow, index),
                          .bytes = chunk_of(pairwise, flow, index).bytes,
                          .queue = flow->staging == NULL ? flow->block.view->queue : NULL,
                          .outstanding = &flow->outstanding[index % pairwise->depth],
                          .synchronous = synchronous});
}

/* If the receiver may not have come to this rank yet, the first chunk waits for that, and the
 * others for the first. */
static bool is_paced(const pairwise_t *pairwise, const flow_t *sent)
{
    return pairwise->request->arguments.row != XHD_ROW_SCATTER &&
           pairwise->placement.size - 1 > XHD_PARTNER_WINDOW &&
           (sent->block.span.bytes > UNASKED_BYTES || pairwise->is_far_ahead);
}

/* A gather's senders hear from nobody, and its root would have to hold what all of them send ahead.
 */
static bool is_far_ahead(xhd_comm_t *comm, const xhd_arguments_t *arguments)
{
    comm->gathered_ahead += arguments->block * comm->size;

    const bool is_far =
        comm->gathered_ahead > SEGMENTS_AHEAD * (size_t)comm->settings->segment_size;

    comm->gathered_ahead = is_far ? 0 : comm->gathered_ahead;
    return is_far;
}

static bool advance_send(const pairwise_t *pairwise, partner_t *partner)
{
    flow_t *flow = &partner->sent;
    size_t *packed = &flow->counts[0], *started = &flow->counts[1], *over = &flow->counts[2];
    const size_t before = *packed + *started + *over;

    while (*over < *started && flow->outstanding[*over % pairwise->depth] == 0) {
        ++*over;
    }
    for (; *packed < xhd_min(flow->chunks, *over + pairwise->depth); ++*packed) {
        convert(pairwise, flow, XHD_PACK, *packed);
    }
    for (; *started < *packed && is_converted(pairwise, flow, *started); ++*started) {
        const bool awaits_receiver = *over == 0 && is_paced(pairwise, flow);

        if (awaits_receiver && *started > 0) {
            break;
        }
        transfer(pairwise, partner, flow, *started, awaits_receiver);
    }
    return *packed + *started + *over != before;
}

static bool advance_receive(const pairwise_t *pairwise, partner_t *partner)
{
    const xhd_arguments_t *arguments = &pairwise->request->arguments;
    const flow_t *sent = &partner->sent;
    flow_t *flow = &partner->received;
    size_t *started = &flow->counts[0], *over = &flow->counts[1], *unpacked = &flow->counts[2];
    const size_t before = *started + *over + *unpacked;
    const size_t free_chunks =
        arguments->in_place && sent->counts[1] < sent->chunks ? sent->counts[1] : SIZE_MAX;

    for (; *over < *started && flow->outstanding[*over % pairwise->depth] == 0; ++*over) {
        convert(pairwise, flow, XHD_UNPACK, *over);
    }
    while (*unpacked < *over && is_converted(pairwise, flow, *unpacked)) {
        ++*unpacked;
    }
    for (; *started < xhd_min(xhd_min(flow->chunks, free_chunks), *unpacked + pairwise->depth);
         ++*started) {
        transfer(pairwise, partner, flow, *started, false);
    }
    return *started + *over + *unpacked != before;
}

/* The block of that rank, or an empty one if it has none or it has taken another way. */
static xhd_block_t block_for(const pairwise_t *pairwise, const xhd_blocks_t *blocks, int rank)
{
    const xhd_request_t *request = pairwise->request;

    if (!xhd_has_block(blocks, rank) ||
        xhd_placement_group_of(&pairwise->placement, rank) == pairwise->placement.group) {
        return (xhd_block_t){0};
    }
    xhd_block_t block = xhd_block_of(blocks, rank);

    if (request->arguments.is_irregular && blocks == &pairwise->traffic.received) {
        block.span.bytes =
            request->long_blocks != NULL ? request->long_blocks[rank - blocks->first] : 0;
    }
    return block.span.bytes > request->longest_routed ? block : (xhd_block_t){0};
}

static void open_flow(const pairwise_t *pairwise, flow_t *flow, xhd_block_t block, bool is_replaced)
{
    const xhd_request_t *request = pairwise->request;

    *flow = (flow_t){block, .chunks = xhd_divide_up(block.span.bytes, request->chunk_bytes)};
    if (block.span.bytes > 0 &&
        (is_replaced || !(xhd_block_is_plain(&block) || xhd_block_is_dense_on_gpu(&block)))) {
        flow->staging = xhd_scratch_borrow(
            xhd_min(block.span.bytes, pairwise->depth * request->chunk_bytes), block.view->gpu);
        if (flow->staging == NULL) {
            xhd_fail_quietly(&request->comm->sequence, MPI_ERR_NO_MEM);
        }
    }
}

static void open_next(pairwise_t *pairwise, partner_t *partner)
{
    xhd_request_t *request = pairwise->request;
    const int me = request->comm->rank, size = request->comm->size;

    while (!partner->is_open && pairwise->step < pairwise->end_step) {
        const int rank = (pairwise->step++ - me + size) % size;
        const xhd_block_t sent = block_for(pairwise, &pairwise->traffic.sent, rank);
        const xhd_block_t received = block_for(pairwise, &pairwise->traffic.received, rank);

        if (sent.span.bytes > 0 || received.span.bytes > 0) {
            partner->is_open = true;
            partner->rank = rank;
            open_flow(pairwise, &partner->sent, sent,
                      request->arguments.in_place && received.span.bytes > 0);
            open_flow(pairwise, &partner->received, received, false);
            pairwise->open++;
            request->path.network = XHD_PAIRWISE_EXCHANGE;
        }
    }
}

static void close_partner(pairwise_t *pairwise, partner_t *partner)
{
    if (partner->is_open) {
        xhd_scratch_return(partner->sent.staging);
        xhd_scratch_return(partner->received.staging);
        partner->is_open = false;
        pairwise->open--;
    }
}

static bool is_needed(const xhd_request_t *request)
{
    return request->path.network &&
           (request->arguments.is_irregular || request->arguments.block > request->longest_routed);
}

static bool start(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    xhd_comm_t *comm = request->comm;
    const xhd_arguments_t *arguments = &request->arguments;
    const bool has_one = arguments->root >= 0 && arguments->root != comm->rank;
    const bool is_short = !arguments->is_irregular && arguments->block <= UNASKED_BYTES;
    pairwise_t *pairwise = task->state;

    pairwise->request = request;
    pairwise->placement = xhd_placement_of_blocks(comm);
    pairwise->traffic =
        xhd_traffic_of(comm, arguments, &request->send.view, &request->receive.view);
    pairwise->step = has_one ? (arguments->root + comm->rank) % comm->size : 0;
    pairwise->end_step = has_one ? pairwise->step + 1 : comm->size;
    pairwise->window =
        has_one ? 1 : (int)xhd_min(comm->size - 1, is_short ? MOST_CHUNKS : XHD_PARTNER_WINDOW);
    pairwise->is_far_ahead =
        has_one && arguments->row == XHD_ROW_GATHER && is_far_ahead(comm, arguments);
    pairwise->depth = (int)xhd_min(MOST_CHUNKS / pairwise->window, DEEPEST);
    return true;
}

static bool progress(xhd_task_t *task)
{
    pairwise_t *pairwise = task->state;
    const xhd_sequence_t *sequence = &task->request->comm->sequence;
    bool moved = false;

    for (partner_t *each = pairwise->partners; each < pairwise->partners + pairwise->window;
         each++) {
        open_next(pairwise, each);
        if (each->is_open && sequence->status == MPI_SUCCESS) {
            moved |= advance_send(pairwise, each);
            moved |= advance_receive(pairwise, each);
            if (each->sent.counts[2] == each->sent.chunks &&
                each->received.counts[2] == each->received.chunks) {
                close_partner(pairwise, each);
            }
        }
    }
    task->finished = pairwise->open == 0 && pairwise->step == pairwise->end_step;
    return moved || task->finished;
}

static void finalize(xhd_task_t *task)
{
    pairwise_t *pairwise = task->state;

    for (int i = 0; i < pairwise->window; i++) {
        close_partner(pairwise, &pairwise->partners[i]);
    }
}

xhd_task_class_t xhd_task_pairwise = {.alongside = true,
                                      .state_bytes = sizeof(pairwise_t),
                                      .is_needed = is_needed,
                                      .start = start,
                                      .progress = progress,
                                      .finalize = finalize};
