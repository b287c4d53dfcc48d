/* SPDX-License-Identifier: BSD-3-Clause */
/* coll_xhd_report: which paths ran on this rank and for how long, why a faster one did not, and
 * which calls went to Open MPI. */
#ifndef MCA_COLL_XHD_REPORT_H
#define MCA_COLL_XHD_REPORT_H

#include "mca/coll/xhd/coll_xhd_collectives.h"
#include "mca/coll/xhd/coll_xhd_params.h"
#include "mca/coll/xhd/request/arguments.h"
#include "mca/coll/xhd/request/path.h"
#include "mca/common/xhd/extension.h"

/* The memory, algorithm, transports and reducer. */
xhd_words_t mca_coll_xhd_report_words(const xhd_path_t *path);

static inline bool mca_coll_xhd_report_is_on(void)
{
    return mca_coll_xhd_params.report != MCA_COLL_XHD_REPORT_NONE;
}

/* Set while this thread is in a blocking call of a stock component. Such a call may make others,
 * whose time is part of its own. */
extern _Thread_local bool mca_coll_xhd_is_within_stock;

/* The start of a call, which is 0 within a stock component's. */
uint64_t mca_coll_xhd_report_clock(void);

/* These are for the end of a call. */
void mca_coll_xhd_report_count_path(mca_coll_xhd_collective_t collective, const xhd_path_t *path,
                                    size_t bytes, uint64_t start);
void mca_coll_xhd_report_count_local(bool on_device, size_t bytes, uint64_t start);
void mca_coll_xhd_report_count_stock(mca_coll_xhd_stock_t collective, bool is_inter, bool is_staged,
                                     uint64_t start);

/* Empty calls of xhd's own are left out. */
XHD_INLINE void mca_coll_xhd_report_count(mca_coll_xhd_collective_t collective,
                                          const xhd_path_t *path, const xhd_arguments_t *arguments,
                                          uint64_t start)
{
    if (!xhd_is_empty(arguments)) {
        mca_coll_xhd_report_count_path(
            collective, path, arguments->row != XHD_ROW_BARRIER ? arguments->bytes : 0, start);
    }
}

/* Prints to stderr, if this rank is to, and starts afresh. */
void mca_coll_xhd_report_print(void);

#endif
