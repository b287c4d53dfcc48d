/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Traffic between two ranks during which something breaks: by the environment's doing, or because
 * rank 1 becomes another program or takes a link down before the third round. In `orphans`, one
 * rank's spawned peers end early.
 *
 *   die=1      rank 1 becomes `sleep`: its queue pairs go, and mpirun sees no exit to react to
 *   cut=LINK   rank 1 takes this network link down
 *   count=N    the floats in each sum (default 9001)
 *   surplus=N  rank 1 has so many more of them in the third round
 *   memory=M   where the sums' buffers are, as for place_parse (default host)
 */
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "payload.h"
#include "support/job.h"
#include "support/tree.h"

enum {
    ROUNDS = 8,
    FATAL_ROUND = 2,
    COUNT = 9001,
    STATUS_AFTER_DEATH = 42
};

static void strike(int round)
{
    if (job_rank != 1 || round != FATAL_ROUND) {
        return;
    }
    if (job_option("cut", NULL)) {
        struct ifreq request = {0};
        snprintf(request.ifr_name, sizeof request.ifr_name, "%s", job_option("cut", ""));
        int any = socket(AF_INET, SOCK_DGRAM, 0);
        REQUIRE(ioctl(any, SIOCSIFFLAGS, &request) == 0, "cannot take %s down", request.ifr_name);
        close(any);
    }
    if (job_number("die", 0)) {
        /* By now the peer has nothing on the wire, so only a probe can tell it. */
        payload_let_arrive();
        /* mpirun also takes the end of its socket for an exit. */
        for (int fd = 3; fd < 256; fd++) {
            int type = 0;
            if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0) {
                ioctl(fd, FIONCLEX);
            }
        }
        execlp("sleep", "sleep", "600", NULL);
        REQUIRE(0, "cannot run sleep");
    }
}

/* After an error the buffer is the caller's again, so nothing may arrive in it any more. */
static int sum_and_watch(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                         MPI_Comm comm)
{
    int status = MPI_Allreduce(send, receive, count, type, op, comm);
    if (status != MPI_SUCCESS && !job_option("memory", NULL)) {
        payload_fill(receive, (size_t)count * sizeof(float), 0, 0);
        payload_let_arrive();
        payload_expect(receive, (size_t)count * sizeof(float), 0, 0);
    }
    return status;
}

/* A call that succeeds must be right. Prints the round of the first that does not. */
static void sums(void)
{
    struct place place = place_parse(job_option("memory", "host"));
    struct call call = {.send = place, .receive = place, .allreduce = sum_and_watch};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int round = 0;
    for (; round < ROUNDS; round++) {
        strike(round);
        const bool is_odd = job_rank == 1 && round == FATAL_ROUND;
        const int count = (int)(job_number("count", COUNT) + is_odd * job_number("surplus", 0));
        struct reduction sum = tree_float_sum(count, (uint64_t)round);
        if (tree_try(&sum, call, MPI_COMM_WORLD) != MPI_SUCCESS) {
            break;
        }
    }
    printf("outcome: rank=%d first_failure=%d\n", job_rank, round < ROUNDS ? round : -1);
    fflush(stdout);
    if (job_number("die", 0)) {
        MPI_Abort(MPI_COMM_WORLD, STATUS_AFTER_DEATH);
    }
}

/* Rank 0 only ever waits for rank 1. */
static void stream(void)
{
    static char data[COUNT];
    for (int round = 0; round < ROUNDS; round++) {
        if (job_rank == 1) {
            strike(round);
            payload_fill(data, sizeof data, (uint64_t)round, 1);
            MPI_Ssend(data, sizeof data, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(data, sizeof data, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            payload_expect(data, sizeof data, (uint64_t)round, 1);
        }
    }
}

/* Two children fill their parent's two receive buffers twice over and end, while it is busy. */
static void orphans(void)
{
    enum {
        CHILDREN = 2,
        MESSAGES = 2
    };
    MPI_Comm family;
    MPI_Comm_get_parent(&family);
    if (family != MPI_COMM_NULL) {
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, family);
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, family, MPI_STATUS_IGNORE);
        payload_let_arrive();
        for (int i = 0; i < MESSAGES; i++) {
            MPI_Send(&(int){MESSAGES * job_rank + i}, 1, MPI_INT, 0, 0, family);
        }
        return;
    }
    char program[PATH_MAX];
    REQUIRE(realpath("/proc/self/exe", program), "cannot find this program");
    MPI_Comm_spawn(program, (char *[]){"orphans", NULL}, CHILDREN, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                   &family, MPI_ERRCODES_IGNORE);
    for (int child = 0; child < CHILDREN; child++) {
        MPI_Recv(NULL, 0, MPI_INT, child, 0, family, MPI_STATUS_IGNORE);
    }
    payload_let_arrive();
    for (int child = 0; child < CHILDREN; child++) {
        MPI_Send(NULL, 0, MPI_INT, child, 0, family);
    }
    sleep(2);
    for (int i = 0; i < CHILDREN * MESSAGES; i++) {
        int found = -1;
        MPI_Recv(&found, 1, MPI_INT, i / MESSAGES, 0, family, MPI_STATUS_IGNORE);
        REQUIRE(found == i, "message %d holds %d", i, found);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"sums", sums}, {"stream", stream}, {"orphans", orphans}};
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
