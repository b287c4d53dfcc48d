/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The names of the calls, and the choice among them.
 */
#include "plan.h"

#include <string.h>

#include "job.h"

#define FORMS(name)                     \
    {                                   \
#name, "i" #name, #name "_init" \
    }

static const char *const names[COLLECTIVE_COUNT][FORM_COUNT] = {
    [ALLREDUCE] = FORMS(allreduce),
    [REDUCE] = FORMS(reduce),
    [SCAN] = FORMS(scan),
    [EXSCAN] = FORMS(exscan),
    [REDUCE_SCATTER] = FORMS(reduce_scatter),
    [REDUCE_SCATTER_BLOCK] = FORMS(reduce_scatter_block),
    [ALLGATHER] = FORMS(allgather),
    [ALLGATHERV] = FORMS(allgatherv),
    [GATHER] = FORMS(gather),
    [GATHERV] = FORMS(gatherv),
    [SCATTER] = FORMS(scatter),
    [SCATTERV] = FORMS(scatterv),
    [ALLTOALL] = FORMS(alltoall),
    [ALLTOALLV] = FORMS(alltoallv),
    [ALLTOALLW] = FORMS(alltoallw),
    [BCAST] = FORMS(bcast),
    [BARRIER] = FORMS(barrier),
};

const char *plan_name(enum collective collective, enum form form)
{
    return names[collective][form];
}

size_t plan_choices(void)
{
    return job_option("calls", NULL) ? job_list_length("calls", "") : COLLECTIVE_COUNT * FORM_COUNT;
}

struct plan plan_parse(const char *name)
{
    for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        for (enum form form = 0; form < FORM_COUNT; form++) {
            if (strcmp(names[collective][form], name) == 0) {
                return (struct plan){.collective = collective, .form = form};
            }
        }
    }
    job_fail(__FILE__, __LINE__, "'%s' is no call, such as gatherv, igatherv or gatherv_init",
             name);
}

static size_t place_among(const char *const choices[3], const char *name)
{
    for (size_t i = 0; i < 3; i++) {
        if (strcmp(choices[i], name) == 0) {
            return i;
        }
    }
    job_fail(__FILE__, __LINE__, "'%s' is not %s, %s or %s", name, choices[0], choices[1],
             choices[2]);
}

enum form plan_parse_form(const char *name)
{
    static const char *const forms[] = {"blocking", "nonblocking", "persistent"};
    return (enum form)place_among(forms, name);
}

struct plan plan_of(const struct trial *trial, size_t turn)
{
    static const char *const records[] = {"floats", "bytes", "structs"};
    struct plan plan = plan_parse(job_list_item(
        "calls", names[turn / FORM_COUNT % COLLECTIVE_COUNT][turn % FORM_COUNT], turn));
    plan.comm = trial->comm;
    plan.count = trial->count;
    plan.call = trial->call;
    plan.seed = job_random(trial->seed, 0, turn);
    plan.root = (uint16_t)job_random(plan.seed, 0, 0);
    plan.arithmetic = arithmetic_parse(job_list_item("ops", "sum", job_random(plan.seed, 0, 1)));
    const char *shape = job_list_item("shapes", "floats", job_random(plan.seed, 0, 2));
    plan.record = (enum record)place_among(records, shape);
    return plan;
}

struct plan plan_with_request(const struct trial *trial, size_t turn)
{
    struct plan plan = plan_of(trial, turn);
    plan.form = plan.form == BLOCKING ? NONBLOCKING : plan.form;
    return plan;
}
