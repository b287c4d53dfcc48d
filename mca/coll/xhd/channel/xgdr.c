/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A transfer of device data is handed over at once, with the event of the kernel that makes or last
 * reads it, so the host never waits between two rounds.
 *
 * xgdr is found in the btl framework's list and not through the PML's endpoints, which exist only
 * under ob1 and only for peers that it routes there.
 */
#include "ompi_config.h"

#include "mca/coll/xhd/channel/xgdr.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/communicator/communicator.h"
#include "opal/mca/base/base.h"
#include "opal/mca/base/mca_base_component_repository.h"
#include "opal/mca/btl/base/base.h"

#include "mca/btl/xgdr/queue/xgdr_queues.h"
#include "mca/common/xhd/lock.h"
#include "mca/common/xhd/shim.h"

/* A receive up to this long is tried on the spot, which takes one more copy and no operation. */
#define LONGEST_TRIED 4096

enum {
    WAITING, /* for its queue, for its turn or, on the spot, for its message */
    HANDED_OVER,
    DONE = XHD_TRANSFER_DONE
};

typedef struct {
    xhd_transfer_t super;
    xgdr_operation_t operation;
    int status;
    atomic_bool done; /* the callback may run in another thread */
} transfer_t;

typedef struct peer {
    int rank, outstanding;
    xgdr_address_t address;
    xgdr_queue_t *queue;
    struct peer *next;
} peer_t;

typedef struct {
    xhd_channel_t super;
    xhd_channel_t *pml;
    const xgdr_queues_t *queues;
    xgdr_channel_t *channel;
    xgdr_address_t address;
    peer_t **by_rank, *peers;
    char *probes; /* room for one to send and one to receive, while it is on trial */
    bool broken;
    xhd_reason_t refusal;
} xgdr_t;

static void break_channel(xgdr_t *xgdr)
{
    if (!xgdr->broken) {
        xgdr->broken = true;
        xgdr->queues->break_channel(xgdr->channel);
    }
}

static void fail(xgdr_t *xgdr, int rank, const xhd_reason_t *cause)
{
    xhd_sequence_t *sequence = xgdr->super.sequence;

    if (xgdr->probes == NULL) {
        xhd_fail(sequence, MPI_ERR_OTHER, "cannot reach rank %d over xgdr: %s",
                 xhd_world_rank_of(sequence->comm, rank), cause->text);
    } else if (!xgdr->broken) {
        xgdr->refusal = *cause;
    }
    break_channel(xgdr);
}

/* ---- Queues ---- */

static peer_t *find_peer(xgdr_t *xgdr, int rank, int *outstanding)
{
    peer_t *peer = xgdr->by_rank[rank];

    if (peer != NULL) {
        return peer;
    }
    if ((peer = calloc(1, sizeof *peer)) == NULL) {
        xhd_fail(xgdr->super.sequence, MPI_ERR_NO_MEM, "cannot open a queue: out of memory");
        return NULL;
    }
    peer->rank = rank;
    peer->next = xgdr->peers;
    xgdr->by_rank[rank] = xgdr->peers = peer;
    for (int sending = 0; sending < 2; sending++) {
        xhd_channel_start(
            xgdr->pml, &(xhd_transfer_t){
                           .sending = sending,
                           .peer = rank,
                           .data = (char *)(sending ? &xgdr->address : &peer->address),
                           .bytes = sizeof peer->address,
                           .outstanding = outstanding != NULL ? outstanding : &peer->outstanding});
    }
    return peer;
}

/* NULL until the addresses have been swapped. */
static xgdr_queue_t *queue_to(xgdr_t *xgdr, int rank)
{
    const xhd_sequence_t *sequence = xgdr->super.sequence;
    peer_t *peer = find_peer(xgdr, rank, NULL);
    xhd_reason_t why_not;

    if (peer == NULL || peer->outstanding > 0 || sequence->status != MPI_SUCCESS) {
        return NULL;
    }
    if (peer->queue == NULL) {
        peer->queue = xgdr->queues->open_queue(xgdr->channel, &peer->address,
                                               xhd_world_rank_of(sequence->comm, rank), &why_not);
    }
    if (peer->queue == NULL) {
        fail(xgdr, rank, &why_not);
    }
    return peer->queue;
}

