/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the tasks of one request, over several segments at once. */
#ifndef XHD_EXECUTOR_PIPELINE_H
#define XHD_EXECUTOR_PIPELINE_H

#include "mca/coll/xhd/task/task.h"

#define XHD_MAX_TASKS 5

/* All zeroes is an empty one, and so is one whose request has finished. */
typedef struct {
    xhd_stall_t stall;
    size_t segments;
    int count;
    xhd_task_t tasks[XHD_MAX_TASKS]; /* those that run now */
} xhd_pipeline_t;

typedef enum {
    XHD_WAITING,
    XHD_MOVED,
    XHD_FINISHED /* the request has its status */
} xhd_headway_t;

/* Only the program's threads end a request that has failed. */
xhd_headway_t xhd_pipeline_advance(xhd_pipeline_t *pipeline, xhd_request_t *request);

static inline bool xhd_pipeline_is_setting_up(const xhd_pipeline_t *pipeline)
{
    return pipeline->count > 0 && pipeline->tasks[0].class->sets_up;
}

#endif
