/* SPDX-License-Identifier: BSD-3-Clause */
/* What the BTL and the chunk queues share: the rails, and the loop that polls them. */
#ifndef XGDR_NET_TRANSPORT_H
#define XGDR_NET_TRANSPORT_H

#include "mca/btl/xgdr/net/connect.h"
#include "mca/btl/xgdr/net/traffic.h"

/* Those that have been started. */
extern xgdr_fifo_t xgdr_rails;

typedef struct {
    xgdr_port_list_t list;
    xgdr_rail_t *rails[XGDR_MAX_RAILS];
} xgdr_rail_set_t;

bool xgdr_has_port(xhd_reason_t *why_not);

/* The `most` rails nearest to the GPU with this PCI bus id, or to this process's cores if it is
 * NULL, in the order of xgdr_order_nics(). Starts them at first use, and has opal_progress() poll
 * them from then on. */
bool xgdr_choose_rails(const char *gpu, int most, xgdr_rail_set_t *chosen, xhd_reason_t *why_not);

/* Returns the number of completions. */
int xgdr_poll_rails(void);

/* ---- Without the lock ---- */

int xgdr_progress(void);

/* Whether anybody has asked for rails. */
bool xgdr_transport_was_used(void);

/* The two steps of stopping. The first waits until other jobs have what was sent to them.
 * Between them, the faces free their memory. */
void xgdr_transport_halt(void);
void xgdr_transport_free(void);

#endif