/* ---- Transfers ---- */

static void call_back(xgdr_operation_t *operation, int status)
{
    transfer_t *transfer = (transfer_t *)((char *)operation - offsetof(transfer_t, operation));

    transfer->status = status;
    atomic_store_explicit(&transfer->done, true, memory_order_release);
}

static xgdr_attempt_t try_on_the_spot(const xgdr_t *xgdr, xgdr_queue_t *queue,
                                      const xhd_transfer_t *transfer)
{
    const xhd_stamp_t stamp = xgdr->super.sequence->stamp;

    if (transfer->queue != NULL || transfer->synchronous || xgdr->probes != NULL) {
        return XGDR_NEEDS_OPERATION;
    }
    if (transfer->sending) {
        return xgdr->queues->try_send(queue, transfer->data, transfer->bytes, stamp);
    }
    return transfer->bytes <= LONGEST_TRIED
               ? xgdr->queues->try_receive(queue, transfer->data, transfer->bytes, stamp)
               : XGDR_NEEDS_OPERATION;
}

/* If its CUDA queue has failed, the transfer waits for the channel's user to notice. */
static int begin(xgdr_t *xgdr, transfer_t *transfer)
{
    const xhd_transfer_t *base = &transfer->super;
    xgdr_operation_t *operation = &transfer->operation;
    xgdr_queue_t *queue = queue_to(xgdr, base->peer);

    if (queue == NULL || !xhd_channel_is_next(&xgdr->super, base, HANDED_OVER)) {
        return WAITING;
    }
    const xgdr_attempt_t attempt = try_on_the_spot(xgdr, queue, base);

    if (attempt != XGDR_NEEDS_OPERATION) {
        return attempt == XGDR_MADE ? DONE : WAITING;
    }
    if (base->queue != NULL &&
        !xhd_queue_lend_event(base->queue, &operation->context, &operation->event)) {
        return WAITING;
    }
    operation->buffer = base->data;
    operation->bytes = base->bytes;
    operation->stamp = xgdr->super.sequence->stamp;
    operation->synchronous = base->synchronous || xgdr->probes != NULL;
    operation->done = call_back;
    (base->sending ? xgdr->queues->send : xgdr->queues->receive)(queue, operation);
    return HANDED_OVER;
}

static void end(xgdr_t *xgdr, const transfer_t *transfer)
{
    xhd_sequence_t *sequence = xgdr->super.sequence;
    const int peer = transfer->super.peer;
    xhd_reason_t reason;

    if (transfer->operation.staged && xgdr->super.transport != XHD_XGDR_STAGED) {
        xgdr->queues->explain_staging(&reason);
        xhd_note("xgdr stages through host memory: %s", reason.text);
        xgdr->super.transport = XHD_XGDR_STAGED;
    }
    if (transfer->status == OPAL_SUCCESS) {
        return;
    }
    if (xgdr->probes != NULL) {
        xgdr->queues->explain_failure(xgdr->channel, &reason);
        fail(xgdr, peer, &reason);
    } else if (transfer->status == MPI_ERR_TRUNCATE) {
        xhd_fail_for_mismatch(sequence, peer);
    } else if (transfer->status == OPAL_ERR_PROC_ABORTED) {
        /* That rank may only have closed its channel, and then has told nobody else. */
        xhd_fail(sequence, MPI_ERR_OTHER, "needs rank %d, which has failed",
                 xhd_world_rank_of(sequence->comm, peer));
    } else {
        xhd_fail_quietly(sequence, MPI_ERR_OTHER);
    }
}

