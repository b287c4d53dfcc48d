/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Sums of gigabytes in megabytes of RAM, and the memory that the call itself takes.
 *
 * A vector is a row of windows. Those at its ends and on both sides of every multiple of 2 GiB have
 * pages and data of their own. All others map the same pages, which hold zeros.
 *
 *     mib=N        the vector's length, a multiple of 4
 *     gaps=1       a derived type that covers most of each 4 KiB, with a user op
 *     in_place=1
 *
 * The scenario large_counts takes only mib, and needs Open MPI 6.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/job.h"

enum {
    WINDOW_MIB = 4,
    WINDOW_BYTES = WINDOW_MIB << 20,
    WINDOW_WORDS = WINDOW_BYTES / sizeof(uint32_t),
    WINDOWS_PER_2_GIB = 2048 / WINDOW_MIB,
    ELEMENT_WORDS = 1024,
    COVERED_WORDS = 1000,
    POISON = 0x5a5a5a5a,
};

static size_t windows;
static bool gaps;

static bool has_own_pages(size_t window)
{
    return (window + 1) % WINDOWS_PER_2_GIB <= 1 || window == windows - 1;
}

/* Window 1 stands for all that share their pages. */
static bool is_distinct(size_t window)
{
    return has_own_pages(window) || window == 1;
}

/* The sum of the inputs of `ranks` ranks from `first`. */
static uint32_t expected_word(size_t index, int first, int ranks)
{
    if (gaps && index % ELEMENT_WORDS >= COVERED_WORDS) {
        return POISON;
    }
    uint32_t sum = 0;
    for (int rank = first; rank < first + ranks && has_own_pages(index / WINDOW_WORDS); rank++) {
        sum += (uint32_t)job_random(1, (uint64_t)rank, index);
    }
    return sum;
}

/* Holds this rank's input, or poison. Every page is resident on return. */
static uint32_t *new_vector(bool input)
{
    int access = PROT_READ | PROT_WRITE;
    uint32_t *words = mmap(NULL, windows * WINDOW_BYTES, access,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int common = memfd_create("window", 0);
    REQUIRE(words != MAP_FAILED && common >= 0 && ftruncate(common, WINDOW_BYTES) == 0,
            "no memory");
    for (size_t window = 0; window < windows; window++) {
        size_t first = window * WINDOW_WORDS;
        if (!has_own_pages(window)) {
            REQUIRE(mmap(words + first, WINDOW_BYTES, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                         common, 0) != MAP_FAILED,
                    "cannot map window %zu", window);
        }
        for (size_t i = first; i < first + WINDOW_WORDS && is_distinct(window); i++) {
            words[i] = input ? expected_word(i, job_rank, 1) : POISON;
        }
    }
    close(common);
    return words;
}

static void require_sum(const uint32_t *words, int first_rank, int ranks, const char *what)
{
    for (size_t window = 0; window < windows; window++) {
        size_t first = window * WINDOW_WORDS;
        for (size_t i = first; i < first + WINDOW_WORDS && is_distinct(window); i++) {
            REQUIRE(words[i] == expected_word(i, first_rank, ranks), "wrong %s at byte %zu", what,
                    i * sizeof *words);
        }
    }
}

static void add_elements(void *source, void *target, int *count, MPI_Datatype *type)
{
    (void)type;
    for (size_t element = 0; element < (size_t)*count; element++) {
        const uint32_t *terms = (const uint32_t *)source + element * ELEMENT_WORDS;
        uint32_t *sums = (uint32_t *)target + element * ELEMENT_WORDS;
        for (size_t i = 0; i < COVERED_WORDS; i++) {
            sums[i] += terms[i];
        }
    }
}

static void sum(void)
{
    windows = (size_t)job_number("mib", 100) / WINDOW_MIB;
    gaps = job_number("gaps", 0);
    MPI_Datatype type = MPI_UINT32_T;
    MPI_Op op = MPI_SUM;
    if (gaps) {
        MPI_Datatype covered;
        MPI_Type_contiguous(COVERED_WORDS, MPI_UINT32_T, &covered);
        MPI_Type_create_resized(covered, 0, ELEMENT_WORDS * sizeof(uint32_t), &type);
        MPI_Type_commit(&type);
        MPI_Op_create(add_elements, 1, &op);
    }
    int count = (int)(windows * WINDOW_WORDS / (gaps ? ELEMENT_WORDS : 1));
    bool in_place = job_number("in_place", 0);
    const uint32_t *send = in_place ? NULL : new_vector(true);
    uint32_t *receive = new_vector(in_place);

    size_t before = job_memory("VmRSS");
    MPI_Allreduce(send ? send : MPI_IN_PLACE, receive, count, type, op, MPI_COMM_WORLD);
    printf("memory: before=%zu peak=%zu\n", before, job_memory("VmHWM"));

    require_sum(receive, 0, job_size, "result");
    if (send) {
        require_sum(send, job_rank, 1, "send buffer");
    }
}

#if OMPI_MAJOR_VERSION >= 6
static void large_counts(void)
{
    windows = (size_t)job_number("mib", 100) / WINDOW_MIB;
    const MPI_Count count = (MPI_Count)(windows * WINDOW_WORDS), counts[] = {0, count};
    uint32_t *send = new_vector(true), *sums = new_vector(false), *block = new_vector(false);
    MPI_Request request = MPI_REQUEST_NULL;
    REQUIRE(count > INT32_MAX && job_size == 2, "give more mib, and two ranks");

    MPI_Iallreduce_c(send, sums, count, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    require_sum(sums, 0, job_size, "sum");
    MPI_Reduce_scatter_c(send, block, counts, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
    if (job_rank == 1) {
        require_sum(block, 0, job_size, "block");
    }
    MPI_Bcast_c(send, count, MPI_UINT32_T, 1, MPI_COMM_WORLD);
    require_sum(send, 1, 1, "broadcast");
}
#else
#define large_counts NULL
#endif

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"sum", sum}, {"large_counts", large_counts}};
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
