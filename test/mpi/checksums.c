/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Prints checksums of reductions whose bits depend on the order of their operands, for comparison
 * with those that a released xhd gave. A change to the input makes test/data/checksums.txt useless.
 * Each line has the reduction, the count, and a checksum over all ranks for each call.
 *
 *   layouts=PLACE   where the buffers are, as for place_parse (host)
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/buffer.h"
#include "support/job.h"

enum call {
    ALLREDUCE,
    IALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    CALLS
};

struct reduction {
    const char *name;
    MPI_Datatype type;
    MPI_Op op;
    size_t word;                     /* bytes in each number of an element */
    uint64_t (*draw)(uint64_t bits); /* makes a number of random bits */
};

/* Either sign, and magnitudes from 1/256 to 256, so that no product leaves the normal range. */
static uint64_t draw_float(uint64_t bits)
{
    return (bits & 0x807fffff) | (119 + (bits >> 32) % 16) << 23;
}

static uint64_t draw_double(uint64_t bits)
{
    return (bits & 0x800fffffffffffff) | (1015 + (bits >> 52) % 16) << 52;
}

/* The two zeroes compare equal, so the order decides which of them a maximum is. */
static uint64_t draw_zero(uint64_t bits)
{
    return bits & 0x80000000;
}

static uint64_t draw_integer(uint64_t bits)
{
    return bits;
}

/* Commutative, but not associative. */
static void blend(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++) {
        uint32_t sum = ((uint32_t *)left)[i] + ((uint32_t *)right)[i];
        ((uint32_t *)right)[i] = sum ^ sum >> 7;
    }
}

/* Neither commutative nor associative. */
static void tangle(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++) {
        ((uint32_t *)right)[i] = 3 * ((uint32_t *)left)[i] + 5 * ((uint32_t *)right)[i];
    }
}

/* Makes the call, and returns the number of elements that this rank gets. */
static int make_call(enum call call, const struct reduction *how, const void *in, void *out,
                     int count)
{
    const int block = count / job_size, root = job_size - 1;
    MPI_Request request = MPI_REQUEST_NULL;
    int *counts = NULL;
    switch (call) {
    case ALLREDUCE:
        MPI_Allreduce(in, out, count, how->type, how->op, MPI_COMM_WORLD);
        return count;
    case IALLREDUCE:
        MPI_Iallreduce(in, out, count, how->type, how->op, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        return count;
    case REDUCE:
        MPI_Reduce(in, out, count, how->type, how->op, root, MPI_COMM_WORLD);
        return job_rank == root ? count : 0;
    case REDUCE_SCATTER:
        counts = job_alloc((size_t)job_size * sizeof *counts);
        counts[0] = count / 3;
        counts[root] += count - count / 3;
        MPI_Reduce_scatter(in, out, counts, how->type, how->op, MPI_COMM_WORLD);
        count = counts[job_rank];
        free(counts);
        return count;
    default:
        MPI_Reduce_scatter_block(in, out, block, how->type, how->op, MPI_COMM_WORLD);
        return block;
    }
}

/* Passed from rank to rank, so the last one returns the checksum of all results. */
static uint32_t checksum_of(const uint32_t *words, size_t count)
{
    uint64_t own = 0;
    for (size_t i = 0; i < count; i++) {
        own = (own ^ own >> 29 ^ words[i]) * 0x9e3779b97f4a7c15U;
    }
    uint64_t all = 0;
    int before = job_rank > 0 ? job_rank - 1 : MPI_PROC_NULL;
    int after = job_rank + 1 < job_size ? job_rank + 1 : MPI_PROC_NULL;
    MPI_Recv(&all, 1, MPI_UINT64_T, before, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    all = job_random(all, 0, own);
    MPI_Send(&all, 1, MPI_UINT64_T, after, 0, MPI_COMM_WORLD);
    return (uint32_t)all;
}

static void print_line(const struct reduction *how, int count)
{
    int size = 0;
    MPI_Type_size(how->type, &size);
    size_t bytes = (size_t)count * (size_t)size;
    char *input = job_alloc(bytes);
    for (size_t at = 0; at < bytes; at += how->word) {
        uint64_t number = how->draw(job_random((uint64_t)count, (uint64_t)job_rank, at));
        memcpy(input + at, &number, how->word);
    }
    struct place place = place_parse(job_option("layouts", "host"));
    struct buffer in = buffer_new(place, bytes, input);
    uint32_t sums[CALLS];
    for (enum call call = 0; call < CALLS; call++) {
        struct buffer out = buffer_new(place, bytes, NULL);
        size_t length = (size_t)make_call(call, how, in.data, out.data, count);
        uint32_t *result = buffer_fetch(&out);
        sums[call] = checksum_of(result, length * (size_t)size / sizeof *result);
        free(result);
        buffer_free(&out);
    }
    if (job_rank == job_size - 1) {
        printf("%s %d %08x %08x %08x %08x %08x\n", how->name, count, sums[ALLREDUCE],
               sums[IALLREDUCE], sums[REDUCE], sums[REDUCE_SCATTER], sums[REDUCE_SCATTER_BLOCK]);
    }
    buffer_free(&in);
    free(input);
}

int main(int argc, char **argv)
{
    job_start(argc, argv);
    MPI_Op commutative = MPI_OP_NULL;
    MPI_Op ordered = MPI_OP_NULL;
    MPI_Op_create(blend, 1, &commutative);
    MPI_Op_create(tangle, 0, &ordered);
    const struct reduction reductions[] = {
        {"float_sum", MPI_FLOAT, MPI_SUM, sizeof(float), draw_float},
        {"double_sum", MPI_DOUBLE, MPI_SUM, sizeof(double), draw_double},
        {"float_prod", MPI_FLOAT, MPI_PROD, sizeof(float), draw_float},
        {"complex_prod", MPI_C_FLOAT_COMPLEX, MPI_PROD, sizeof(float), draw_float},
        {"max_of_zeroes", MPI_FLOAT, MPI_MAX, sizeof(float), draw_zero},
        {"commutative_op", MPI_UINT32_T, commutative, sizeof(uint32_t), draw_integer},
        {"ordered_op", MPI_UINT32_T, ordered, sizeof(uint32_t), draw_integer},
    };
    const int counts[] = {11, 4099, 300007};
    for (size_t i = 0; i < LENGTH(reductions) * LENGTH(counts); i++) {
        print_line(&reductions[i / LENGTH(counts)], counts[i % LENGTH(counts)]);
    }
    MPI_Op_free(&commutative);
    MPI_Op_free(&ordered);
    return MPI_Finalize();
}
