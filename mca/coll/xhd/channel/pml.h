/* SPDX-License-Identifier: BSD-3-Clause */
/* The channel over Open MPI's point-to-point layer, which is only ever given host memory. */
#ifndef XHD_CHANNEL_PML_H
#define XHD_CHANNEL_PML_H

#include "mca/coll/xhd/channel/channel.h"
#include "mca/coll/xhd/channel/drain.h"
#include "mca/coll/xhd/channel/pml_headers.h"

#define XHD_PML_TAGS 3

/* The pieces of one transfer that are posted at once. */
#define XHD_PML_WINDOW 16

typedef struct {
    xhd_channel_t super;
    xhd_headers_t headers;
    int payload_tag;
    struct xhd_pml_peer *peers; /* one for each rank, from the first long transfer */
    xhd_drain_t drain;
} xhd_pml_t;

/* Uses the tags from `tag` down. */
void xhd_pml_init(xhd_pml_t *pml, xhd_sequence_t *sequence, int tag);

/* Tells a rank that the sequence has failed, without waiting. */
void xhd_pml_announce_failure(xhd_pml_t *pml, int rank);

/* After a failure: from now on, whatever peers send is received and dropped. */
void xhd_pml_drain(xhd_pml_t *pml);

void xhd_pml_close(xhd_pml_t *pml);

#endif
