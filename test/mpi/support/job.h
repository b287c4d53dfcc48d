/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The frame of an MPI test program: start, checks that end the whole job, and seeded numbers.
 * Nothing here calls a collective, so the report shows the test's own calls alone.
 */
#ifndef TEST_JOB_H
#define TEST_JOB_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Unless the condition holds, prints the printf-style message and aborts the job. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : job_fail(__FILE__, __LINE__, __VA_ARGS__))

/* In MPI_COMM_WORLD. */
extern int job_rank;
extern int job_size;

/* Under job_main, the place of the running scenario in its table. */
extern size_t job_scenario;

struct scenario {
    const char *name;
    void (*run)(void);
};

/* A whole main(). Words of the form name=value are options; every other word names a scenario, and
 * those run in the order given between MPI_Init and MPI_Finalize. The option threads=1 asks for
 * MPI_THREAD_MULTIPLE. */
int job_main(int argc, char **argv, const struct scenario *scenarios, size_t count);

/* For a program with a main() of its own: takes the options and starts MPI. */
void job_start(int argc, char **argv);

/* The value of an option, or the fallback. */
const char *job_option(const char *name, const char *fallback);
long job_number(const char *name, long fallback);

/* An option as a comma-separated list: the number of its items, and one item, counting round and
 * round. The item lasts until this thread's next call. */
size_t job_list_length(const char *name, const char *fallback);
const char *job_list_item(const char *name, const char *fallback, size_t index);

/* Says what this thread is trying; a failure prints it. */
void job_describe(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Text that goes in front of every description from now on. */
void job_set_heading(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints the heading and the description. */
void job_print_description(void);

_Noreturn void job_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Zeroed memory for free(); never NULL. */
void *job_alloc(size_t bytes);

/* Well-mixed bits that depend on the arguments alone, so any rank can tell another's input. */
uint64_t job_random(uint64_t seed, uint64_t rank, uint64_t index);

/* The numbers below `count` in an order that the seed and this rank decide, for free(). */
size_t *job_shuffled(size_t count, uint64_t seed);

/* A barrier made of empty messages, which adds nothing to the report, has no timeout, and works
 * after a collective has failed. No receive with MPI_ANY_TAG may be pending on the communicator. */
void job_barrier(MPI_Comm comm);

/* Sleeps for up to that many microseconds, as the seed and this rank decide. */
void job_dawdle(uint64_t seed, unsigned most);

/* A field of /proc/self/status such as "VmHWM", in bytes. */
size_t job_memory(const char *field);

/* Prints this process's resources on a line that starts with "usage:". */
void job_print_usage(void);

#endif
