/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The collectives that xhd leaves to Open MPI, in each form, on dense ints and on ints with gaps.
 * The options `send` and `receive` are lists of places, one for each rank. With late=0, the input
 * is complete before a call. It runs on 3 ranks.
 */
#include <mpi.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "late_write.h"
#include "support/job.h"

#if OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define INIT(name) MPIX_##name##_init
#else
#define INIT(name) MPI_##name##_init
#endif

enum {
    RANKS = 3,
    COUNT = 4, /* elements in a regular block, and the most in any */
    INTS = 2 * RANKS * (COUNT + 1),
    UNTOUCHED = -1,
    WRITTEN_MEANWHILE = -2
};

enum form {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    FORMS
};

/* The first five also exist among neighbors. */
enum collective {
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    BCAST,
    SCATTER,
    SCATTERV,
    GATHER,
    GATHERV,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    COLLECTIVES
};

/* Ranks are those of MPI_COMM_WORLD. */
struct peers {
    int count, ranks[RANKS];
};

/* The communicator, and for each rank whom it receives from and sends to. */
static MPI_Comm comm;
static bool is_inter;
static struct peers sources[RANKS], destinations[RANKS];

struct trial {
    enum collective collective;
    enum form form;
    int stride, root; /* ints from one element to the next; the root's rank */
    MPI_Datatype type;
    MPI_Op op;
    struct buffer send, twin, receive;
    MPI_Request request;
    struct side {
        int counts[RANKS], displacements[RANKS], bytes[RANKS];
        MPI_Aint offsets[RANKS];
        MPI_Datatype types[RANKS];
    } out, in;
};

static int value(int rank, int index, int round)
{
    return (int)(job_random(round, rank, index) % 1000);
}

static bool is_varying(enum collective collective)
{
    return collective == ALLGATHERV || collective == ALLTOALLV || collective == ALLTOALLW ||
           collective == SCATTERV || collective == GATHERV;
}

static int count_between(const struct trial *trial, int from, int to)
{
    if (trial->collective == ALLTOALLV || trial->collective == ALLTOALLW) {
        return (from + 2 * to + 2 * RANKS) % (COUNT + 1);
    }
    return !is_varying(trial->collective) ? COUNT
                                          : 1 + abs(trial->collective == SCATTERV ? to : from);
}

/* Varying blocks lie in reverse order, with room between them. */
static int start_of_block(const struct trial *trial, int index)
{
    return is_varying(trial->collective) ? (RANKS - 1 - index) * (COUNT + 1) : index * COUNT;
}

static int index_of(const struct peers *peers, int rank)
{
    int index = 0;

    while (index < peers->count && peers->ranks[index] != rank) {
        index++;
    }
    return index;
}

/* The two groups of the intercommunicator are ranks 0 and 1, and rank 2. Both send 2 * COUNT
 * elements to a reduce-scatter. */
static int share(void)
{
    return job_rank < 2 ? COUNT : 2 * COUNT;
}

static void expect_from(const struct trial *trial, int index, int round, int *expected)
{
    const enum collective collective = trial->collective;
    const int from = sources[job_rank].ranks[index];
    const bool scatters = collective >= REDUCE_SCATTER, reduces = collective >= REDUCE;
    const bool is_cut = (collective >= ALLTOALL && collective <= ALLTOALLW) ||
                        collective == SCATTER || collective == SCATTERV;
    const bool from_root = collective >= BCAST && collective <= SCATTERV;

    if (from == MPI_PROC_NULL || (from_root && from != trial->root) ||
        (collective >= GATHER && collective <= REDUCE && job_rank != trial->root)) {
        return;
    }
    const int source = scatters ? job_rank % 2 * COUNT
                       : is_cut ? start_of_block(trial, index_of(&destinations[from], job_rank))
                                : 0;
    const int target = reduces || from_root ? 0 : start_of_block(trial, index);

    for (int i = 0; i < (scatters ? share() : count_between(trial, from, job_rank)); i++) {
        int *element = &expected[(ptrdiff_t)(target + i) * trial->stride];

        *element = (*element == UNTOUCHED ? 0 : *element) +
                   value(from, (source + i) * trial->stride, round);
    }
}

