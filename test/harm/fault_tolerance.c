/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: mpirun --with-ft ulfm fault_tolerance kill|revoke SEED ROUNDS [simple]
 *
 * In each round some of the ranks make a new communicator and repeat a random call on it. One of
 * them, the victim, is killed at a random point, or revokes the communicator. The others must get
 * right values until they get MPIX_ERR_PROC_FAILED or MPIX_ERR_REVOKED. Then all ranks shrink their
 * world, which must work again. Rank 0 is never killed.
 *
 * With `simple` the calls are short and blocking. Open MPI's own collectives survive only those:
 * its nonblocking ones give other errors, and its long ones use their buffers after they have
 * returned.
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "call.h"

#ifdef MPIX_ERR_PROC_FAILED

enum point {
    BETWEEN_CALLS,
    WAITING,     /* in sched_yield, under mpi_yield_when_idle */
    IN_BUFFER,   /* on touching a certain page of the call's buffers */
    SET_UP,      /* on attaching shared memory */
    SINGLE_COPY, /* on reading or writing the peer's memory */
    POINTS
};

struct round {
    struct arguments arguments;
    int ranks, victim;
    enum point point;
    int good_calls, chance; /* the victim fails after that many calls; chance refines where */
    bool warm, survivors_revoke;
};

static enum point armed = POINTS;
static int yields_left;

static void die_at(enum point point)
{
    static const char *const lines[] = {"killed: between_calls=1\n", "killed: waiting=1\n",
                                        "killed: in_buffer=1\n", "killed: set_up=1\n",
                                        "killed: single_copy=1\n"};

    static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER; /* of two threads that come here */

    if (point == armed && pthread_mutex_lock(&first) == 0 &&
        write(STDOUT_FILENO, lines[point], strlen(lines[point])) != 0) {
        raise(SIGKILL);
    }
}

/* These four take the place of the C library's functions, for Open MPI and its plugins too. */

int sched_yield(void)
{
    if (gettid() == getpid() && yields_left-- == 0) {
        die_at(WAITING);
    }
    return (int)syscall(SYS_sched_yield);
}

/* A segment's maker calls it to remove the segment, and the others before they attach it. */
int shmctl(int id, int command, struct shmid_ds *facts)
{
    const int status = (int)syscall(SYS_shmctl, id, command, facts);

    die_at(SET_UP);
    return status;
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long remote_count,
                         unsigned long flags)
{
    die_at(SINGLE_COPY);
    return syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *local, unsigned long local_count,
                          const struct iovec *remote, unsigned long remote_count,
                          unsigned long flags)
{
    die_at(SINGLE_COPY);
    return syscall(SYS_process_vm_writev, pid, local, local_count, remote, remote_count, flags);
}

static void on_protected_page(int signal_number)
{
    (void)signal_number;
    die_at(IN_BUFFER);
}

static void arm(const struct round *round, const struct call *call)
{
    armed = round->point;
    yields_left = round->chance % 4;
    die_at(BETWEEN_CALLS);
    if (armed == IN_BUFFER && call->receive_count > 0) {
        const uintptr_t element = (uintptr_t)&call->receive[round->chance % call->receive_count];

        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_protected_page}, NULL);
        mprotect((void *)(element - element % getpagesize()), getpagesize(), PROT_NONE);
    }
}

static struct round random_round(uint64_t *state, int alive)
{
    static const enum collective by_single_copy[] = {BCAST,     ALLGATHER, ALLTOALL,
                                                     ALLTOALLV, GATHER,    SCATTERV};
    struct round round = {.point = random_below(state, POINTS)};
    struct arguments *arguments = &round.arguments;

    round.ranks = 2 + random_below(state, (alive < 5 ? alive : 5) - 1);
    round.warm = random_below(state, 3) > 0;
    round.good_calls = random_below(state, 3);
    round.chance = random_below(state, 1 << 30);
    round.survivors_revoke = random_below(state, 2);
    arguments->mode = random_below(state, MODES);
    arguments->collective = random_below(state, COLLECTIVES);
    arguments->count = (int[]){SHORT, SHORT, LONG, 700000}[random_below(state, 4)];
    if (round.point == SET_UP) {
        round.warm = false;
        round.good_calls = 0;
        arguments->collective = ALLREDUCE;
        arguments->count = WARMING;
    } else if (round.point == SINGLE_COPY) {
        round.warm = true;
        round.ranks = 2 + round.ranks % 2 * (alive > 2);
        arguments->collective = by_single_copy[arguments->collective % LENGTH(by_single_copy)];
        arguments->count = 200000; /* more than a queue in shared memory holds */
    }
    arguments->root = random_below(state, round.ranks);
    round.victim = random_below(state, round.ranks);
    return round;
}

