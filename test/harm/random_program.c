/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: random_program SEED STEPS [sloppy]
 *
 * Random collectives on communicators that come and go, with several calls pending and with errors
 * returning. No call may fail. Each rank then prints the most address space and files that it held.
 *
 * With `sloppy` it is the same program, but now and then it adds a call in which one rank has
 * another count. That call may fail, but may not succeed with wrong values.
 */
#include <dirent.h>

#include "call.h"

enum {
    COMMS = 12,
    MOST_PENDING = 4
};

static uint64_t state;
static MPI_Comm comms[COMMS];
static struct call pending[MOST_PENDING];
static int pending_count;

static int below(int bound)
{
    return random_below(&state, bound);
}

static int open_files(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    REQUIRE(folder != NULL, "cannot open a file: %m");
    while (readdir(folder) != NULL) {
        count++;
    }
    closedir(folder);
    return count - 2;
}

/* Takes as many random numbers on every rank, whatever the size of its communicator. */
static struct arguments random_arguments(MPI_Comm comm)
{
    struct arguments arguments = {.collective = below(COLLECTIVES)};

    arguments.count = 1 + below(1 << below(19));
    arguments.root = below(size_of(comm));
    arguments.op = below(OPS);
    arguments.mode = below(MODES);
    return arguments;
}

static void finish_pending(void)
{
    while (pending_count > 0) {
        struct call *call = &pending[--pending_count];
        const int class = call_finish(call);
        REQUIRE(class == MPI_SUCCESS, "%s gave error class %d", describe(call->arguments), class);
    }
}

static void replace(MPI_Comm *comm)
{
    const int rank = rank_in(MPI_COMM_WORLD), colours = 1 + below(2), direction = below(3) - 1;

    finish_pending();
    MPI_Comm_free(comm);
    REQUIRE(MPI_Comm_split(MPI_COMM_WORLD, rank % colours, rank * direction, comm) == MPI_SUCCESS,
            "MPI_Comm_split gave an error");
    if (below(2)) {
        warm_up(*comm);
    }
}

/* Open MPI returns at once for a count of 0, and keeps calls of one int for itself. */
static void call_with_differing_counts(struct arguments arguments, int step)
{
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);

    if (step % 2) {
        warm_up(comm);
    }
    arguments.count++;
    /* The other collectives forgive a receive that is too long. */
    arguments.collective %= BARRIER;
    if (rank_in(comm) == step % size_of(comm)) {
        arguments.count = step % 3 ? arguments.count + step + 1 : LONG;
    }
    call_try(arguments, step, comm);
    call_try((struct arguments){.collective = ALLREDUCE, .count = SHORT}, step, comm);
    MPI_Comm_free(&comm);
}

static void take_step(int step, bool sloppy)
{
    MPI_Comm *comm = &comms[below(COMMS)];
    const int choice = below(20);

    if (choice < 2) {
        replace(comm);
    } else if (choice == 2) {
        const struct arguments arguments = random_arguments(MPI_COMM_WORLD);
        finish_pending();
        if (sloppy) {
            call_with_differing_counts(arguments, step);
        }
    } else {
        pending[pending_count] = call_prepare(random_arguments(*comm), step, *comm);
        call_start(&pending[pending_count++]);
        if (pending_count == MOST_PENDING || choice < 10) {
            finish_pending();
        }
    }
}

int main(int argc, char **argv)
{
    int files = 0;

    MPI_Init(&argc, &argv);
    REQUIRE(argc == 3 || argc == 4, "usage: random_program SEED STEPS [sloppy]");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    state = (uint64_t)number(argv[1]);
    for (int i = 0; i < COMMS; i++) {
        comms[i] = duplicate(MPI_COMM_WORLD);
        if (i % 2) {
            warm_up(comms[i]);
        }
    }
    for (int step = 0, steps = number(argv[2]); step < steps; step++) {
        take_step(step, argc == 4);
        const int now = open_files();
        files = now > files ? now : files;
    }
    finish_pending();
    printf("most: address_space=%ld files=%d\n", status_bytes("VmPeak:"), files);
    return MPI_Finalize();
}
