/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Setting up a link over xgdr's chunk queues. All ranks take these steps together, and agree after
 * each that all may go on. A step that starts transfers counts them in `outstanding`.
 */
#ifndef XHD_LINK_XGDR_H
#define XHD_LINK_XGDR_H

#include "mca/coll/xhd/link/link.h"

/* `peers` are in ascending order, and each names this rank in turn; there are never more than
 * `transfers` under way. If it succeeds, xhd_link_close() must follow some time. */
bool xhd_xgdr_link_init(xhd_link_t *link, struct ompi_communicator_t *comm, const int *peers,
                        int peer_count, size_t transfers, xhd_reason_t *why_not);

void xhd_xgdr_swap_addresses(xhd_link_t *link, xhd_link_t *over, int *outstanding);

bool xhd_xgdr_open_queues(xhd_link_t *link, xhd_reason_t *why_not);

/* Swaps a byte with each peer, since ports that look as if they reach each other need not. The
 * link's status then tells. */
void xhd_xgdr_probe(xhd_link_t *link, int *outstanding);

#endif
