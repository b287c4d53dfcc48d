/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How ranks pool what they know during set-up, without waiting and without memory of its own. In
 * round k each tells the rank 2^k places on what it has heard so far, so news may arrive twice.
 */
#ifndef XHD_LINK_GOSSIP_H
#define XHD_LINK_GOSSIP_H

#include "mca/coll/xhd/link/link.h"
#include "mca/coll/xhd/schedule/schedule.h"

typedef struct {
    xhd_party_t party;
    void *known, *heard; /* the second is room for as much */
    size_t bytes;
    void (*merge)(void *known, const void *heard, size_t bytes);

    /* Zero at first. */
    int64_t distance;
    int outstanding;
    xhd_transfer_t transfers[2];
} xhd_gossip_t;

/* Returns true once `known` holds everyone's news, or would if the link had not failed. The caller
 * advances the link. */
bool xhd_gossip_advance(xhd_gossip_t *gossip, xhd_link_t *link);

#endif
