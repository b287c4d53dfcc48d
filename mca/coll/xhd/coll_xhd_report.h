/* SPDX-License-Identifier: BSD-3-Clause */
/* coll_xhd_report: which paths ran on this rank, and why a faster one did not. */
#ifndef MCA_COLL_XHD_REPORT_H
#define MCA_COLL_XHD_REPORT_H

#include "mca/coll/xhd/coll_xhd_collectives.h"
#include "mca/coll/xhd/engine/operation.h"
#include "mca/coll/xhd/xhd_extension.h"

/* The memory, algorithm, transports and place. */
xhd_words_t mca_coll_xhd_report_words(const xhd_path_t *path);

void mca_coll_xhd_report_count(mca_coll_xhd_collective_t collective, const xhd_path_t *path,
                               size_t bytes);

/* Prints to stderr, if this rank is to, and starts afresh. */
void mca_coll_xhd_report_print(void);

#endif