static void describe_side(struct trial *trial, struct side *side, const struct peers *peers)
{
    for (int i = 0; i < peers->count; i++) {
        side->counts[i] = side == &trial->out ? count_between(trial, job_rank, peers->ranks[i])
                                              : count_between(trial, peers->ranks[i], job_rank);
        side->displacements[i] = start_of_block(trial, i);
        side->offsets[i] = side->bytes[i] =
            side->displacements[i] * trial->stride * (int)sizeof(int);
        side->types[i] = trial->type;
    }
}

#define CALL(name, nonblocking, ...)                                                      \
    (trial->form == BLOCKING      ? MPI_##name(__VA_ARGS__, comm)                         \
     : trial->form == NONBLOCKING ? MPI_##nonblocking(__VA_ARGS__, comm, &trial->request) \
                                  : INIT(name)(__VA_ARGS__, comm, MPI_INFO_NULL, &trial->request))
#define EITHER(name, lower, ...)                  \
    (is_inter ? CALL(name, I##lower, __VA_ARGS__) \
              : CALL(Neighbor_##lower, Ineighbor_##lower, __VA_ARGS__))

static int call_without_root(struct trial *trial)
{
    const struct side *out = &trial->out, *in = &trial->in;
    void *send = trial->send.data, *receive = trial->receive.data;
    MPI_Datatype type = trial->type;
    static int shares[2];

    switch (trial->collective) {
    case ALLGATHER:
        return EITHER(Allgather, allgather, send, COUNT, type, receive, COUNT, type);
    case ALLGATHERV:
        return EITHER(Allgatherv, allgatherv, send, 1 + job_rank, type, receive, in->counts,
                      in->displacements, type);
    case ALLTOALL:
        return EITHER(Alltoall, alltoall, send, COUNT, type, receive, COUNT, type);
    case ALLTOALLV:
        return EITHER(Alltoallv, alltoallv, send, out->counts, out->displacements, type, receive,
                      in->counts, in->displacements, type);
    case ALLTOALLW:
        return is_inter
                   ? CALL(Alltoallw, Ialltoallw, send, out->counts, out->bytes, out->types, receive,
                          in->counts, in->bytes, in->types)
                   : CALL(Neighbor_alltoallw, Ineighbor_alltoallw, send, out->counts, out->offsets,
                          out->types, receive, in->counts, in->offsets, in->types);
    case ALLREDUCE:
        return CALL(Allreduce, Iallreduce, send, receive, COUNT, type, trial->op);
    case REDUCE_SCATTER:
        shares[0] = shares[1] = share();
        return CALL(Reduce_scatter, Ireduce_scatter, send, receive, shares, type, trial->op);
    default:
        return CALL(Reduce_scatter_block, Ireduce_scatter_block, send, receive, share(), type,
                    trial->op);
    }
}

/* Where MPI ignores an argument, an array is NULL and a count is far too large. */
static int call(struct trial *trial)
{
    const bool is_root = job_rank == trial->root, is_remote = (job_rank < 2) != (trial->root < 2);
    const int root = is_root ? MPI_ROOT : is_remote ? trial->root % 2 : MPI_PROC_NULL;
    const int of_root = is_root ? COUNT : 1 << 20;
    const int own = !is_remote ? 1 << 20 : count_between(trial, job_rank, job_rank);
    const struct side *side = trial->collective == SCATTERV ? &trial->out : &trial->in;
    const int *counts = is_root ? side->counts : NULL,
              *displacements = is_root ? side->displacements : NULL;
    void *send = trial->send.data, *receive = trial->receive.data;
    MPI_Datatype type = trial->type;

    switch (trial->collective) {
    case BCAST:
        return CALL(Bcast, Ibcast, is_root ? send : receive, COUNT, type, root);
    case SCATTER:
        return CALL(Scatter, Iscatter, send, of_root, type, receive, own, type, root);
    case SCATTERV:
        return CALL(Scatterv, Iscatterv, send, counts, displacements, type, receive, own, type,
                    root);
    case GATHER:
        return CALL(Gather, Igather, send, own, type, receive, of_root, type, root);
    case GATHERV:
        return CALL(Gatherv, Igatherv, send, own, type, receive, counts, displacements, type, root);
    case REDUCE:
        return CALL(Reduce, Ireduce, send, receive, COUNT, type, trial->op, root);
    default:
        return call_without_root(trial);
    }
}

static void run_round(struct trial *trial, int round)
{
    int input[INTS], expected[INTS];

    for (int i = 0; i < INTS; i++) {
        input[i] = value(job_rank, i, round);
        expected[i] = UNTOUCHED;
    }
    buffer_write(&trial->receive, 0, expected, sizeof expected);
    if (job_number("late", 1)) {
        write_late(&trial->send, &trial->twin, input);
    } else {
        buffer_write(&trial->send, 0, input, sizeof input);
    }
    REQUIRE((trial->form == PERSISTENT ? MPI_Start(&trial->request) : call(trial)) == MPI_SUCCESS,
            "the call has failed");
    for (int i = 0; i < sources[job_rank].count; i++) {
        expect_from(trial, i, round, expected);
    }
    /* What the call does not receive stays the program's, so even its old value must not return. */
    for (int i = 0; i < INTS && trial->form != BLOCKING; i++) {
        if (expected[i] == UNTOUCHED) {
            expected[i] = WRITTEN_MEANWHILE;
            buffer_write(&trial->receive, i * sizeof(int), &expected[i], sizeof(int));
        }
    }
    MPI_Wait(&trial->request, MPI_STATUS_IGNORE);
    buffer_expect(&trial->receive, expected, "result");
    buffer_expect(&trial->send, input, "input");
}

static void add_spaced(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (size_t i = 0; i < (size_t)*count; i++) {
        ((int *)inout)[2 * i] += ((int *)in)[2 * i];
    }
}

static struct buffer buffer_for(const char *option)
{
    return buffer_new(place_parse(job_list_item(option, "device", job_rank)), INTS * sizeof(int),
                      NULL);
}

/* The trial on dense ints has rank 1 as its root, and the one with gaps has rank 2. */
static void run_trial(enum collective collective, enum form form, int stride)
{
    struct trial trial = {collective,
                          form,
                          stride,
                          stride,
                          MPI_INT,
                          MPI_SUM,
                          buffer_for("send"),
                          buffer_for("send"),
                          buffer_for("receive"),
                          .request = MPI_REQUEST_NULL};

    job_describe("collective %d, form %d, stride %d", collective, form, stride);
    if (stride > 1) {
        MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &trial.type);
        MPI_Type_commit(&trial.type);
        MPI_Op_create(add_spaced, 1, &trial.op);
    }
    describe_side(&trial, &trial.out, &destinations[job_rank]);
    describe_side(&trial, &trial.in, &sources[job_rank]);
    if (form == PERSISTENT) {
        call(&trial);
        run_round(&trial, 1);
    }
    run_round(&trial, 0);
    if (form == PERSISTENT) {
        MPI_Request_free(&trial.request);
    }
    if (stride > 1) {
        MPI_Type_free(&trial.type);
        MPI_Op_free(&trial.op);
    }
    buffer_free(&trial.send);
    buffer_free(&trial.twin);
    buffer_free(&trial.receive);
}

static void run_all(enum form first)
{
    REQUIRE(job_size == RANKS, "this needs %d ranks", RANKS);
    for (int i = 0; i < (is_inter ? COLLECTIVES : BCAST) * FORMS * 2; i++) {
        if (i / 2 % FORMS >= (int)first) {
            run_trial(i / 2 / FORMS, i / 2 % FORMS, 1 + i % 2);
        }
    }
    MPI_Comm_free(&comm);
}

static void intercommunicator(void)
{
    MPI_Comm group;

    MPI_Comm_split(MPI_COMM_WORLD, job_rank / 2, 0, &group);
    MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, job_rank < 2 ? 2 : 0, 0, &comm);
    MPI_Comm_free(&group);
    for (int rank = 0; rank < RANKS; rank++) {
        sources[rank] = destinations[rank] =
            rank < 2 ? (struct peers){1, {2}} : (struct peers){2, {0, 1}};
    }
    is_inter = true;
    run_all(BLOCKING);
}

static void make_line(void)
{
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){RANKS}, (int[]){0}, 0, &comm);
    for (int rank = 0; rank < RANKS; rank++) {
        sources[rank] = destinations[rank] = (struct peers){
            2, {rank > 0 ? rank - 1 : MPI_PROC_NULL, rank + 1 < RANKS ? rank + 1 : MPI_PROC_NULL}};
    }
    is_inter = false;
}

