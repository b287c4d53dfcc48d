/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The channel over btl/xgdr's chunk queues. The queue to a peer opens at first use, when the two
 * ranks swap addresses over the PML.
 *
 * A new channel is on trial: a fault then leaves the sequence alone and only refuses the channel.
 */
#ifndef XHD_CHANNEL_XGDR_H
#define XHD_CHANNEL_XGDR_H

#include "mca/coll/xhd/channel/channel.h"

/* Whether xgdr should take the PML's place, unless the user says which. Always gives the reason. */
bool xhd_xgdr_is_preferred(xhd_reason_t *reason);

/* Whether xhd_xgdr_open() would find a port. */
bool xhd_xgdr_has_port(xhd_reason_t *why_not);

/* Local. Loads xgdr if the selection of BTLs has left it out. NULL if there is no xgdr that works.
 */
xhd_channel_t *xhd_xgdr_open(xhd_channel_t *pml, xhd_reason_t *why_not);

/* The trial's two steps, which both ranks of a pair take, and which count their transfers in
 * `outstanding`. Opening a queue twice does no harm. Probing sends several packets each way on all
 * that are open, since ports that look as if they reach each other need not. */
void xhd_xgdr_open_queue(xhd_channel_t *channel, int rank, int *outstanding);
void xhd_xgdr_probe(xhd_channel_t *channel, int *outstanding);

/* Once a step's transfers are done: whether the trial has gone well so far. */
bool xhd_xgdr_has_passed(xhd_channel_t *channel, xhd_reason_t *why_not);

void xhd_xgdr_end_trial(xhd_channel_t *channel);

/* Does for the channel what opal_progress() would, at any thread level and in any thread. Returns
 * whether anything moved. */
bool xhd_xgdr_progress(xhd_channel_t *channel);

/* No transfer is under way on it, or on its PML channel. Accepts NULL. */
void xhd_xgdr_close(xhd_channel_t *channel);

#endif
