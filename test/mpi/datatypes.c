/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Datatypes whose blocks are very many, far apart, or in different kinds of memory. Every scenario
 * is a sweep (support/sweep.h).
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "support/gpu.h"
#include "support/job.h"
#include "support/sweep.h"

static int value(const struct trial *trial, int rank, size_t index)
{
    return (int)(job_random(trial->seed, (uint64_t)rank, index) % 1000000);
}

static MPI_Datatype commit_resized(MPI_Datatype type, MPI_Aint extent)
{
    MPI_Datatype resized = MPI_DATATYPE_NULL;
    MPI_Type_create_resized(type, 0, extent, &resized);
    MPI_Type_commit(&resized);
    MPI_Type_free(&type);
    return resized;
}

/* ---- Many blocks ---- */

/* A datatype of ints, and where each of them lies in an element of `extent` ints. */
struct irregular {
    MPI_Datatype type;
    size_t ints, extent;
    size_t *places;
};

/* Blocks of `shortest` or up to two more copies of `inner`, with seeded gaps. Frees `inner`. */
static struct irregular irregular_of(struct irregular inner, size_t blocks, int shortest)
{
    int *lengths = job_alloc(blocks * sizeof(int));
    int *starts = job_alloc(blocks * sizeof(int));
    struct irregular outer = {.places =
                                  job_alloc(blocks * (shortest + 2) * inner.ints * sizeof(size_t))};
    size_t copy = 0;
    for (size_t block = 0; block < blocks; block++) {
        copy += 1 + job_random(1, 0, block) % 2;
        starts[block] = (int)copy;
        lengths[block] = shortest + (int)(job_random(2, 0, block) % 3);
        for (int i = 0; i < lengths[block]; i++, copy++) {
            for (size_t j = 0; j < inner.ints; j++) {
                outer.places[outer.ints++] = copy * inner.extent + inner.places[j];
            }
        }
    }
    outer.extent = copy * inner.extent;
    MPI_Type_indexed((int)blocks, lengths, starts, inner.type, &outer.type);
    outer.type = commit_resized(outer.type, (MPI_Aint)(outer.extent * sizeof(int)));
    MPI_Type_free(&inner.type);
    free(inner.places);
    free(lengths);
    free(starts);
    return outer;
}

static struct irregular one_int(void)
{
    struct irregular one = {.ints = 1, .extent = 1, .places = job_alloc(sizeof(size_t))};
    MPI_Type_dup(MPI_INT, &one.type);
    return one;
}

/* The elements of the ranks from `first` on, with zeroes in the gaps. */
static int *elements_of(const struct trial *trial, const struct irregular *shape, int first,
                        int ranks)
{
    int *elements = job_alloc(ranks * shape->extent * sizeof(int));
    for (int rank = 0; rank < ranks; rank++) {
        for (size_t i = 0; i < shape->ints; i++) {
            elements[rank * shape->extent + shape->places[i]] = value(trial, first + rank, i);
        }
    }
    return elements;
}

static double processor_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Gathers an element from each rank, and returns the processor time of the calls. Frees `shape`. */
static double check_allgathers(const struct trial *trial, struct irregular shape, int calls)
{
    const size_t bytes = shape.extent * sizeof(int);
    int *mine = elements_of(trial, &shape, trial->rank, 1);
    int *all = elements_of(trial, &shape, 0, trial->ranks);
    int *zeroes = job_alloc(trial->ranks * bytes);
    struct buffer send = buffer_new(trial->call.send, bytes, mine);
    struct buffer receive = buffer_new(trial->call.receive, trial->ranks * bytes, zeroes);

    const double start = processor_seconds();
    for (int call = 0; call < calls; call++) {
        MPI_Allgather(send.data, 1, shape.type, receive.data, 1, shape.type, trial->comm);
    }
    const double seconds = processor_seconds() - start;
    buffer_expect(&receive, all, "result");

    buffer_free(&send);
    buffer_free(&receive);
    MPI_Type_free(&shape.type);
    free(shape.places);
    free(mine);
    free(all);
    free(zeroes);
    return seconds;
}