static void line(void)
{
    make_line();
    run_all(BLOCKING);
}

/* Rank 0 sends to rank 1, and both have MPI_PROC_NULL as a further neighbor. Rank 2 has none, so
 * Open MPI gives it requests with nothing to do. Open MPI's blocking calls crash on this graph. */
static void graph(void)
{
    const struct peers none = {0}, *in = &sources[job_rank], *out = &destinations[job_rank];
    const int weights[RANKS] = {1, 1, 1};

    sources[0] = sources[2] = destinations[1] = destinations[2] = none;
    sources[1] = (struct peers){2, {MPI_PROC_NULL, 0}};
    destinations[0] = (struct peers){2, {1, MPI_PROC_NULL}};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, in->count, in->ranks, weights, out->count,
                                   out->ranks, weights, MPI_INFO_NULL, 0, &comm);
    is_inter = false;
    run_all(NONBLOCKING);
}

/* One call on MPI_BOTTOM has blocks in pinned and in device memory, and each is longer than the
 * message for it. The program frees the type while the call is pending. */
static void bottom(void)
{
    const int before[3] = {job_rank, UNTOUCHED, UNTOUCHED};
    struct buffer blocks[2] = {buffer_new(place_parse("pinned"), sizeof before, before),
                               buffer_new(place_parse("device"), sizeof before, before)};
    MPI_Aint from[2], to[2];
    MPI_Datatype type, types[2];
    MPI_Request request;

    make_line();
    MPI_Type_contiguous(1, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < 2; i++) {
        MPI_Get_address(blocks[i].data, &from[i]);
        MPI_Get_address((int *)blocks[i].data + 1, &to[i]);
        types[i] = type;
    }
    const int sent[2] = {1, 1}, room[2] = {2, 2};

    MPI_Ineighbor_alltoallw(MPI_BOTTOM, sent, from, types, MPI_BOTTOM, room, to, types, comm,
                            &request);
    MPI_Type_free(&type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2; i++) {
        const int peer = sources[job_rank].ranks[i];

        buffer_expect(&blocks[i],
                      (int[]){job_rank, peer != MPI_PROC_NULL ? peer : UNTOUCHED, UNTOUCHED},
                      "block");
        buffer_free(&blocks[i]);
    }
    MPI_Comm_free(&comm);
}

/* A staged call borrows whole pages, so one that kept any would show in the address space. */
static void repeated(void)
{
    size_t warm = 0;

    make_line();
    for (int i = 0; i < 900; i++) {
        warm = i == 60 ? job_memory("VmSize") : warm;
        run_trial(ALLTOALL, i % FORMS, 2);
    }
    REQUIRE(job_memory("VmSize") < warm + (1 << 20), "grew from %zu to %zu bytes", warm,
            job_memory("VmSize"));
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"intercommunicator", intercommunicator},
                                                {"line", line},
                                                {"graph", graph},
                                                {"bottom", bottom},
                                                {"repeated", repeated}};

    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
