/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The names of the calls, and the choice among them.
 */
#include "plan.h"

#include <string.h>

#include "job.h"

static const char *const names[COLLECTIVE_COUNT][FORM_COUNT] = {
    [ALLREDUCE] = {"allreduce", "iallreduce", "allreduce_init"},
    [REDUCE] = {"reduce", "ireduce"},
    [REDUCE_SCATTER] = {"reduce_scatter", "ireduce_scatter"},
    [REDUCE_SCATTER_BLOCK] = {"reduce_scatter_block", "ireduce_scatter_block"},
    [ALLGATHER] = {"allgather", "iallgather"},
    [ALLTOALL] = {"alltoall", "ialltoall"},
    [BCAST] = {"bcast", "ibcast"},
    [BARRIER] = {"barrier", "ibarrier"},
};

static const char all_calls[] =
    "allreduce,iallreduce,allreduce_init,reduce,ireduce,reduce_scatter,ireduce_scatter,"
    "reduce_scatter_block,ireduce_scatter_block,allgather,iallgather,bcast,ibcast,"
    "alltoall,ialltoall,barrier,ibarrier";

const char *plan_name(enum collective collective, enum form form)
{
    return names[collective][form];
}

size_t plan_choices(void)
{
    return job_list_length("calls", all_calls);
}

static struct plan named(const char *name)
{
    for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        for (enum form form = 0; form < FORM_COUNT; form++) {
            if (names[collective][form] && strcmp(names[collective][form], name) == 0) {
                return (struct plan){.collective = collective, .form = form};
            }
        }
    }
    job_fail(__FILE__, __LINE__, "'%s' is none of %s", name, all_calls);
}

struct plan plan_of(const struct trial *trial, size_t turn)
{
    struct plan plan = named(job_list_item("calls", all_calls, turn));
    plan.comm = trial->comm;
    plan.count = trial->count;
    plan.call = trial->call;
    plan.seed = job_random(trial->seed, 0, turn);
    plan.root = (uint16_t)job_random(plan.seed, 0, 0);
    plan.arithmetic = arithmetic_parse(job_list_item("ops", "sum", job_random(plan.seed, 0, 1)));
    const char *shape = job_list_item("shapes", "floats", job_random(plan.seed, 0, 2));
    plan.structs = strcmp(shape, "structs") == 0;
    REQUIRE(plan.structs || strcmp(shape, "floats") == 0, "'%s' is not floats or structs", shape);
    return plan;
}

struct plan plan_with_request(const struct trial *trial, size_t turn)
{
    struct plan plan = plan_of(trial, turn);
    plan.form = plan.form == BLOCKING ? NONBLOCKING : plan.form;
    return plan;
}