static void check_nested(const struct trial *trial)
{
    check_allgathers(trial, irregular_of(irregular_of(one_int(), 200, 1), trial->count, 1), 1);
}

/* One call with `count` blocks moves as many as 64 calls with a 64th of them. If the work grew with
 * the square of the blocks, the one call would take up to 64 times as long as those. */
static void check_linear(const struct trial *trial)
{
    enum {
        PARTS = 64
    };
    const int length = (int)job_number("block_length", 1);
    const double parts =
        check_allgathers(trial, irregular_of(one_int(), trial->count / PARTS, length), PARTS);
    const double whole = check_allgathers(trial, irregular_of(one_int(), trial->count, length), 1);
    printf("work: percent=%.0f\n", 100 * whole / parts);
}

/* ---- Absolute addresses ---- */

enum {
    ARRAYS = 3,
    SHORT_ARRAY = 100
};
static MPI_Aint addresses[ARRAYS];

static MPI_Datatype commit_arrays(size_t length, MPI_Aint extent)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_hindexed_block(ARRAYS, (int)length, addresses, MPI_INT, &type);
    return commit_resized(type, extent);
}

static void add_arrays(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    REQUIRE(*count == 1 && *type != MPI_INT, "wrong arguments of the user op");
    for (int array = 0; array < ARRAYS; array++) {
        for (int i = 0; i < SHORT_ARRAY; i++) {
            ((int *)((uintptr_t)in_out + addresses[array]))[i] +=
                ((const int *)((uintptr_t)in + addresses[array]))[i];
        }
    }
}

static void check_sum_on_bottom(const struct trial *trial, int *const arrays[ARRAYS])
{
    for (int commutative = 0; commutative < 2; commutative++) {
        for (int i = 0; i < ARRAYS * SHORT_ARRAY; i++) {
            arrays[i / SHORT_ARRAY][i % SHORT_ARRAY] = value(trial, trial->rank, i);
            MPI_Get_address(arrays[i / SHORT_ARRAY], &addresses[i / SHORT_ARRAY]);
        }
        MPI_Datatype type = commit_arrays(SHORT_ARRAY, ARRAYS * sizeof(int[SHORT_ARRAY]));
        MPI_Op op = MPI_OP_NULL;
        MPI_Op_create(add_arrays, commutative, &op);
        MPI_Allreduce(MPI_IN_PLACE, MPI_BOTTOM, 1, type, op, trial->comm);
        MPI_Op_free(&op);
        MPI_Type_free(&type);

        for (int i = 0; i < ARRAYS * SHORT_ARRAY; i++) {
            int sum = 0;
            for (int rank = 0; rank < trial->ranks; rank++) {
                sum += value(trial, rank, i);
            }
            REQUIRE(arrays[i / SHORT_ARRAY][i % SHORT_ARRAY] == sum, "wrong sum at %d", i);
        }
    }
}

static void check_on_stack(const struct trial *trial)
{
    int rows[4][SHORT_ARRAY];
    check_sum_on_bottom(trial, (int *[]){rows[3], rows[0], rows[1]});
}

/* One array is 16 TiB below the stack. Stack and heap are further apart still, but then the gap
 * that is needed exists only by chance. The limit leaves room for one such span, as Open MPI needs.
 */