static void be_killed(const struct round *round, MPI_Comm comm)
{
    for (int i = 0; i <= round->good_calls; i++) {
        struct call call = call_prepare(round->arguments, i, comm);

        if (i == round->good_calls) {
            arm(round, &call);
        }
        call_start(&call);
        call_finish(&call);
    }
    armed = BETWEEN_CALLS; /* the call never came to the chosen point */
    die_at(BETWEEN_CALLS);
}

/* Revokes while the others wait for this rank, which may have a call of its own pending. */
static void revoke_in_a_call(const struct round *round, MPI_Comm comm)
{
    struct call call = call_prepare(round->arguments, round->good_calls, comm);
    const bool pending = round->arguments.mode != BLOCKING;

    for (int i = 0; i < round->good_calls; i++) {
        call_check(round->arguments, i, comm);
    }
    if (pending) {
        call_start(&call);
    }
    usleep(round->chance % 3000);
    MPIX_Comm_revoke(comm);
    if (!pending) {
        call_start(&call);
    }
    const int class = call_finish(&call);
    REQUIRE(class == MPIX_ERR_REVOKED || (pending && class == MPI_SUCCESS),
            "%s gave error class %d on a revoked communicator", describe(round->arguments), class);
}

static void survive(const struct round *round, MPI_Comm comm, bool killing)
{
    const struct arguments needs_all = {.collective = ALLREDUCE, .count = SHORT};
    int class = MPI_SUCCESS;

    for (int i = 0; i < round->good_calls + 2 && class == MPI_SUCCESS; i++) {
        if (round->point == WAITING && i == round->good_calls) {
            usleep(5000);
        }
        class = call_try(round->arguments, i, comm);
    }
    for (int i = 0; i < 2; i++) {
        class = class != MPI_SUCCESS && i == 0 ? class : call_try(needs_all, i, comm);
        REQUIRE((class == MPIX_ERR_PROC_FAILED && killing) ||
                    (class == MPIX_ERR_REVOKED && (round->survivors_revoke || !killing)),
                "error class %d with %s", class, describe(round->arguments));
    }
    if (round->survivors_revoke) {
        MPIX_Comm_revoke(comm);
    }
}

/* Returns the round's communicator, which has the world's first ranks, and its last as victim. */
static MPI_Comm play(const struct round *round, MPI_Comm world, bool killing)
{
    const int rank = rank_in(world);
    const bool is_victim = rank == size_of(world) - 1;
    MPI_Comm comm = MPI_COMM_NULL;
    int flag = 1;

    MPI_Comm_split(world, is_victim || rank < round->ranks - 1 ? 0 : MPI_UNDEFINED,
                   is_victim ? 2 * round->victim - 1 : 2 * rank, &comm);
    if (comm != MPI_COMM_NULL && round->warm) {
        warm_up(comm);
    }
    MPIX_Comm_agree(world, &flag); /* nobody fails before all have come this far */
    if (comm == MPI_COMM_NULL) {
        return comm;
    }
    if (!is_victim) {
        survive(round, comm, killing);
    } else if (killing) {
        be_killed(round, comm);
    } else {
        revoke_in_a_call(round, comm);
    }
    return comm;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    REQUIRE(argc >= 4, "usage: fault_tolerance kill|revoke SEED ROUNDS [simple]");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const bool killing = strcmp(argv[1], "kill") == 0;
    uint64_t state = (uint64_t)number(argv[2]);
    MPI_Comm world = duplicate(MPI_COMM_WORLD);

    for (int i = 0; i < number(argv[3]); i++) {
        const int alive = size_of(world);
        REQUIRE(alive > 1, "there is no rank left for round %d", i);
        struct round round = random_round(&state, alive);
        MPI_Comm shrunk = MPI_COMM_NULL;

        if (argc > 4) {
            round.arguments.mode = BLOCKING;
            round.arguments.count = SHORT;
        }
        if (rank_in(world) == 0) {
            printf("round %d: rank %d of %d fails in %s\n", i, round.victim, round.ranks,
                   describe(round.arguments));
            fflush(stdout);
        }
        MPI_Comm comm = play(&round, world, killing);
        REQUIRE(MPIX_Comm_shrink(world, &shrunk) == MPI_SUCCESS, "cannot shrink");
        /* Not earlier: Open MPI ends a long send only if its receiver still has the communicator.
         */
        if (comm != MPI_COMM_NULL) {
            MPI_Comm_free(&comm);
        }
        MPI_Comm_free(&world);
        world = shrunk;
        REQUIRE(size_of(world) == alive - killing, "%d of %d are left", size_of(world), alive);
        MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
        warm_up(world);
    }
    printf("recovered: ranks=%d\n", size_of(world));
    return MPI_Finalize();
}

#else

int main(void)
{
    fputs("fault_tolerance: this Open MPI has no ULFM, which came with version 5\n", stderr);
    return 2;
}

#endif
