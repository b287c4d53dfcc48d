/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What the programs in this folder share. Each checks its own results, and aborts the job with a
 * message if one is wrong.
 */
#ifndef TEST_HARM_COMMON_H
#define TEST_HARM_COMMON_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mpi-ext.h>

#if OMPI_MAJOR_VERSION < 5
#define PERSISTENT_FORM(name) MPIX_##name##_init
#else
#define PERSISTENT_FORM(name) MPI_##name##_init
#endif

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

#define REQUIRE(condition, format, ...)                                                 \
    do {                                                                                \
        if (!(condition)) {                                                             \
            fprintf(stderr, "FAILED on rank %d: " format "\n", rank_in(MPI_COMM_WORLD), \
                    ##__VA_ARGS__);                                                     \
            MPI_Abort(MPI_COMM_WORLD, 1);                                               \
            abort();                                                                    \
        }                                                                               \
    } while (0)

static inline int rank_in(MPI_Comm comm)
{
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm)
{
    int size = 0;
    MPI_Comm_size(comm, &size);
    return size;
}

static inline MPI_Comm duplicate(MPI_Comm comm)
{
    MPI_Comm copy = MPI_COMM_NULL;
    REQUIRE(MPI_Comm_dup(comm, &copy) == MPI_SUCCESS, "MPI_Comm_dup gave an error");
    return copy;
}

static inline void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    REQUIRE(memory != NULL, "no memory for %zu elements of %zu bytes", count, size);
    return memory;
}

static inline int number(const char *text)
{
    char *end = NULL;
    const long value = strtol(text, &end, 10);
    REQUIRE(end != text && *end == '\0' && value >= 0 && value <= INT32_MAX, "'%s' is no count",
            text);
    return (int)value;
}

/* The next number below `bound` in the sequence that `state` was seeded for. */
static inline int random_below(uint64_t *state, int bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)((*state >> 33) % (uint64_t)bound);
}

/* A line of /proc/self/status that counts memory, such as "VmPeak:". */
static inline long status_bytes(const char *label)
{
    FILE *file = fopen("/proc/self/status", "r");
    char line[256];
    long kib = -1;

    REQUIRE(file != NULL, "cannot open a file: %m");
    while (fgets(line, sizeof line, file) != NULL) {
        if (strncmp(line, label, strlen(label)) == 0) {
            kib = strtol(line + strlen(label), NULL, 10);
        }
    }
    fclose(file);
    REQUIRE(kib >= 0, "the kernel does not give %s", label);
    return kib * 1024;
}

#endif
