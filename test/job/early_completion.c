/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Another thread may complete a request while Open MPI's binding is still retaining the call's
 * types in it. This makes that happen on rank 0 of two: the binding faults on the arrays of types,
 * and the handler completes the call.
 */
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/job.h"

static MPI_Datatype *types[2]; /* to send and to receive, each on a page of its own */
static size_t page;
static MPI_Request request;
static volatile sig_atomic_t was_early;

static void let_peer_join(void)
{
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
}

static void await_first_rank(void)
{
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Until the call has started, one of the two pages is always closed. */
static void on_fault(__attribute__((unused)) int signal, siginfo_t *fault,
                     __attribute__((unused)) void *context)
{
    const bool is_second = (size_t)((char *)fault->si_addr - (char *)types[1]) < page;

    was_early = request != MPI_REQUEST_NULL;
    mprotect(types[is_second], page, PROT_READ | PROT_WRITE);
    mprotect(types[!is_second], page, was_early ? PROT_READ | PROT_WRITE : PROT_NONE);
    if (was_early) {
        let_peer_join();
        for (int done = 0; !done;) {
            MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
        }
    }
}

static void exchange(MPI_Datatype type)
{
    const int counts[] = {1, 1}, offsets[] = {0, sizeof(int)};
    const int sent[] = {2 * job_rank, 2 * job_rank + 1};
    int received[2];
    struct sigaction usual;

    types[0][0] = types[0][1] = types[1][0] = types[1][1] = type;
    request = MPI_REQUEST_NULL;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
              &usual);
    if (job_rank == 0) {
        mprotect(types[0], page, PROT_NONE);
    } else {
        await_first_rank();
    }
    MPI_Ialltoallw(sent, counts, offsets, types[0], received, counts, offsets, types[1],
                   MPI_COMM_WORLD, &request);
    sigaction(SIGSEGV, &usual, NULL);
    REQUIRE(job_rank != 0 || was_early, "the binding has not read the types after the start");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(received[0] == job_rank && received[1] == 2 + job_rank, "the blocks are wrong");
}

/* The broadcast gets the same request, and must not release the old arrays as if they were types.
 */
static void reuse(void)
{
    MPI_Datatype type;
    int word = job_rank;

    REQUIRE(job_size == 2, "this needs two ranks");
    page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < LENGTH(types); i++) {
        types[i] = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    MPI_Type_contiguous(1, MPI_INT, &type);
    MPI_Type_commit(&type);
    exchange(type);
    if (job_rank == 1) {
        await_first_rank();
    }
    MPI_Ibcast(&word, 1, type, 1, MPI_COMM_WORLD, &request);
    if (job_rank == 0) {
        let_peer_join();
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(word == 1, "MPI_Ibcast gave %d", word);
    REQUIRE(types[0][1] == type && types[1][1] == type, "an array of types has been written to");
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"reuse", reuse}};
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
