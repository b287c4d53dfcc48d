/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Allreduce of 16-bit floats, bit for bit against the tree. A sweep (support/sweep.h), in which
 * rank 0 gives every value in turn.
 */
#include <xhd.h>

#include "oracle.h"
#include "support/job.h"
#include "support/sweep.h"

struct pair {
    struct format format;
    enum half_op op;
};

static void input(const struct reduction *self, int rank, void *elements)
{
    const struct pair *pair = self->context;
    uint16_t *values = elements;
    for (size_t i = 0; i < self->count; i++) {
        const uint16_t first = i + job_random(self->seed, 0, 0);
        values[i] =
            rank ? oracle_partner(pair->format, first, job_random(self->seed, rank, i)) : first;
    }
}

static void combine(const struct reduction *self, void *left, const void *right)
{
    const struct pair *pair = self->context;
    uint16_t *a = left;
    const uint16_t *b = right;
    for (size_t i = 0; i < self->count; i++) {
        a[i] = oracle_step(pair->format, pair->op, a[i], b[i]);
    }
}

static void normalize(const struct reduction *self, void *elements)
{
    const struct pair *pair = self->context;
    uint16_t *values = elements;
    for (size_t i = 0; i < self->count; i++) {
        values[i] = oracle_normalize(pair->format, values[i]);
    }
}

static void check_all_pairs(const struct trial *trial)
{
    const MPI_Datatype types[] = {[FLOAT16] = xhd_type_float16(), [BFLOAT16] = xhd_type_bfloat16()};
    const MPI_Op ops[] = {[SUM] = xhd_op_sum(), [MIN] = xhd_op_min(), [MAX] = xhd_op_max()};
    for (enum half_type type = FLOAT16; type < HALF_TYPES; type++) {
        for (enum half_op op = SUM; op < HALF_OPS; op++) {
            const struct pair pair = {formats[type], op};
            const struct reduction reduction = {.type = types[type],
                                                .op = ops[op],
                                                .extent = sizeof(uint16_t),
                                                .count = trial->count,
                                                .seed = trial->seed,
                                                .input = input,
                                                .combine = combine,
                                                .normalize = normalize,
                                                .context = &pair,
                                                .group = trial->group};
            job_describe("%s, type %d, op %d", trial->description, type, op);
            tree_check(&reduction, trial->call, trial->comm);
        }
    }
}

int main(int argc, char **argv)
{
    static const struct check checks[] = {{"pairs", check_all_pairs}};
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
