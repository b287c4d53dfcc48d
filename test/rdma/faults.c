/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Traffic between two ranks during which something breaks: by the environment's doing, or because
 * rank 1 becomes another program or takes a link down before the third round. The other scenarios
 * explain themselves.
 *
 *   die=1      rank 1 becomes `sleep`: its queue pairs go, and mpirun sees no exit to react to
 *   cut=LINK   rank 1 takes this network link down
 *   count=N    the floats in each sum (default 9001)
 *   surplus=N  rank 1 has so many more of them in the third round
 *   memory=M   where the sums' buffers are, as for place_parse (default host)
 */
#include <limits.h>
#include <net/if.h>
#include <signal.h>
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
    LONG = 65536,
    CALLS_TO_SET_UP = 200,
    STATUS_AFTER_DEATH = 42
};

static void set_link(short flags)
{
    struct ifreq request = {.ifr_flags = flags};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", job_option("cut", ""));
    int any = socket(AF_INET, SOCK_DGRAM, 0);
    REQUIRE(ioctl(any, SIOCSIFFLAGS, &request) == 0, "cannot switch %s", request.ifr_name);
    close(any);
}

static void become_sleep(void)
{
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

static void strike(int round)
{
    if (job_rank == 1 && round == FATAL_ROUND && job_option("cut", NULL)) {
        set_link(0);
    }
    if (job_rank == 1 && round == FATAL_ROUND && job_number("die", 0)) {
        become_sleep();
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

static void swap_through(char *buffers, int round)
{
    payload_fill(buffers, LONG, (uint64_t)round, job_rank);
    MPI_Sendrecv(buffers, LONG, MPI_BYTE, !job_rank, 0, buffers + LONG, LONG, MPI_BYTE, !job_rank,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    payload_expect(buffers + LONG, LONG, (uint64_t)round, !job_rank);
}

/* The link is down for 20 s, while rank 1 is outside MPI and rank 0 waits for it. The buffers that
 * were used before stay mapped, as the heap does, and all but the first are not used again. */
static void outage(void)
{
    static char buffers[32][2 * LONG];
    const size_t at_first = job_memory("VmPin");
    for (int round = 0; round < (int)LENGTH(buffers); round++) {
        swap_through(buffers[round], round);
    }
    const size_t before = job_memory("VmPin");
    MPI_Barrier(MPI_COMM_WORLD);
    if (job_rank == 1) {
        payload_let_arrive();
        set_link(0);
        sleep(20);
        set_link(IFF_UP | IFF_BROADCAST | IFF_MULTICAST);
    }
    MPI_Bcast(&(int){0}, 1, MPI_INT, 1, MPI_COMM_WORLD);
    swap_through(buffers[0], 0);
    printf("pinned: before=%zu after=%zu\n", before - at_first, job_memory("VmPin") - at_first);
}

/* Rank 1 broadcasts and dies. Rank 0 finds it lost in another call, and only then receives. */
static void last_message(void)
{
    MPI_Comm comms[2];
    int value = 1;
    for (int i = 0; i < 2; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        MPI_Comm_set_errhandler(comms[i], MPI_ERRORS_RETURN);
        for (int call = 0; call < CALLS_TO_SET_UP; call++) {
            MPI_Allreduce(MPI_IN_PLACE, &(double){0}, 1, MPI_DOUBLE, MPI_SUM, comms[i]);
        }
    }
    char text[100] = "";
    if (job_rank == 1) {
        payload_fill(text, sizeof text, 0, 1);
        MPI_Bcast(text, sizeof text, MPI_BYTE, 1, comms[0]);
        become_sleep();
    }
    sleep(1);
    REQUIRE(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comms[1]) != MPI_SUCCESS,
            "a sum with a dead rank succeeded");
    REQUIRE(MPI_Bcast(text, sizeof text, MPI_BYTE, 1, comms[0]) == MPI_SUCCESS,
            "the message is lost");
    payload_expect(text, sizeof text, 0, 1);
    MPI_Abort(MPI_COMM_WORLD, STATUS_AFTER_DEATH);
}

/* Under fault tolerance, rank 2 dies in a way that only xgdr can notice. The others go on. */
static void survivors(void)
{
    static char buffers[2 * LONG];
    int victim = getpid();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (job_rank == 2) {
        MPI_Ssend(&victim, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        become_sleep();
    }
    if (job_rank == 0) {
        MPI_Recv(&victim, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        REQUIRE(MPI_Send(buffers, LONG, MPI_BYTE, 2, 0, MPI_COMM_WORLD) != MPI_SUCCESS,
                "a dead rank has received");
        kill(victim, SIGKILL);
    }
    swap_through(buffers, 0);
    printf("survived: rank=%d\n", job_rank);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"sums", sums},
        {"stream", stream},
        {"orphans", orphans},
        {"outage", outage},
        {"last_message", last_message},
        {"survivors", survivors},
    };
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
