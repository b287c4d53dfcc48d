/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The short path runs a blocking call on dense host buffers in a straight line, with no request: at
 * 200 ns a call there is no time for tasks. It sends the same messages as they would, so ranks need
 * not agree on taking it. Both functions return false if the call is not for them.
 */
#ifndef XHD_EXECUTOR_SHORT_PATH_H
#define XHD_EXECUTOR_SHORT_PATH_H

#include "mca/coll/xhd/request/arguments.h"
#include "mca/coll/xhd/request/comm.h"
#include "mca/coll/xhd/request/path.h"

/* Within a node, any call that is short or goes by pairs; across nodes, a short allreduce. Errors
 * go to the sequence. */
bool xhd_short_path(xhd_comm_t *comm, const xhd_arguments_t *arguments, xhd_path_t *path);

/* On a communicator of one rank. It changes nothing that another thread could be using. */
bool xhd_short_path_alone(const xhd_comm_t *comm, const xhd_arguments_t *arguments,
                          xhd_path_t *path);

#endif
