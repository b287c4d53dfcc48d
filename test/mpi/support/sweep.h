/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Runs a check for every combination of these options, each a comma-separated list:
 *
 *   splits    K parts the first K ranks from the rest, and reverses both (default: no split)
 *   layouts   SEND[:RECEIVE][/...]: places as for place_parse, dealt to the ranks in turn (host)
 *   counts    N or FIRST-LAST (1)
 *   in_place  0 or 1 (0,1)
 *
 * The option node_size tells the oracle how xhd groups the ranks (default: one group).
 */
#ifndef TEST_SWEEP_H
#define TEST_SWEEP_H

#include "tree.h"

struct trial {
    MPI_Comm comm;
    int rank;
    int ranks;
    const int *group; /* for struct reduction */
    size_t count;
    uint64_t seed; /* new for each trial, so that an earlier result is never right again */
    struct call call;
    char description[128];
};

struct check {
    const char *name;
    void (*run)(const struct trial *trial);
};

void sweep(void (*check)(const struct trial *trial));

/* As job_main, for a program whose every scenario is the sweep of one check. */
int sweep_main(int argc, char **argv, const struct check *checks, size_t count);

/* The trial's float sum, ready for tree_check. */
struct reduction trial_float_sum(const struct trial *trial);
void trial_check_float_sum(const struct trial *trial);

/* Every element of this rank's input is `mine`, and every element of the result must be `expected`.
 * The reduction gives the type and op; its arithmetic is not used. */
void trial_check_constant(const struct trial *trial, struct reduction reduction, const void *mine,
                          const void *expected);

#endif
