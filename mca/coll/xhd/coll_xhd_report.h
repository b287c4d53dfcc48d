/* SPDX-License-Identifier: BSD-3-Clause */
/* coll_xhd_report: which paths ran on this rank, and why a faster one did not. */
#ifndef MCA_COLL_XHD_REPORT_H
#define MCA_COLL_XHD_REPORT_H

#include "mca/coll/xhd/coll_xhd_collectives.h"
#include "mca/coll/xhd/request/arguments.h"
#include "mca/coll/xhd/request/path.h"
#include "mca/common/xhd/extension.h"

/* The memory, algorithm, transports and reducer. */
xhd_words_t mca_coll_xhd_report_words(const xhd_path_t *path);

/* Empty calls are left out. */
void mca_coll_xhd_report_count(mca_coll_xhd_collective_t collective, const xhd_path_t *path,
                               const xhd_arguments_t *arguments);

/* Prints to stderr, if this rank is to, and starts afresh. */
void mca_coll_xhd_report_print(void);

#endif
