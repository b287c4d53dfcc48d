/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * xgdr's face to other components: ordered queues of host or device buffers, with no tags and no
 * matching. This is the only header of xgdr that they include. They find the component by its name
 * in the btl framework's list; its btl init function need not have run.
 *
 * Every function may be called from any thread, and none waits for a peer. opal_progress() drives
 * the operations, and so does progress().
 */
#ifndef XGDR_QUEUES_H
#define XGDR_QUEUES_H

#include "opal_config.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "opal/mca/btl/btl.h"

#include "mca/btl/xgdr/queue/attempt.h"
#include "mca/common/xhd/message.h"

#define XGDR_QUEUES_VERSION 6

/* A user's end of its own set of queues. A stalled channel never holds up another. */
typedef struct xgdr_channel xgdr_channel_t;

/* Both directions between one channel and one peer's. */
typedef struct xgdr_queue xgdr_queue_t;

/* Names a channel. The user carries it to the peers. */
typedef struct {
    _Alignas(8) char opaque[256];
} xgdr_address_t;

/* The user owns it, and leaves it and the buffer alone from send() or receive() to the callback. */
typedef struct xgdr_operation {
    void *buffer;

    /* Both are the same at both ends, or the queue fails before a byte is written to the buffer.
     * An operation of 0 bytes never touches the wire, so its stamp is not compared. */
    size_t bytes;
    uint64_t stamp;

    /* For a send: however short it is, it completes only after its receive has started. */
    bool synchronous;

    void *context; /* the CUcontext in which a device buffer is used; NULL for host memory */
    void *event;   /* a CUevent of that context, or NULL. The buffer is not touched before it */

    /* Called once, in the order of the queue's sends or of its receives, with no lock held, from
     * any thread's progress or from send() or receive() itself. The NIC and the GPU have let go of
     * the buffer, and what was received is visible to later kernels. It must not wait for
     * another operation. The status is one of these:
     *
     *     OPAL_SUCCESS
     *     MPI_ERR_TRUNCATE       the two ends differ in length or stamp; the user says so
     *     OPAL_ERR_PROC_ABORTED  the peer's channel has failed or closed; the user says so
     *     OPAL_ERR_UNREACH       the connection is lost, or could not be made
     *     OPAL_ERROR             a fault in this process, or break_channel()
     *
     * xgdr prints the last two, once for a channel, unless that is quiet or broken. */
    void (*done)(struct xgdr_operation *operation, int status);
    bool staged; /* set for the callback: the payload went through a copy in host memory because
                    the buffer could not be registered. Short payloads that are copied anyway
                    do not count */

    _Alignas(8) char opaque[288];
} xgdr_operation_t;

typedef struct {
    int version;

    /* The length of a probe: a synchronous send of so many bytes is an RDMA write of several
     * packets at any MTU. A probe that gets no answer fails within the NIC's retries, which take
     * about 30 s, or within btl_xgdr_connect_timeout if the peer is not reached at all. */
    size_t probe_bytes;

    /* Whether xgdr should carry collectives in place of the PML, by what this process knows. Always
     * gives the reason. Starts nothing, and so does not say whether there is a NIC. */
    bool (*is_preferred)(xhd_reason_t *reason);

    /* Whether open_channel() would find an active port. Starts no NIC. */
    bool (*has_port)(xhd_reason_t *why_not);

    /* Starts the NICs at first use. Fails without printing if there are none that work. */
    xgdr_channel_t *(*open_channel)(xgdr_address_t *address, xhd_reason_t *why_not);

    /* A quiet channel prints no error, which suits a probe. A new channel is not quiet. */
    void (*set_quiet)(xgdr_channel_t *channel, bool quiet);

    /* Why the channel's first failed operation failed, whether or not that was printed. */
    void (*explain_failure)(xgdr_channel_t *channel, xhd_reason_t *reason);

    /* Each end opens its queue when it likes: what the peer sends earlier is kept for it. The queue
     * connects at its first operation. Fails without printing if the peer's NICs cannot be
     * reached. `rank` is the peer's in MPI_COMM_WORLD. */
    xgdr_queue_t *(*open_queue)(xgdr_channel_t *channel, const xgdr_address_t *peer, int rank,
                                xhd_reason_t *why_not);

    void (*send)(xgdr_queue_t *queue, xgdr_operation_t *operation);
    void (*receive)(xgdr_queue_t *queue, xgdr_operation_t *operation);

    /* The same for host memory, on the spot and with no callback. If made, it has taken the next
     * place in the order. The peer may use either form. A send is never told XGDR_NOT_YET. */
    xgdr_attempt_t (*try_send)(xgdr_queue_t *queue, const void *buffer, size_t bytes,
                               uint64_t stamp);
    xgdr_attempt_t (*try_receive)(xgdr_queue_t *queue, void *buffer, size_t bytes, uint64_t stamp);

    /* Advances all channels, and returns how much has happened. It leaves the BTL's callbacks to
     * opal_progress(), and so needs no thread level. */
    int (*progress)(void);

    /* Looks at the transfers that peers have started and this end has not, also on queues that this
     * end has not opened. Returns the peer's rank for one whose stamp passes the test, or else -1.
     * It takes time in proportion to their number. The test must not call xgdr. */
    int (*find_stamp)(xgdr_channel_t *channel, bool (*test)(uint64_t stamp, void *context),
                      void *context);

    /* Fails every operation of the channel, now and later, and those that its peers address to it,
     * also on queues that have not connected yet. Prints nothing here. */
    void (*break_channel)(xgdr_channel_t *channel);

    /* No operation is outstanding. Closes the queues too. Local. */
    void (*close_channel)(xgdr_channel_t *channel);

    /* Why the most recent operation was staged that was. */
    void (*explain_staging)(xhd_reason_t *reason);
} xgdr_queues_t;

/* What the framework's list points to. */
typedef struct {
    mca_btl_base_component_t super;
    const xgdr_queues_t *queues;
} xgdr_component_t;

#endif