static void advance(xhd_channel_t *channel, xhd_transfer_t *base)
{
    xgdr_t *xgdr = (xgdr_t *)channel;
    transfer_t *transfer = (transfer_t *)base;

    if (channel->sequence->status != MPI_SUCCESS) {
        break_channel(xgdr);
    }
    if (base->state == WAITING) {
        base->state = xgdr->broken ? DONE : begin(xgdr, transfer);
    }
    if (base->state == HANDED_OVER && atomic_load_explicit(&transfer->done, memory_order_acquire)) {
        end(xgdr, transfer);
        base->state = DONE;
    }
}

bool xhd_xgdr_progress(xhd_channel_t *channel)
{
    return ((xgdr_t *)channel)->queues->progress() > 0;
}

static bool contradicts(uint64_t stamp, void *context)
{
    xhd_sequence_t *sequence = context;

    if (!xhd_contradicts(stamp, sequence)) {
        return false;
    }
    sequence->stale = stamp;
    return true;
}

static void check_unexpected(xhd_channel_t *channel)
{
    const xgdr_t *xgdr = (xgdr_t *)channel;
    xhd_sequence_t *sequence = channel->sequence;
    const int sender = xgdr->queues->find_stamp(xgdr->channel, contradicts, sequence);

    for (int rank = 0; sender >= 0 && rank < ompi_comm_size(sequence->comm); rank++) {
        if (xhd_world_rank_of(sequence->comm, rank) == sender) {
            xhd_fail_for_mismatch(sequence, rank);
        }
    }
}

/* ---- Opening and closing ---- */

static const xgdr_component_t *find_component(void)
{
    mca_base_component_list_item_t *item;

    OPAL_LIST_FOREACH (item, &opal_btl_base_framework.framework_components,
                       mca_base_component_list_item_t) {
        if (strcmp(item->cli_component->mca_component_name, "xgdr") == 0) {
            return (const xgdr_component_t *)item->cli_component;
        }
    }
    return NULL;
}

/* Open MPI's loader prints a page of help if it is asked for a component that it cannot find. */
static bool is_installed(void)
{
    mca_base_component_repository_item_t *item;
    opal_list_t *installed;

    if (mca_base_component_repository_get_components(&opal_btl_base_framework, &installed) !=
        OPAL_SUCCESS) {
        return false;
    }
    OPAL_LIST_FOREACH (item, installed, mca_base_component_repository_item_t) {
        if (strcmp(item->ri_name, "xgdr") == 0) {
            return true;
        }
    }
    return false;
}

/* For a selection of BTLs that leaves xgdr out, as HPC-X's does. The loader works on a copy of the
 * framework with another selection. The real one then closes xgdr along with its own components. */
static void load_component(void)
{
    mca_base_framework_t *framework = &opal_btl_base_framework, copy = *framework;

    OBJ_CONSTRUCT(&copy.framework_components, opal_list_t);
    OBJ_CONSTRUCT(&copy.framework_failed_components, opal_list_t);
    copy.framework_selection = "xgdr";
    if (mca_base_framework_components_register(&copy, MCA_BASE_REGISTER_DEFAULT) == OPAL_SUCCESS &&
        mca_base_framework_components_open(&copy, MCA_BASE_OPEN_DEFAULT) == OPAL_SUCCESS) {
        opal_list_join(&framework->framework_components,
                       opal_list_get_end(&framework->framework_components),
                       &copy.framework_components);
    }
    OPAL_LIST_DESTRUCT(&copy.framework_failed_components);
    OPAL_LIST_DESTRUCT(&copy.framework_components);
}

static const xgdr_queues_t *find_queues(bool may_load, xhd_reason_t *why_not)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const xgdr_component_t *component = NULL;

    xhd_lock(&lock);
    if (mca_base_framework_is_open(&opal_btl_base_framework)) {
        if (may_load && find_component() == NULL && is_installed()) {
            load_component();
        }
        component = find_component();
    }
    xhd_unlock(&lock);
    if (component == NULL) {
        xhd_explain(why_not, "btl/xgdr is not installed%s",
                    may_load ? ", or cannot be loaded" : ", or is left out by --mca btl");
        return NULL;
    }
    xhd_explain(why_not, "btl/xgdr is from another release of xhd");
    return component->queues->version == XGDR_QUEUES_VERSION ? component->queues : NULL;
}

