/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Allreduce on each kind of communicator, and what many of them cost by the kernel's accounts.
 * Scenarios combine: `open` adds live communicators, which later ones use, and none is freed.
 */
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "sums.h"

static MPI_Comm live[256];
static size_t live_count;

static void self(void)
{
    check_short_and_long(MPI_COMM_SELF, 1);
}

/* Needs an even number of ranks. */
static void cartesian(void)
{
    MPI_Comm grid;
    MPI_Comm row;
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, job_size / 2}, (int[]){1, 0}, 1, &grid);
    MPI_Cart_sub(grid, (int[]){0, 1}, &row);
    check_new_communicator(grid, 2);
    check_new_communicator(row, 3);
    MPI_Comm_free(&row);
    MPI_Comm_free(&grid);
}

/* Odd and even ranks each get the other side's sum. Merging then reorders the ranks. */
static void inter(void)
{
    int side = job_rank % 2;
    MPI_Comm half;
    MPI_Comm bridge;
    MPI_Comm merged;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - side, 0, &bridge);
    int own = job_rank + 1;
    int sum = 0;
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, bridge);
    for (int rank = 1 - side; rank < job_size; rank += 2) {
        sum -= rank + 1;
    }
    REQUIRE(sum == 0, "the other side's sum is off by %d", sum);
    MPI_Intercomm_merge(bridge, !side, &merged);
    check_new_communicator(merged, 4);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&half);
}

static void churn(void)
{
    for (long round = 0; round < job_number("rounds", 1); round++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        check_sum(comm, round % 500 ? 1 : 70001, (uint64_t)round);
        MPI_Comm_free(&comm);
    }
}

static void open_more(void)
{
    for (long i = 0; i < job_number("count", 1); i++) {
        REQUIRE(live_count < LENGTH(live), "too many communicators");
        MPI_Comm_dup(MPI_COMM_WORLD, &live[live_count++]);
    }
}

static void use_all(size_t count)
{
    for (size_t i = 0; i < live_count; i++) {
        check_sum(live[i], count, i);
    }
}

static void use_short(void)
{
    use_all(1);
}

static void use_long(void)
{
    use_all((size_t)job_number("floats", 70001));
}

static struct statvfs shm_state(void)
{
    struct statvfs state;
    REQUIRE(statvfs("/dev/shm", &state) == 0, "cannot measure /dev/shm");
    return state;
}

/* Fills /dev/shm, which must be a small one of the test's own. */
static void fill_shm(void)
{
    job_barrier(MPI_COMM_WORLD);
    if (job_rank == 0) {
        struct statvfs state = shm_state();
        REQUIRE(state.f_blocks * state.f_frsize <= 64 << 20, "/dev/shm is too large to fill");
        off_t bytes = (off_t)(state.f_bavail * state.f_frsize);
        int file = open("/dev/shm/ballast", O_CREAT | O_EXCL | O_WRONLY, 0600);
        REQUIRE(file >= 0 && (bytes <= 0 || posix_fallocate(file, 0, bytes) == 0), "no ballast");
        close(file);
    }
    job_barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"self", self},       {"cartesian", cartesian},
        {"inter", inter},     {"usage", job_print_usage},
        {"churn", churn},     {"open", open_more},
        {"short", use_short}, {"long", use_long},
        {"fill", fill_shm},
    };
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
