/* SPDX-License-Identifier: BSD-3-Clause */
/* Every schedule that one rank of a communicator may need. */
#ifndef XHD_SCHEDULE_PLANS_H
#define XHD_SCHEDULE_PLANS_H

#include "mca/coll/xhd/schedule/placement.h"

typedef enum {
    XHD_ACROSS, /* between groups, after the on-node stage */
    XHD_NESTED, /* the same tree with links alone */
    XHD_FLAT,   /* the flat tree with links alone */
    XHD_PLAN_COUNT
} xhd_plan_t;

typedef struct {
    xhd_schedule_t schedules[XHD_FLOW_COUNT][XHD_PLAN_COUNT][XHD_ALGORITHM_COUNT];
    int width; /* the greatest of theirs, and at least 1; 0 unless all are made */
} xhd_plans_t;

/* `plans` is all zeroes. Returns false when out of memory; they are to be freed either way. */
bool xhd_plans_make(xhd_plans_t *plans, const xhd_placement_t *placement);
void xhd_plans_free(xhd_plans_t *plans);

/* Every rank that any of them talks to, in ascending order, for free(). NULL if out of memory. */
int *xhd_plans_list_peers(const xhd_plans_t *plans, const xhd_placement_t *placement, int *count);

#endif
