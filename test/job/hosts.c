/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Asks mca/common/xhd/hosts.c, which is linked in, where ranks run, and joins a spawned job.
 *
 *     hosts     compares the answers for several communicators with the ranks' host names
 *     domains   prints every rank's domains, as each rank sees them
 *     join      spawns children=N more with setting=VARIABLE=VALUE, on host=NAME, and sums with
 * them
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/common/xhd/hosts.h"
#include "support/job.h"

typedef char host_name[HOST_NAME_MAX + 1];

static void check_hosts(MPI_Comm comm)
{
    int rank, size, per_host, *hosts, first_run = 0, in_equal_runs = 1;

    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    host_name *names = job_alloc(size * sizeof *names);

    gethostname(names[rank], sizeof *names - 1);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, names, sizeof *names, MPI_CHAR, comm);
    REQUIRE(xhd_hosts_of(comm, &per_host, &hosts), "no answer");
    while (first_run < size && strcmp(names[first_run], names[0]) == 0) {
        first_run++;
    }
    for (int i = 0; i < size; i++) {
        const int answer = hosts != NULL ? hosts[i] : i - i % per_host;
        int lowest = 0;

        while (strcmp(names[lowest], names[i]) != 0) {
            lowest++;
        }
        REQUIRE(answer == lowest, "rank %d is with %d, not with %d", i, lowest, answer);
        in_equal_runs &= lowest == i - i % first_run;
    }
    REQUIRE((hosts == NULL) == in_equal_runs, "a table is for unequal runs alone");
    free(hosts);
    free(names);
}

static void check_hosts_of_parts(MPI_Comm whole)
{
    int rank;

    MPI_Comm_rank(whole, &rank);
    check_hosts(whole);
    for (uint64_t seed = 0; seed < 12; seed++) {
        MPI_Comm part;

        MPI_Comm_split(whole, job_random(seed, rank, 0) % 4 == 0,
                       (int)(job_random(seed, rank, 1) % 100), &part);
        check_hosts(part);
        MPI_Comm_free(&part);
    }
}

static void hosts(void)
{
    check_hosts_of_parts(MPI_COMM_WORLD);
}

static void domains(void)
{
    int *ranks = job_alloc(job_size * sizeof *ranks);
    int *labels = job_alloc(sizeof *labels * XHD_DOMAIN_COUNT * job_size);

    for (int i = 0; i < job_size; i++) {
        ranks[i] = job_size - 1 - i;
    }
    xhd_domains_of(MPI_COMM_WORLD, ranks, job_size, labels);
    for (int i = 0; i < job_size; i++) {
        printf("domains: rank=%d l3=%d numa=%d socket=%d\n", ranks[i],
               labels[XHD_L3_CACHE * job_size + i], labels[XHD_NUMA_NODE * job_size + i],
               labels[XHD_SOCKET * job_size + i]);
    }
    free(labels);
    free(ranks);
}

static MPI_Comm spawn(void)
{
    char *program = realpath("/proc/self/exe", NULL), *option;
    MPI_Comm children;
    MPI_Info info;

    REQUIRE(asprintf(&option, "placed=%ld", job_number("placed", 0)) > 0, "no memory");
    MPI_Info_create(&info);
    if (job_option("host", NULL) != NULL) {
        MPI_Info_set(info, "host", job_option("host", NULL));
    }
    MPI_Comm_spawn(
        "env", (char *[]){(char *)job_option("setting", "A=1"), program, "join", option, NULL},
        (int)job_number("children", 1), info, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    free(option);
    free(program);
    return children;
}

/* Whole numbers, so that the order of the sum, which may be Open MPI's, does not matter. */
static void check_sum_of_ranks(MPI_Comm comm)
{
    int rank, size;

    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    long sums[] = {rank, 1};

    MPI_Allreduce(MPI_IN_PLACE, sums, LENGTH(sums), MPI_LONG, MPI_SUM, comm);
    REQUIRE(sums[0] == size * (size - 1L) / 2 && sums[1] == size, "wrong sums");
}

static void join(void)
{
    MPI_Comm parents, both, copy;

    MPI_Comm_get_parent(&parents);
    MPI_Comm others = parents != MPI_COMM_NULL ? parents : spawn();

    MPI_Intercomm_merge(others, parents != MPI_COMM_NULL, &both);
    MPI_Comm_dup(both, &copy);
    check_sum_of_ranks(both);
    check_sum_of_ranks(copy);
    check_sum_of_ranks(MPI_COMM_WORLD);
    if (job_number("placed", 0)) {
        check_hosts_of_parts(both);
    }
    MPI_Comm_free(&copy);
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&others);
}

int main(int argc, char **argv)
{
    job_start(argc, argv);
    REQUIRE(xhd_hosts_open(), "cannot open");
    if (strcmp(argv[1], "hosts") == 0) {
        hosts();
    } else if (strcmp(argv[1], "domains") == 0) {
        domains();
    } else {
        join();
    }
    xhd_hosts_close();
    return MPI_Finalize();
}
