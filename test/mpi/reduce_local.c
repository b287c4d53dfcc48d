/* SPDX-License-Identifier: BSD-3-Clause
 *
 * MPI_Reduce_local on `count` elements, with the buffers in the places that the options `in` and
 * `inout` name.
 */
#include <mpi.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "late_write.h"
#include "support/job.h"

struct kind {
    MPI_Datatype type;
    MPI_Op op;
    size_t extent;
    void (*fill)(void *element, int value);
    void (*combine)(const void *in, void *inout);
};

static void reduce(const struct kind *kind, uint64_t seed)
{
    const size_t count = job_number("count", 5000), bytes = count * kind->extent;
    char *left = memset(job_alloc(bytes), 0x11, bytes),
         *right = memset(job_alloc(bytes), 0x22, bytes);

    for (size_t i = 0; i < count; i++) {
        kind->fill(left + i * kind->extent, (int)(job_random(seed, 0, i) % 256));
        kind->fill(right + i * kind->extent, (int)(job_random(seed, 1, i) % 256));
    }
    struct buffer in = buffer_new(place_parse(job_option("in", "device")), bytes, NULL);
    struct buffer twin = buffer_new(in.place, bytes, NULL);
    struct buffer inout = buffer_new(place_parse(job_option("inout", "device")), bytes, right);

    write_late(&in, &twin, left);
    MPI_Reduce_local(in.data, inout.data, (int)count, kind->type, kind->op);
    for (size_t i = 0; i < count; i++) {
        kind->combine(left + i * kind->extent, right + i * kind->extent);
    }
    buffer_expect(&inout, right, "result");
    buffer_expect(&in, left, "input");
    buffer_free(&in);
    buffer_free(&twin);
    buffer_free(&inout);
    free(left);
    free(right);
}

static void fill_int(void *element, int value)
{
    *(int *)element = value;
}

static void add(const void *in, void *inout)
{
    *(int *)inout += *(const int *)in;
}

static void *sum_with_seed(void *seed)
{
    reduce(&(struct kind){MPI_INT, MPI_SUM, sizeof(int), fill_int, add}, (uintptr_t)seed);
    return NULL;
}

static void sum(void)
{
    sum_with_seed(NULL);
}

static void threads(void)
{
    pthread_t all[8];

    for (size_t i = 0; i < LENGTH(all); i++) {
        REQUIRE(pthread_create(&all[i], NULL, sum_with_seed, (void *)i) == 0, "no thread");
    }
    for (size_t i = 0; i < LENGTH(all); i++) {
        pthread_join(all[i], NULL);
    }
}

struct pair {
    double value;
    int index;
};

static void fill_pair(void *element, int value)
{
    const int tens = value / 10;

    ((struct pair *)element)->value = tens;
    ((struct pair *)element)->index = value % 10;
}

static void keep_greater(const void *in, void *inout)
{
    const struct pair *one = in;
    struct pair *other = inout;

    if (one->value > other->value || (one->value == other->value && one->index < other->index)) {
        other->value = one->value;
        other->index = one->index;
    }
}

/* MPI_DOUBLE_INT has padding, and no device kernel. */
static void pairs(void)
{
    reduce(&(struct kind){MPI_DOUBLE_INT, MPI_MAXLOC, sizeof(struct pair), fill_pair, keep_greater},
           0);
}

static void subtract(const void *in, void *inout)
{
    *(int *)inout = *(const int *)in - *(int *)inout;
}

static void subtract_spaced(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    REQUIRE(*count == job_number("count", 5000), "the op got %d elements", *count);
    for (size_t i = 0; i < (size_t)*count; i++) {
        subtract((int *)in + 3 * i, (int *)inout + 3 * i);
    }
}

/* The op is not commutative, and its type has gaps. */
static void user_op(void)
{
    struct kind kind = {.extent = 3 * sizeof(int), .fill = fill_int, .combine = subtract};

    MPI_Type_create_resized(MPI_INT, 0, (MPI_Aint)kind.extent, &kind.type);
    MPI_Type_commit(&kind.type);
    MPI_Op_create(subtract_spaced, 0, &kind.op);
    reduce(&kind, 0);
    MPI_Op_free(&kind.op);
    MPI_Type_free(&kind.type);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"sum", sum}, {"threads", threads}, {"pairs", pairs}, {"user_op", user_op}};

    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