bool xhd_xgdr_is_preferred(xhd_reason_t *reason)
{
    const xgdr_queues_t *queues = find_queues(false, reason);

    return queues != NULL && queues->is_preferred(reason);
}

bool xhd_xgdr_has_port(xhd_reason_t *why_not)
{
    const xgdr_queues_t *queues = find_queues(true, why_not);

    return queues != NULL && queues->has_port(why_not);
}

xhd_channel_t *xhd_xgdr_open(xhd_channel_t *pml, xhd_reason_t *why_not)
{
    static const xhd_channel_class_t class = {XHD_XGDR, sizeof(transfer_t), advance,
                                              check_unexpected};
    const xgdr_queues_t *queues = find_queues(true, why_not);

    if (queues == NULL) {
        return NULL;
    }
    xgdr_t *xgdr = calloc(1, sizeof *xgdr);

    xhd_explain(why_not, "out of memory");
    if (xgdr == NULL ||
        (xgdr->by_rank = calloc(ompi_comm_size(pml->sequence->comm), sizeof(peer_t *))) == NULL ||
        (xgdr->probes = calloc(2, queues->probe_bytes)) == NULL ||
        (xgdr->channel = queues->open_channel(&xgdr->address, why_not)) == NULL) {
        xhd_xgdr_close((xhd_channel_t *)xgdr);
        return NULL;
    }
    xhd_channel_init(&xgdr->super, &class, pml->sequence);
    xgdr->pml = pml;
    xgdr->queues = queues;
    queues->set_quiet(xgdr->channel, true);
    return &xgdr->super;
}

void xhd_xgdr_open_queue(xhd_channel_t *channel, int rank, int *outstanding)
{
    find_peer((xgdr_t *)channel, rank, outstanding);
}

void xhd_xgdr_probe(xhd_channel_t *channel, int *outstanding)
{
    const xgdr_t *xgdr = (xgdr_t *)channel;
    const size_t bytes = xgdr->queues->probe_bytes;

    for (const peer_t *peer = xgdr->peers; peer != NULL; peer = peer->next) {
        for (int sending = 0; sending < 2; sending++) {
            xhd_channel_start(channel, &(xhd_transfer_t){.sending = sending,
                                                         .peer = peer->rank,
                                                         .data = xgdr->probes + sending * bytes,
                                                         .bytes = bytes,
                                                         .outstanding = outstanding});
        }
    }
}

bool xhd_xgdr_has_passed(xhd_channel_t *channel, xhd_reason_t *why_not)
{
    xgdr_t *xgdr = (xgdr_t *)channel;

    for (const peer_t *peer = xgdr->peers; peer != NULL && !xgdr->broken; peer = peer->next) {
        queue_to(xgdr, peer->rank);
    }
    *why_not = xgdr->refusal;
    return !xgdr->broken;
}

void xhd_xgdr_end_trial(xhd_channel_t *channel)
{
    xgdr_t *xgdr = (xgdr_t *)channel;

    free(xgdr->probes);
    xgdr->probes = NULL;
    xgdr->queues->set_quiet(xgdr->channel, false);
}

void xhd_xgdr_close(xhd_channel_t *channel)
{
    xgdr_t *xgdr = (xgdr_t *)channel;

    if (xgdr == NULL) {
        return;
    }
    if (xgdr->channel != NULL) {
        xgdr->queues->close_channel(xgdr->channel);
    }
    for (peer_t *next; xgdr->peers != NULL; xgdr->peers = next) {
        next = xgdr->peers->next;
        free(xgdr->peers);
    }
    xhd_channel_destroy(channel);
    free(xgdr->probes);
    free(xgdr->by_rank);
    free(xgdr);
}
