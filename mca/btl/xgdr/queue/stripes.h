/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which connections carry a queue's chunks. All of this is called under the transport's lock.
 *
 * A queue's messages keep to the connection on which it was opened. For its chunks, the receiver
 * pairs the rails that are nearest at both ends, connects them, and names each to the sender in a
 * STRIPE message once it stands. The sender answers with a TRIAL message of several packets on the
 * stripe itself. Until that has come the queue's own connection serves, so nothing ever waits for a
 * stripe, and one that does not work does no harm. An end whose GPU turns out to be nearer to other
 * rails lists those in a PORTS message.
 */
#ifndef XGDR_QUEUE_STRIPES_H
#define XGDR_QUEUE_STRIPES_H

#include "mca/btl/xgdr/queue/queue.h"

/* Comes before an operation starts. It may let go of the lock, as xgdr_gpudirect_prove() does. */
void xgdr_stripes_prepare(xgdr_queue_t *queue, const xgdr_operation_t *operation, bool sending);

/* Gives the machine the stripes that have passed their trial. */
void xgdr_stripes_refresh(xgdr_queue_t *queue);

/* Takes a PORTS or STRIPE message. False if it is malformed. */
bool xgdr_stripes_hear(xgdr_queue_t *queue, const xgdr_header_t *header, const char *payload,
                       size_t payload_bytes);

/* The number of the stripe on which chunks arrive by this endpoint, or -1. */
int xgdr_stripes_find(const xgdr_queue_t *queue, const xgdr_endpoint_t *endpoint);

/* Severs the machine if a connection that it needs has failed. */
void xgdr_stripes_check(xgdr_queue_t *queue);

#endif
