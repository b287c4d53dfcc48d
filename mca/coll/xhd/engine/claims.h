/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * coll_xhd_check_args. Before a call each rank says what it was given. Merging keeps the least and
 * the greatest claim about each argument, so all ranks come to the same verdict.
 */
#ifndef XHD_ENGINE_CLAIMS_H
#define XHD_ENGINE_CLAIMS_H

#include "mca/coll/xhd/engine/operation.h"

#define XHD_CLAIMED_ARGUMENTS 6

typedef struct {
    uint64_t value;
    int rank; /* in MPI_COMM_WORLD, or -1 for a rank that goes along with any value */
    char text[84];
} xhd_claim_t;

typedef struct {
    xhd_claim_t extremes[XHD_CLAIMED_ARGUMENTS][2];
} xhd_claims_t;

void xhd_claims_make(xhd_claims_t *claims, const xhd_arguments_t *arguments, int ranks);
void xhd_claims_merge(void *known, const void *heard, size_t bytes);

/* Prints the first disagreement and returns its error class, or returns OMPI_SUCCESS. */
int xhd_claims_judge(const xhd_claims_t *claims, const char *collective, const char *communicator);

#endif
