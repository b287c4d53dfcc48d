/* SPDX-License-Identifier: BSD-3-Clause
 *
 * How much address space calls take, and keep. Each scenario prints by how much the process grew.
 */
#include <stdio.h>
#include <stdlib.h>

#include "support/job.h"

static void print_growth(size_t before)
{
    printf("growth: bytes=%ld\n", (long)(job_memory("VmSize") - before));
}

static void add_ints(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    int size = 0;
    MPI_Type_size(*type, &size);
    for (size_t i = 0; i < *count * (size / sizeof(int)); i++) {
        ((int *)in_out)[i] += ((const int *)in)[i];
    }
}

/* Rank 0 starts an Iallreduce of 1 int on each of many communicators before the others start any.
 * With user_op=1 the sum is a user op. */
static void pending(void)
{
    enum {
        CALLS = 2000
    };
    static MPI_Comm comms[CALLS];
    static MPI_Request requests[CALLS];
    static int sums[CALLS];
    MPI_Op op = MPI_SUM;
    if (job_number("user_op", 0)) {
        MPI_Op_create(add_ints, 1, &op);
    }
    for (int i = 0; i < CALLS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        MPI_Allreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, op, comms[i]);
    }
    const size_t before = job_memory("VmSize");
    if (job_rank > 0) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < CALLS; i++) {
        sums[i] = i + job_rank;
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, op, comms[i], &requests[i]);
    }
    if (job_rank == 0) {
        int done = 0;
        MPI_Testall(CALLS, requests, &done, MPI_STATUSES_IGNORE);
        print_growth(before);
        for (int rank = 1; rank < job_size; rank++) {
            MPI_Send(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD);
        }
    }
    MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < CALLS; i++) {
        REQUIRE(sums[i] == i * job_size + job_size * (job_size - 1) / 2, "wrong sum %d", i);
        MPI_Comm_free(&comms[i]);
    }
}

/* An allreduce with a user op, of one element of 200 MB. */
static void huge_element(void)
{
    enum {
        INTS = 50000000
    };
    int *element = job_alloc(INTS * sizeof(int));
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Op op = MPI_OP_NULL;
    MPI_Type_contiguous(INTS, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(add_ints, 1, &op);
    for (int i = 0; i < INTS; i++) {
        element[i] = i + job_rank;
    }
    const size_t before = job_memory("VmSize");
    MPI_Allreduce(MPI_IN_PLACE, element, 1, type, op, MPI_COMM_WORLD);
    print_growth(before);
    for (int i = 0; i < INTS; i++) {
        REQUIRE(element[i] == i * job_size + job_size * (job_size - 1) / 2, "wrong sum at %d", i);
    }
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    free(element);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"pending", pending},
        {"huge_element", huge_element},
    };
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