static void check_far_apart(const struct trial *trial)
{
    const size_t span = (size_t)16 << 40;
    int rows[2][SHORT_ARRAY];
    void *wanted = (void *)(((uintptr_t)rows - span) & -((uintptr_t)1 << 16));
    int *far =
        mmap(wanted, sizeof rows, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(far == wanted, "cannot map memory at %p", wanted);

    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = span + span / 2;
    REQUIRE(setrlimit(RLIMIT_AS, &limit) == 0, "cannot limit the address space");
    check_sum_on_bottom(trial, (int *[]){rows[1], far, rows[0]});
    munmap(far, sizeof rows);
}

/* ---- Several kinds of memory ---- */

static int *row_of(const struct trial *trial, int rank, size_t first, size_t length)
{
    int *row = job_alloc(length * sizeof(int));
    for (size_t i = 0; i < length; i++) {
        row[i] = value(trial, rank, first + i);
    }
    return row;
}

/* A broadcast of three arrays from each root. The middle one has the layout's second place. */
static void check_two_places(const struct trial *trial)
{
    for (int root = 0; root < trial->ranks; root++) {
        struct buffer arrays[ARRAYS];
        for (size_t i = 0; i < ARRAYS; i++) {
            int *row = row_of(trial, trial->rank, i * trial->count, trial->count);
            arrays[i] = buffer_new(i == 1 ? trial->call.receive : trial->call.send,
                                   trial->count * sizeof(int), row);
            addresses[i] = (MPI_Aint)arrays[i].data;
            free(row);
        }
        MPI_Datatype type = commit_arrays(trial->count, sizeof(int));
        MPI_Bcast(MPI_BOTTOM, 1, type, root, trial->comm);
        MPI_Type_free(&type);
        for (size_t i = 0; i < ARRAYS; i++) {
            int *row = row_of(trial, root, i * trial->count, trial->count);
            buffer_expect(&arrays[i], row, "result");
            buffer_free(&arrays[i]);
            free(row);
        }
    }
}

#if XHD_HAVE_CUDA
/* Two arrays of whole pages, one in each place of the layout, which are the two elements of a
 * vector. They are filled late on their own default streams. With touching=1 they must touch, so
 * that the vector looks contiguous. */
static void check_two_elements(const struct trial *trial)
{
    const struct place places[] = {trial->call.send, trial->call.receive};
    const size_t bytes = trial->count * sizeof(int);
    char *arrays[2], *sources[2];
    for (size_t i = 0; i < 4; i++) {
        (i < 2 ? arrays : sources)[i % 2] = gpu_alloc(places[i % 2], bytes);
    }
    REQUIRE(!job_number("touching", 0) || arrays[1] == arrays[0] + bytes, "the arrays are apart");
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_contiguous((int)trial->count, MPI_INT, &type);
    type = commit_resized(type, (MPI_Aint)arrays[1] - (MPI_Aint)arrays[0]);

    for (size_t i = 0; i < 2; i++) {
        int *row = row_of(trial, trial->rank, i * trial->count, trial->count);
        gpu_write(places[i], places[i].memory == MEMORY_PINNED ? arrays[i] : sources[i], row,
                  bytes);
        free(row);
    }
    for (size_t i = 0; i < 2; i++) {
        CU(cuCtxSetCurrent, gpu_context(places[i].gpu));
        for (size_t step = 0; step < 1 + 400 * i && places[i].memory != MEMORY_PINNED; step++) {
            CU(cuMemsetD8Async, (uintptr_t)arrays[i], 0, 1, NULL);
        }
        if (places[i].memory != MEMORY_PINNED) {
            CU(cuMemcpyAsync, (uintptr_t)arrays[i], (uintptr_t)sources[i], bytes, NULL);
        }
    }
    CU(cuCtxSetCurrent, NULL);
    MPI_Bcast(arrays[0], 2, type, 0, trial->comm);
    MPI_Type_free(&type);

    int *found = job_alloc(bytes);
    for (size_t i = 0; i < 2; i++) {
        int *row = row_of(trial, 0, i * trial->count, trial->count);
        gpu_read(places[i], found, arrays[i], bytes);
        bytes_expect(found, row, bytes, "result");
        gpu_free(places[i], arrays[i], bytes);
        gpu_free(places[i], sources[i], bytes);
        free(row);
    }
    free(found);
}
#endif

int main(int argc, char **argv)
{
    static const struct check checks[] = {
        {"nested", check_nested},
        {"linear", check_linear},
        {"on_stack", check_on_stack},
        {"far_apart", check_far_apart},
        {"two_places", check_two_places},
#if XHD_HAVE_CUDA
        {"two_elements", check_two_elements},
#endif
    };
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
