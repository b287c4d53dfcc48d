/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Each collective by itself, checked bit for bit. Every scenario is a sweep (support/sweep.h) that
 * also takes the options of support/plan.h, and:
 *
 *   rounds=N   how often `each` goes through the calls, with other roots, ops and shapes (1)
 */
#include "support/job.h"
#include "support/operation.h"

static void check_each(const struct trial *trial)
{
    for (size_t turn = 0; turn < plan_choices() * (size_t)job_number("rounds", 1); turn++) {
        operation_run(plan_of(trial, turn));
    }
}

static void check_every_root(const struct trial *trial)
{
    for (size_t turn = 0; turn < plan_choices() * (size_t)trial->ranks; turn++) {
        struct plan plan = plan_of(trial, turn);
        plan.root = (int)(turn / plan_choices());
        operation_run(plan);
    }
}

/* With no pause between calls, a rank that needs nothing from the others runs far ahead of them. */
static void check_bursts(const struct trial *trial)
{
    enum {
        BURST = 24
    };
    for (size_t choice = 0; choice < plan_choices(); choice++) {
        struct operation *operations[BURST];
        for (size_t i = 0; i < BURST; i++) {
            struct plan plan = plan_of(trial, choice + i * plan_choices());
            plan.root = (int)(i / (BURST / 2));
            operations[i] = operation_new(plan);
        }
        job_dawdle(trial->seed + choice, 2000);
        for (size_t i = 0; i < BURST; i++) {
            operation_start(operations[i]);
        }
        for (size_t i = 0; i < BURST; i++) {
            operation_finish(operations[i]);
            operation_free(operations[i]);
        }
    }
}

static void each(void)
{
    sweep(check_each);
}

static void every_root(void)
{
    sweep(check_every_root);
}

static void bursts(void)
{
    sweep(check_bursts);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"each", each},
                                                {"every_root", every_root},
                                                {"bursts", bursts},
                                                {"find_hosts", arithmetic_find_hosts}};
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
