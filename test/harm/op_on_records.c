/* SPDX-License-Identifier: BSD-3-Clause
 *
 * A non-commutative user op that takes a vector of doubles as records of three. MPI may cut the
 * vector anywhere, but Open MPI never does for such an op, and programs rely on that.
 *
 * A record (a, b, n) is the function a * x + b, made of n functions, and the op composes them.
 */
#include "common.h"

struct record {
    double a, b, n;
};

static struct record compose(struct record f, struct record g)
{
    return (struct record){f.a * g.a, f.a * g.b + f.b, f.n + g.n};
}

static void compose_all(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    const struct record *f = in;
    struct record *g = in_out;

    (void)type;
    REQUIRE(*count % 3 == 0, "the op was given %d doubles, which cuts a record", *count);
    for (int i = 0; i < *count / 3; i++) {
        g[i] = compose(f[i], g[i]);
    }
}

static struct record input(int rank, int index)
{
    return (struct record){2 + (rank + index) % 3, rank + index % 101, 1};
}

/* Also clears the result for the next call. */
static void check(const char *name, struct record *result, int first, int records)
{
    const int ranks = size_of(MPI_COMM_WORLD);

    for (int i = 0; i < records; i++) {
        struct record right = input(0, first + i);
        for (int rank = 1; rank < ranks; rank++) {
            right = compose(right, input(rank, first + i));
        }
        REQUIRE(result[i].a == right.a && result[i].b == right.b && result[i].n == right.n,
                "%s: record %d of %d is wrong", name, i, records);
        result[i] = (struct record){0};
    }
}

static void reduce_in_every_way(int records, MPI_Op op)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    const int rank = rank_in(comm), ranks = size_of(comm), count = 3 * records, root = ranks - 1;
    struct record *send = allocate((size_t)records * ranks, sizeof *send);
    struct record *result = allocate(records, sizeof *result);
    int *counts = allocate(ranks, sizeof *counts);
    MPI_Request request = MPI_REQUEST_NULL;

    for (int i = 0; i < records * ranks; i++) {
        send[i] = input(rank, i);
        counts[i % ranks] = count;
    }
    MPI_Allreduce(send, result, count, MPI_DOUBLE, op, comm);
    check("Allreduce", result, 0, records);

    memcpy(result, send, records * sizeof *send);
    MPI_Iallreduce(MPI_IN_PLACE, result, count, MPI_DOUBLE, op, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check("Iallreduce in place", result, 0, records);

    PERSISTENT_FORM(Allreduce)(send, result, count, MPI_DOUBLE, op, comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    check("Allreduce_init", result, 0, records);

    MPI_Reduce(send, result, count, MPI_DOUBLE, op, root, comm);
    check("Reduce", result, 0, rank == root ? records : 0);

    MPI_Ireduce(send, result, count, MPI_DOUBLE, op, 0, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check("Ireduce", result, 0, rank == 0 ? records : 0);

    MPI_Reduce_scatter_block(send, result, count, MPI_DOUBLE, op, comm);
    check("Reduce_scatter_block", result, rank * records, records);

    MPI_Reduce_scatter(send, result, counts, MPI_DOUBLE, op, comm);
    check("Reduce_scatter", result, rank * records, records);

    free(counts);
    free(result);
    free(send);
}

int main(int argc, char **argv)
{
    static const int records[] = {1, 11, 1000, 200003};
    MPI_Op op = MPI_OP_NULL;

    MPI_Init(&argc, &argv);
    MPI_Op_create(compose_all, false, &op);
    for (int i = 0; i < LENGTH(records); i++) {
        reduce_in_every_way(records[i], op);
    }
    MPI_Op_free(&op);
    return MPI_Finalize();
}
