/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How ranks agree at set-up, over a channel and without waiting. It is a dissemination: in round k
 * each sends all that it knows to the rank 2^k places on, so `merge` may be given a value twice.
 */
#ifndef XHD_CHANNEL_AGREEMENT_H
#define XHD_CHANNEL_AGREEMENT_H

#include "mca/coll/xhd/algorithm/placement.h"
#include "mca/coll/xhd/channel/channel.h"

typedef struct {
    xhd_group_t group;
    void *known, *received; /* the second is room for as much */
    size_t bytes;
    void (*merge)(void *known, const void *received);

    /* Zero at first. */
    int64_t distance;
    int outstanding;
} xhd_agreement_t;

/* Returns true once `known` is the merger of all ranks' values, and never if the sequence has
 * failed. The caller advances the channel. */
bool xhd_agreement_advance(xhd_agreement_t *agreement, xhd_channel_t *channel);

#endif
