/* SPDX-License-Identifier: BSD-3-Clause */
/* The functions behind xgdr_queues_t, which has their contracts. They take the lock themselves. */
#ifndef XGDR_QUEUE_CHANNEL_H
#define XGDR_QUEUE_CHANNEL_H

#include "mca/btl/xgdr/queue/xgdr_queues.h"

xgdr_channel_t *xgdr_channel_open(xgdr_address_t *address, xhd_reason_t *why_not);
xgdr_queue_t *xgdr_queue_open(xgdr_channel_t *channel, const xgdr_address_t *peer, int rank,
                              xhd_reason_t *why_not);
void xgdr_queue_send(xgdr_queue_t *queue, xgdr_operation_t *operation);
void xgdr_queue_receive(xgdr_queue_t *queue, xgdr_operation_t *operation);
xgdr_attempt_t xgdr_queue_try_send(xgdr_queue_t *queue, const void *buffer, size_t bytes,
                                   uint64_t stamp);
xgdr_attempt_t xgdr_queue_try_receive(xgdr_queue_t *queue, void *buffer, size_t bytes,
                                      uint64_t stamp);
int xgdr_channels_progress(void);
int xgdr_channel_find_stamp(xgdr_channel_t *channel, bool (*test)(uint64_t stamp, void *context),
                            void *context);
void xgdr_channel_set_quiet(xgdr_channel_t *channel, bool quiet);
void xgdr_channel_explain_failure(xgdr_channel_t *channel, xhd_reason_t *reason);
void xgdr_channel_break(xgdr_channel_t *channel);
void xgdr_channel_close(xgdr_channel_t *channel);
void xgdr_explain_staging(xhd_reason_t *reason);

/* After the transport has halted. */
void xgdr_channels_free(void);

#endif
