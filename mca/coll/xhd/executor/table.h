/* SPDX-License-Identifier: BSD-3-Clause */
/* The one table that maps a collective, its communicator and its size to tasks. */
#ifndef XHD_EXECUTOR_TABLE_H
#define XHD_EXECUTOR_TABLE_H

#include "mca/coll/xhd/task/task.h"

/* The tasks that every request starts with. The last of them chooses the rest. */
extern xhd_task_class_t *const xhd_first_tasks[];

/* Sets the request's path, from what all ranks share, so that their messages match. */
void xhd_table_look_up(xhd_request_t *request);

#endif
