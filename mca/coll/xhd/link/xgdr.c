/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The link over btl/xgdr's chunk queues. A transfer of device data is handed over at once, with the
 * event of the kernel that makes or last reads it, so the host never waits between two steps.
 *
 * xgdr is found in the btl framework's list and not through the PML's endpoints, which exist only
 * under ob1 and only for peers that it routes there.
 */
#include "ompi_config.h"

#include "mca/coll/xhd/link/xgdr.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/communicator/communicator.h"
#include "opal/mca/btl/base/base.h"

#include "mca/btl/xgdr/xgdr_queues.h"
#include "mca/coll/xhd/schedule/span.h"
#include "mca/common/xhd/shim.h"

/* A receive up to this long is tried on the spot, which takes one more copy and no operation. */
#define LONGEST_TRIED 4096

enum {
    TRYING,           /* a receive that its queue knows nothing of yet */
    AWAITING_FAILURE, /* its CUDA queue has failed, which the link's user is about to notice */
    HANDED_OVER
};

typedef struct slot {
    xgdr_operation_t operation; /* first, for the callback */
    int status;
    atomic_bool done; /* the callback may run in another thread */
    struct slot *next_free;
} slot_t;

typedef struct {
    int rank;
    xgdr_address_t address;
    xgdr_queue_t *queue;
    xhd_transfer_t *trying;      /* the last receive from it, while it is in that state */
    xhd_transfer_t greetings[2]; /* for set-up */
    char probe;
} peer_t;

typedef struct xhd_xgdr {
    const xgdr_queues_t *queues;
    xgdr_channel_t *channel;
    xgdr_address_t address;
    bool broken;
    peer_t *peers;
    int peer_count;
    slot_t *slots, *free_slots;
} xhd_xgdr_t;

static int compare_rank(const void *rank, const void *peer)
{
    return *(const int *)rank - ((const peer_t *)peer)->rank;
}

static void call_back(xgdr_operation_t *operation, int status)
{
    slot_t *slot = (slot_t *)operation;

    slot->status = status;
    atomic_store_explicit(&slot->done, true, memory_order_release);
}

static void fail(xhd_link_t *link)
{
    if (!link->xgdr->broken) {
        link->xgdr->broken = true;
        link->xgdr->queues->break_channel(link->xgdr->channel);
    }
}

static bool pass_on_failure(xhd_link_t *link)
{
    if (link->status != OMPI_SUCCESS) {
        fail(link);
    }
    return link->xgdr->broken;
}

static void hand_over(xhd_xgdr_t *xgdr, const peer_t *peer, xhd_transfer_t *transfer)
{
    xgdr_operation_t operation = {
        .buffer = transfer->data, .bytes = transfer->bytes, .done = call_back};

    if (transfer->queue != NULL &&
        !xhd_queue_lend_event(transfer->queue, &operation.context, &operation.event)) {
        transfer->state = AWAITING_FAILURE;
        return;
    }
    slot_t *slot = xgdr->free_slots;

    xgdr->free_slots = slot->next_free;
    slot->operation = operation;
    atomic_store_explicit(&slot->done, false, memory_order_relaxed);
    transfer->request = slot;
    transfer->state = HANDED_OVER;
    (transfer->sending ? xgdr->queues->send : xgdr->queues->receive)(peer->queue, &slot->operation);
}

static void start_receive(xhd_xgdr_t *xgdr, peer_t *peer, xhd_transfer_t *transfer)
{
    /* The earlier one must take its place in the queue first. */
    if (peer->trying != NULL) {
        hand_over(xgdr, peer, peer->trying);
        peer->trying = NULL;
    }
    if (transfer->queue == NULL && transfer->bytes <= LONGEST_TRIED) {
        peer->trying = transfer;
        transfer->request = peer;
        transfer->state = TRYING;
    } else {
        hand_over(xgdr, peer, transfer);
    }
}

static void start(xhd_link_t *link, xhd_transfer_t *transfer)
{
    xhd_xgdr_t *xgdr = link->xgdr;

    if (pass_on_failure(link)) {
        transfer->state = XHD_TRANSFER_DONE;
        return;
    }
    peer_t *peer =
        bsearch(&transfer->peer, xgdr->peers, xgdr->peer_count, sizeof *peer, compare_rank);

    if (!transfer->sending) {
        start_receive(xgdr, peer, transfer);
    } else if (transfer->queue == NULL && xgdr->queues->try_send(peer->queue, transfer->data,
                                                                 transfer->bytes, 0) == XGDR_MADE) {
        transfer->state = XHD_TRANSFER_DONE;
    } else {
        hand_over(xgdr, peer, transfer);
    }
}

static void try_receive(xhd_xgdr_t *xgdr, xhd_transfer_t *transfer)
{
    peer_t *peer = transfer->request;
    const xgdr_attempt_t attempt =
        xgdr->queues->try_receive(peer->queue, transfer->data, transfer->bytes, 0);

    if (attempt == XGDR_NOT_YET) {
        return;
    }
    peer->trying = NULL;
    transfer->state = XHD_TRANSFER_DONE;
    if (attempt == XGDR_NEEDS_OPERATION) {
        hand_over(xgdr, peer, transfer);
    }
}

