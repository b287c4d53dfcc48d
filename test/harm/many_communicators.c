/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: many_communicators COMMUNICATORS STEP...
 *
 * Duplicates MPI_COMM_WORLD that many times, and takes these steps in turn:
 *
 *   sum=COUNT      an Allreduce of that many ints on each communicator
 *   pending=COUNT  an Iallreduce on each, all pending at once, while the program opens files
 *   messages       long messages between all ranks, for which Open MPI needs its shared memory
 *   renew          frees the communicators and makes new ones
 *   usage          each rank prints the shared memory of its node, and how much of it is mapped
 *   abort, kill    rank 0 calls MPI_Abort, or is killed
 *   interrupt      mpirun gets SIGINT, as from Ctrl-C
 */
#include <signal.h>
#include <sys/shm.h>
#include <sys/statvfs.h>

#include "call.h"

static MPI_Comm *comms;
static int comm_count;

static FILE *open_a_file(void)
{
    FILE *file = fopen("/dev/null", "r");
    REQUIRE(file != NULL, "the program cannot open a file: %m");
    return file;
}

/* The last rank starts its calls only when the others have started all of theirs. */
static void pending(int count)
{
    const struct arguments sum = {.collective = ALLREDUCE, .count = count, .mode = NONBLOCKING};
    const bool late = rank_in(MPI_COMM_WORLD) == size_of(MPI_COMM_WORLD) - 1;
    struct call *calls = allocate(comm_count, sizeof *calls);

    if (late) {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int i = 0; i < comm_count; i++) {
        calls[i] = call_prepare(sum, i, comms[i]);
        call_start(&calls[i]);
    }
    if (!late) {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int i = 0; i < comm_count; i++) {
        for (int done = 0; !done;) {
            fclose(open_a_file());
            MPI_Test(&calls[i].request, &done, MPI_STATUS_IGNORE);
        }
        call_finish(&calls[i]);
    }
    free(calls);
}

static void messages(void)
{
    const int rank = rank_in(MPI_COMM_WORLD), ranks = size_of(MPI_COMM_WORLD), count = 65536;
    int *buffer = allocate(count, sizeof(int));

    for (int distance = 1; distance < ranks; distance *= 2) {
        const int source = (rank + ranks - distance) % ranks;

        buffer[count - 1] = rank;
        MPI_Sendrecv_replace(buffer, count, MPI_INT, (rank + distance) % ranks, 0, source, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        REQUIRE(buffer[count - 1] == source, "the message from rank %d is wrong", source);
    }
    free(buffer);
}

static size_t mapped_system_v_bytes(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096];
    size_t bytes = 0;

    REQUIRE(maps != NULL, "cannot open a file: %m");
    while (fgets(line, sizeof line, maps) != NULL) {
        char *dash = NULL;
        const size_t start = strtoul(line, &dash, 16);
        bytes += strstr(line, " /SYSV") != NULL ? strtoul(dash + 1, NULL, 16) - start : 0;
    }
    fclose(maps);
    return bytes;
}

static void usage(void)
{
    struct statvfs dev_shm;
    struct shmid_ds segment;
    struct shm_info all;
    size_t bytes = 0;
    int segments = 0, not_private = 0;

    MPI_Barrier(MPI_COMM_WORLD);
    const int last = shmctl(0, SHM_INFO, (struct shmid_ds *)&all);
    for (int i = 0; i <= last; i++) {
        if (shmctl(i, SHM_STAT, &segment) >= 0) {
            segments++;
            bytes += segment.shm_segsz;
            not_private += (segment.shm_perm.mode & 0777) != 0600;
        }
    }
    REQUIRE(statvfs("/dev/shm", &dev_shm) == 0, "no /dev/shm: %m");
    printf("usage: segments=%d bytes=%zu not_private=%d mapped=%zu dev_shm=%zu\n", segments, bytes,
           not_private, mapped_system_v_bytes(),
           (size_t)((dev_shm.f_blocks - dev_shm.f_bfree) * dev_shm.f_frsize));
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void take_step(const char *step)
{
    if (strncmp(step, "sum=", 4) == 0) {
        const struct arguments sum = {.collective = ALLREDUCE, .count = number(step + 4)};
        for (int i = 0; i < comm_count; i++) {
            call_check(sum, i, comms[i]);
        }
    } else if (strncmp(step, "pending=", 8) == 0) {
        pending(number(step + 8));
    } else if (strcmp(step, "messages") == 0) {
        messages();
    } else if (strcmp(step, "renew") == 0) {
        for (int i = 0; i < comm_count; i++) {
            MPI_Comm_free(&comms[i]);
        }
        for (int i = 0; i < comm_count; i++) {
            comms[i] = duplicate(MPI_COMM_WORLD);
        }
    } else if (strcmp(step, "usage") == 0) {
        usage();
    } else if (strcmp(step, "interrupt") == 0) {
        if (rank_in(MPI_COMM_WORLD) == 0) {
            kill(getppid(), SIGINT); /* mpirun */
        }
        pause();
    } else {
        REQUIRE(strcmp(step, "abort") == 0 || strcmp(step, "kill") == 0, "no step '%s'", step);
        if (rank_in(MPI_COMM_WORLD) == 0) {
            step[0] == 'a' ? MPI_Abort(MPI_COMM_WORLD, 3) : raise(SIGKILL);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    REQUIRE(argc > 2, "usage: many_communicators COMMUNICATORS STEP...");
    comm_count = number(argv[1]);
    comms = allocate(comm_count, sizeof(MPI_Comm));
    for (int i = 0; i < comm_count; i++) {
        comms[i] = duplicate(MPI_COMM_WORLD);
    }
    for (int i = 2; i < argc; i++) {
        take_step(argv[i]);
    }
    return MPI_Finalize();
}
