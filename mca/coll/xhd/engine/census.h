/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the ranks tell each other first: their settings, and the runs in which they lie on hosts.
 * Every figure is merged by taking the greatest, so a least one is given negated.
 */
#ifndef XHD_ENGINE_CENSUS_H
#define XHD_ENGINE_CENSUS_H

#include "mca/coll/xhd/engine/team.h"

typedef struct {
    int64_t settings[XHD_MAX_COMMON_SETTINGS][2];
    int64_t longest_run, shortest_full_run; /* the last run may be short */
    int64_t scattered;                      /* some host has several runs */
} xhd_census_t;

void xhd_census_take(xhd_census_t *census, const xhd_team_t *team);
void xhd_census_merge(void *known, const void *heard, size_t bytes);

/* Prints the first that differs. */
bool xhd_census_settings_agree(const xhd_census_t *census, const xhd_settings_t *settings);

/* As in xhd_layout_t, or 0 if the layout needs a table. */
int xhd_census_per_host(const xhd_census_t *census);

#endif
