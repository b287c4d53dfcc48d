/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The tests' oracle. Each rank rebuilds every rank's input from the seed and combines them as
 *
 *     tree(first, n) = tree(first, left) op tree(first + left, n - left)
 *
 * with `left` the largest power of two below n: first within each group, then across the groups.
 */
#include "tree.h"

#include <stdlib.h>
#include <string.h>

#include "job.h"

static void float_input(const struct reduction *self, int rank, void *elements)
{
    uint32_t *words = elements;
    for (size_t i = 0; i < self->count; i++) {
        /* Any sign and fraction, and one of eight exponents: close enough that no rank's share is
         * rounded away, and far enough apart that most sums round. */
        uint32_t bits = (uint32_t)job_random(self->seed, (uint64_t)rank, i);
        words[i] = (bits & 0x83ffffffU) | 0x40000000U;
    }
}

static void float_add(const struct reduction *self, void *left, const void *right)
{
    float *sums = left;
    const float *terms = right;
    for (size_t i = 0; i < self->count; i++) {
        sums[i] += terms[i];
    }
}

struct reduction tree_float_sum(size_t count, uint64_t seed)
{
    return (struct reduction){.type = MPI_FLOAT,
                              .op = MPI_SUM,
                              .extent = sizeof(float),
                              .count = count,
                              .seed = seed,
                              .input = float_input,
                              .combine = float_add};
}

int *tree_groups(int ranks, int node_size)
{
    int *group = job_alloc((size_t)ranks * sizeof *group);
    for (int rank = 0; rank < ranks; rank++) {
        group[rank] = rank - rank % node_size;
    }
    return group;
}

/* Joining neighbours at distance 1, 2, 4 and so on builds the tree above. Frees all but the root.
 */
static void *fold(const struct reduction *reduction, void **leaves, int count)
{
    for (int distance = 1; distance < count; distance *= 2) {
        for (int left = 0; left + distance < count; left += 2 * distance) {
            reduction->combine(reduction, leaves[left], leaves[left + distance]);
            free(leaves[left + distance]);
        }
    }
    return leaves[0];
}

void *tree_input(const struct reduction *reduction, int rank)
{
    void *elements = job_alloc(reduction->count * reduction->extent);
    reduction->input(reduction, rank, elements);
    return elements;
}

void *tree_result(const struct reduction *reduction, int ranks)
{
    void **members = (void **)job_alloc((size_t)ranks * sizeof(void *));
    void **groups = (void **)job_alloc((size_t)ranks * sizeof(void *));
    int group_count = 0;
    for (int lowest = 0; lowest < ranks; lowest++) {
        int member_count = 0;
        for (int rank = lowest; rank < ranks; rank++) {
            if ((reduction->group ? reduction->group[rank] : 0) == lowest) {
                members[member_count++] = tree_input(reduction, rank);
            }
        }
        if (member_count > 0) {
            groups[group_count++] = fold(reduction, members, member_count);
        }
    }
    void *result = fold(reduction, groups, group_count);
    free((void *)members);
    free((void *)groups);
    return result;
}

/* `before` is what the buffer held before the call, or NULL to let its gaps hold anything. */
static void expect(const struct reduction *reduction, const struct buffer *result,
                   const char *before, MPI_Comm comm)
{
    int ranks = 0;
    MPI_Comm_size(comm, &ranks);
    char *found = buffer_fetch(result);
    char *expected = tree_result(reduction, ranks);
    for (size_t i = 0; reduction->is_gap && i < result->bytes; i++) {
        if (reduction->is_gap(reduction, i % reduction->extent)) {
            expected[i] = (before ? before : found)[i];
        }
    }
    if (reduction->normalize) {
        reduction->normalize(reduction, found);
        reduction->normalize(reduction, expected);
    }
    bytes_expect(found, expected, result->bytes, "result");
    free(found);
    free(expected);
}

void tree_expect(const struct reduction *reduction, const struct buffer *result, MPI_Comm comm)
{
    expect(reduction, result, NULL, comm);
}

int tree_try(const struct reduction *reduction, struct call call, MPI_Comm comm)
{
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    size_t bytes = reduction->count * reduction->extent;
    void *input = tree_input(reduction, rank);
    struct buffer receive = buffer_new(call.receive, bytes, call.in_place ? input : NULL);
    struct buffer send = call.in_place ? (struct buffer){0} : buffer_new(call.send, bytes, input);
    void *before = reduction->is_gap ? buffer_fetch(&receive) : NULL;

    int status = (call.allreduce ? call.allreduce : MPI_Allreduce)(
        call.in_place ? MPI_IN_PLACE : send.data, receive.data, (int)reduction->count,
        reduction->type, reduction->op, comm);

    if (status == MPI_SUCCESS) {
        expect(reduction, &receive, before, comm);
    }
    if (!call.in_place) {
        buffer_expect(&send, input, "send buffer");
    }
    buffer_free(&send);
    buffer_free(&receive);
    free(before);
    free(input);
    return status;
}

void tree_check(const struct reduction *reduction, struct call call, MPI_Comm comm)
{
    int status = tree_try(reduction, call, comm);
    REQUIRE(status == MPI_SUCCESS, "MPI_Allreduce returned error %d", status);
}
