/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Float sums, checked bit for bit against the tree. Every scenario is a sweep (support/sweep.h).
 */
#include <stdlib.h>

#include "support/job.h"
#include "support/sweep.h"

/* Calls with no pause between them, so that a fast rank is a whole call ahead of a slow one. */
static void check_burst(const struct trial *trial)
{
    enum {
        CALLS = 40
    };
    struct reduction sums[CALLS];
    struct buffer buffers[CALLS];
    for (size_t i = 0; i < CALLS; i++) {
        sums[i] = trial_float_sum(trial);
        sums[i].seed = trial->seed * CALLS + i;
        sums[i].count = 1 + job_random(trial->seed, 0, i) % (i % 2 ? trial->count : 20);
        void *input = tree_input(&sums[i], trial->rank);
        buffers[i] = buffer_new(trial->call.receive, sums[i].count * sizeof(float), input);
        free(input);
    }
    for (size_t i = 0; i < CALLS; i++) {
        MPI_Allreduce(MPI_IN_PLACE, buffers[i].data, (int)sums[i].count, MPI_FLOAT, MPI_SUM,
                      trial->comm);
    }
    for (size_t i = 0; i < CALLS; i++) {
        tree_expect(&sums[i], &buffers[i], trial->comm);
        buffer_free(&buffers[i]);
    }
}

static void check_floats(const struct trial *trial, float mine, float expected)
{
    trial_check_constant(trial, trial_float_sum(trial), &mine, &expected);
}

static void check_rank_sum(const struct trial *trial)
{
    int total = trial->ranks * (trial->ranks + 1) / 2;
    check_floats(trial, (float)(trial->rank + 1), (float)total);
}

/* Each pair of neighbours rounds its 1 away. Left to right gives 1, and farthest first gives 2. */
static void check_cancellation(const struct trial *trial)
{
    const float inputs[] = {1e8F, 1, -1e8F, 1};
    REQUIRE(trial->ranks == LENGTH(inputs), "this needs four ranks");
    check_floats(trial, inputs[trial->rank], 0);
}

static int same_pointer_twice(const void *send, void *receive, int count, MPI_Datatype type,
                              MPI_Op op, MPI_Comm comm)
{
    REQUIRE(send == MPI_IN_PLACE && count == 1, "this needs in_place=1 and counts=1");
    return MPI_Allreduce(receive, receive, count, type, op, comm);
}

static void check_aliased(const struct trial *trial)
{
    struct trial aliased = *trial;
    aliased.call.allreduce = same_pointer_twice;
    trial_check_float_sum(&aliased);
}

int main(int argc, char **argv)
{
    static const struct check checks[] = {
        {"random", trial_check_float_sum}, {"bursts", check_burst},
        {"rank_sums", check_rank_sum},     {"cancellation", check_cancellation},
        {"aliased", check_aliased},
    };
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
