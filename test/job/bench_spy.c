/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Preloaded, does what $SPY names:
 *
 *     touches     counts the calls of MPI_Allreduce after which the first page of the input was
 *                 written, and the first page of the result touched
 *     hasty       MPI_Barrier waits for no one
 *     gaps        marks each MPI_Wait by whether the rank was long asleep (s), long busy (b) or
 *                 neither (.) since MPI_Iallreduce
 *     spoils      MPI_Wait spoils the result after a long time since MPI_Iallreduce
 *     elsewhere   the rank seems to be on another host
 */
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

static struct page {
    void *address;
    volatile sig_atomic_t touches;
} input, result;

static bool spies_on(const char *name)
{
    const char *spy = getenv("SPY");
    return spy && strcmp(spy, name) == 0;
}

static void allow(const struct page *page, int access)
{
    if (page->address) {
        mprotect(page->address, 1, access);
    }
}

static void count_touch(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    struct page *page = info->si_addr == input.address ? &input : &result;
    page->touches++;
    allow(page, PROT_READ | PROT_WRITE);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    static int calls;
    allow(&input, PROT_READ | PROT_WRITE);
    allow(&result, PROT_READ | PROT_WRITE);
    int status = PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
    if (!spies_on("touches")) {
        return status;
    }
    if (++calls == 5) {
        printf("touches: calls=%d input=%d result=%d\n", calls, input.touches, result.touches);
    }
    input.address = calls < 5 ? (void *)sendbuf : NULL;
    result.address = calls < 5 ? recvbuf : NULL;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = count_touch, .sa_flags = SA_SIGINFO},
              NULL);
    allow(&input, PROT_READ);
    allow(&result, PROT_NONE);
    return status;
}

static struct {
    double wall, busy;
    unsigned char *result;
} started;

static double seconds_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int MPI_Iallreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    int status = PMPI_Iallreduce(sendbuf, recvbuf, count, datatype, op, comm, request);
    started.wall = seconds_of(CLOCK_MONOTONIC);
    started.busy = seconds_of(CLOCK_THREAD_CPUTIME_ID);
    started.result = recvbuf;
    return status;
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    const double long_time = 0.01;
    bool busy = seconds_of(CLOCK_THREAD_CPUTIME_ID) - started.busy > long_time;
    bool late = seconds_of(CLOCK_MONOTONIC) - started.wall > long_time;
    int error = PMPI_Wait(request, status);
    if (spies_on("gaps")) {
        printf("gap: %c\n", busy ? 'b' : late ? 's' : '.');
    }
    if (spies_on("spoils") && late) {
        *started.result ^= 1;
    }
    return error;
}

int MPI_Barrier(MPI_Comm comm)
{
    return spies_on("hasty") ? MPI_SUCCESS : PMPI_Barrier(comm);
}

int MPI_Get_processor_name(char *name, int *resultlen)
{
    int status = PMPI_Get_processor_name(name, resultlen);
    if (spies_on("elsewhere")) {
        name[0] ^= 1;
    }
    return status;
}