static void poll(xhd_link_t *link, xhd_transfer_t *transfer)
{
    const bool failed = pass_on_failure(link);

    if (transfer->state != HANDED_OVER) {
        if (failed) {
            transfer->state = XHD_TRANSFER_DONE;
        } else if (transfer->state == TRYING) {
            try_receive(link->xgdr, transfer);
        }
        return;
    }
    slot_t *slot = transfer->request;

    if (!atomic_load_explicit(&slot->done, memory_order_acquire)) {
        return;
    }
    if (!failed) {
        link->status = slot->status;
        if (slot->status == MPI_ERR_TRUNCATE || slot->status == OPAL_ERR_PROC_ABORTED) {
            xhd_reason_t reason;

            link->xgdr->queues->explain_failure(link->xgdr->channel, &reason);
            xhd_error(slot->status, "a transfer has failed %s", reason.text);
        }
    }
    if (slot->operation.staged && link->transport != XHD_XGDR_STAGED) {
        xhd_reason_t reason;

        link->xgdr->queues->explain_staging(&reason);
        xhd_note("xgdr stages through host memory: %s", reason.text);
        link->transport = XHD_XGDR_STAGED;
    }
    slot->next_free = link->xgdr->free_slots;
    link->xgdr->free_slots = slot;
    transfer->state = XHD_TRANSFER_DONE;
    pass_on_failure(link);
}

static void destroy(xhd_xgdr_t *xgdr)
{
    if (xgdr != NULL) {
        if (xgdr->channel != NULL) {
            xgdr->queues->close_channel(xgdr->channel);
        }
        free(xgdr->slots);
        free(xgdr->peers);
        free(xgdr);
    }
}

static void close_link(xhd_link_t *link)
{
    destroy(link->xgdr);
}

static const xgdr_queues_t *find_queues(xhd_reason_t *why_not)
{
    mca_base_component_list_item_t *item;

    if (mca_base_framework_is_open(&opal_btl_base_framework)) {
        OPAL_LIST_FOREACH (item, &opal_btl_base_framework.framework_components,
                           mca_base_component_list_item_t) {
            if (strcmp(item->cli_component->mca_component_name, "xgdr") != 0) {
                continue;
            }
            const xgdr_queues_t *queues = ((const xgdr_component_t *)item->cli_component)->queues;

            xhd_explain(why_not, "btl/xgdr is from another release of xhd");
            return queues->version == XGDR_QUEUES_VERSION ? queues : NULL;
        }
    }
    xhd_explain(why_not, "btl/xgdr is not installed, is left out by --mca btl, or has no device");
    return NULL;
}

static xhd_xgdr_t *create(const int *peers, int peer_count, size_t transfers, xhd_reason_t *why_not)
{
    const xgdr_queues_t *queues = find_queues(why_not);
    if (queues == NULL) {
        return NULL;
    }
    xhd_xgdr_t *xgdr = calloc(1, sizeof *xgdr);

    xhd_explain(why_not, "out of memory");
    if (xgdr == NULL || (xgdr->peers = calloc(peer_count, sizeof *xgdr->peers)) == NULL ||
        (xgdr->slots = calloc(transfers, sizeof *xgdr->slots)) == NULL ||
        (xgdr->channel = queues->open_channel(&xgdr->address, why_not)) == NULL) {
        destroy(xgdr);
        return NULL;
    }
    xgdr->queues = queues;
    xgdr->peer_count = peer_count;
    for (int i = 0; i < peer_count; i++) {
        xgdr->peers[i].rank = peers[i];
    }
    for (size_t i = 0; i < transfers; i++) {
        xgdr->slots[i].next_free = xgdr->free_slots;
        xgdr->free_slots = &xgdr->slots[i];
    }
    return xgdr;
}

bool xhd_xgdr_link_init(xhd_link_t *link, ompi_communicator_t *comm, const int *peers,
                        int peer_count, size_t transfers, xhd_reason_t *why_not)
{
    static const xhd_link_ops_t ops = {XHD_XGDR, false, start, poll, fail, close_link};
    xhd_xgdr_t *xgdr =
        create(peers, peer_count, xhd_max(transfers, 2 * (size_t)peer_count), why_not);

    if (xgdr != NULL) {
        *link = (xhd_link_t){.ops = &ops, .comm = comm, .end = &link->first, .xgdr = xgdr};
    }
    return xgdr != NULL;
}

static void greet(xhd_link_t *over, peer_t *peer, void *mine, void *theirs, size_t bytes,
                  int *outstanding)
{
    for (int sending = 0; sending < 2; sending++) {
        peer->greetings[sending] = (xhd_transfer_t){.sending = sending,
                                                    .peer = peer->rank,
                                                    .data = sending ? mine : theirs,
                                                    .bytes = bytes,
                                                    .outstanding = outstanding};
        xhd_link_start(over, &peer->greetings[sending]);
    }
}

void xhd_xgdr_swap_addresses(xhd_link_t *link, xhd_link_t *over, int *outstanding)
{
    xhd_xgdr_t *xgdr = link->xgdr;

    for (peer_t *peer = xgdr->peers; peer < xgdr->peers + xgdr->peer_count; peer++) {
        greet(over, peer, &xgdr->address, &peer->address, sizeof peer->address, outstanding);
    }
}

bool xhd_xgdr_open_queues(xhd_link_t *link, xhd_reason_t *why_not)
{
    xhd_xgdr_t *xgdr = link->xgdr;

    for (peer_t *peer = xgdr->peers; peer < xgdr->peers + xgdr->peer_count; peer++) {
        peer->queue = xgdr->queues->open_queue(xgdr->channel, &peer->address,
                                               xhd_world_rank_of(link->comm, peer->rank), why_not);
        if (peer->queue == NULL) {
            return false;
        }
    }
    return true;
}

void xhd_xgdr_probe(xhd_link_t *link, int *outstanding)
{
    xhd_xgdr_t *xgdr = link->xgdr;

    for (peer_t *peer = xgdr->peers; peer < xgdr->peers + xgdr->peer_count; peer++) {
        greet(link, peer, &xgdr->address, &peer->probe, sizeof peer->probe, outstanding);
    }
}
