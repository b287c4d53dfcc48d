/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Races values of one setting against the present one, each on a communicator of its own. All of
 * this is collective, and all ranks get the same answers.
 */
#ifndef TUNE_TRIAL_H
#define TUNE_TRIAL_H

#include "tools/bench/call.h"
#include "tools/plugin.h"

#define MOST_SETTINGS 8
#define MOST_VALUES 12

typedef struct {
    const xhd_extension_t *plugin;
    xhd_setting_t chosen[MOST_SETTINGS]; /* so far, over the job's */
    int chosen_count;
    void (*tick)(void); /* a few times in each race */
} tuning_t;

typedef struct {
    const char *name;
    int64_t values[MOST_VALUES];
    int value_count;
    unsigned kinds;           /* a bit for each kind of collective that the setting affects */
    size_t shortest, longest; /* bytes of all blocks together; sizes double from one to the other */
    memory_kind_t memory;
    double seconds;
} trial_t;

typedef struct {
    int winner;  /* an index into the values, or -1 if none is clearly better */
    double gain; /* the winner's speed-up, by geometric mean over the collectives and sizes */
} verdict_t;

/* A winner has won twice, and is slower beyond noise in no collective and at no size. A result that
 * differs in any bit ends the job. */
verdict_t trial_run(const tuning_t *tuning, const trial_t *trial);

#endif
