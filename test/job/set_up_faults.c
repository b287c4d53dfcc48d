/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Fails one step of xhd's set-up after another on one rank, each on a new communicator, until a
 * round has no step of that number. A call that succeeds must be right, and in the end all ranks
 * must have seen an error or none. Options, beside node_size:
 *
 *   victim=RANK   (the last)
 *   calls=LIST    CUDA functions to sweep one by one, since the number of polls varies
 *   only=N        a single round, for what a process sets up just once
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "support/gpu.h"
#include "support/job.h"
#include "support/tree.h"

/* As fake_fail_once. */
static long (*arm)(const char *prefix, long nth);
static const char *prefix;
static long left;

/* ---- The plugins' allocations ---- */

static _Thread_local long countdown;

static long fail_allocation(const char *unused, long nth)
{
    (void)unused;
    long before = countdown;
    countdown = nth;
    return before;
}

#ifndef __SANITIZE_ADDRESS__
static bool is_due(const void *caller)
{
    Dl_info place;
    if (countdown == 0 || !dladdr(caller, &place) ||
        !(strstr(place.dli_fname, "_xhd.so") || strstr(place.dli_fname, "_xgdr.so"))) {
        return false;
    }
    errno = ENOMEM;
    return --countdown == 0;
}

#define DUE is_due(__builtin_return_address(0))
#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

void *own_malloc(size_t size) __asm__("__libc_malloc");
void *own_calloc(size_t nmemb, size_t size) __asm__("__libc_calloc");

void *malloc(size_t size)
{
    return DUE ? NULL : own_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return DUE ? NULL : own_calloc(nmemb, size);
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    return DUE ? MAP_FAILED : NEXT(mmap)(addr, len, prot, flags, fd, offset);
}

int shmget(key_t key, size_t size, int shmflg)
{
    return DUE ? -1 : NEXT(shmget)(key, size, shmflg);
}

void *shmat(int shmid, const void *shmaddr, int shmflg)
{
    return DUE ? MAP_FAILED : NEXT(shmat)(shmid, shmaddr, shmflg);
}
#endif

/* ---- The sweep ---- */

static int allreduce_armed(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op,
                           MPI_Comm comm)
{
    arm(prefix, left);
    int status = MPI_Allreduce(in, out, count, type, op, comm);
    left = arm(prefix, 0);
    return status;
}

/* Whether any call gave an error. The last one tells the ranks that an earlier one had not reached.
 */
static bool run_round(struct place place)
{
    static const size_t counts[] = {3, 3001, 3};
    int *groups = tree_groups(job_size, (int)job_number("node_size", job_size));
    MPI_Comm comm = MPI_COMM_NULL;
    bool failed = false;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < LENGTH(counts); i++) {
        struct reduction sum = tree_float_sum(counts[i], i);
        struct call call = {place, place,
                            .allreduce = i + 1 < LENGTH(counts) ? allreduce_armed : NULL};
        sum.group = groups;
        failed |= tree_try(&sum, call, comm) != MPI_SUCCESS;
    }
    MPI_Comm_free(&comm);
    free(groups);
    return failed;
}

/* By messages, since a collective might meet the fault. */
static int ranks_with(bool property)
{
    int own = property, count = 0;
    for (int step = 0; step < job_size; step++) {
        int other = 0;
        MPI_Sendrecv(&own, 1, MPI_INT, (job_rank + step) % job_size, 0, &other, 1, MPI_INT,
                     (job_rank - step + job_size) % job_size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        count += other;
    }
    return count;
}

static void sweep_faults(struct place place, void (*reset)(void))
{
    const long only = job_number("only", 0);
    const bool is_victim = job_rank == job_number("victim", job_size - 1);
    long outcomes[2] = {0};
    for (long nth = only ? only : 1; nth <= only || !only; nth++) {
        job_describe("with step %ld failing", nth);
        left = is_victim ? nth : 0;
        int failed = ranks_with(run_round(place));
        REQUIRE(failed == 0 || failed == job_size, "%d ranks got an error", failed);
        if (ranks_with(left > 0)) {
            REQUIRE(failed == 0, "an error without a fault");
            break;
        }
        outcomes[failed > 0]++;
        if (reset) {
            reset();
        }
    }
    if (job_rank == 0) {
        printf("faults: survived=%ld failed=%ld\n", outcomes[0], outcomes[1]);
    }
}

static void allocations(void)
{
    arm = fail_allocation;
    sweep_faults(place_parse(job_option("memory", "host")), NULL);
}

#if XHD_HAVE_CUDA
static void use_stand_in(const char *calls)
{
    arm = (__typeof__(arm))gpu_function("fake_fail_once");
    prefix = calls;
}

/* xhd then sets its part of the GPU up anew. */
static void reset_gpu(void)
{
    gpu_reset(0);
}

static void cuda(void)
{
    for (size_t i = 0; i < job_list_length("calls", "cu"); i++) {
        char *name = strdup(job_list_item("calls", "cu", i));
        use_stand_in(name);
        sweep_faults(place_parse("device"), reset_gpu);
        reset_gpu();
        free(name);
    }
}

static void verbs(void)
{
    use_stand_in("ibv_");
    sweep_faults(place_parse("device"), NULL);
}
#endif

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"allocations", allocations},
#if XHD_HAVE_CUDA
        {"cuda", cuda},
        {"verbs", verbs},
#endif
    };
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
