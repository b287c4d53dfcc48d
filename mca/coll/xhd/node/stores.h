/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a rank writes what a peer will read. If their cores share a cache, the peer is fastest
 * reading it from there. If not, each line's trip between the caches takes up to three times as
 * long as writing it to memory with non-temporal stores and reading it back.
 *
 * The topology does not tell which it is, since ranks may be unbound and virtual cores move. So now
 * and then a rank writes half of a piece in each way, and keeps to the faster.
 */
#ifndef XHD_NODE_STORES_H
#define XHD_NODE_STORES_H

#include "mca/coll/xhd/node/peer.h"
#include "mca/coll/xhd/reduce/host_kernels.h"

/* Shorter writes are over before the fence that non-temporal stores need. */
#define XHD_SHORTEST_STREAMED 1024

/* On return, a store with release publishes the bytes. */
void xhd_write_for_peer(xhd_peer_t *peer, const xhd_host_kernels_t *host, char *to,
                        const char *from, size_t bytes);

#endif
