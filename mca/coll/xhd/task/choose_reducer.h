/* SPDX-License-Identifier: BSD-3-Clause */
/* What decides where a request reduces, for those who must know beside xhd_task_choose_reducer. */
#ifndef XHD_TASK_CHOOSE_REDUCER_H
#define XHD_TASK_CHOOSE_REDUCER_H

#include "mca/coll/xhd/request/request.h"

/* Whether the first rank would reduce for all, if so many took turns on one GPU. */
bool xhd_goes_direct(const xhd_request_t *request, int taking_turns);

/* Whether device buffers would be reduced on the GPUs, if no rank objected. */
bool xhd_would_reduce_on_device(const xhd_request_t *request, int taking_turns);

void xhd_reduce_on_host_after_all(xhd_request_t *request);

#endif
