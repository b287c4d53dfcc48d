/* SPDX-License-Identifier: BSD-3-Clause */
#include "call.h"

#include <sys/mman.h>
#include <unistd.h>

static size_t whole_pages(size_t count)
{
    const size_t page = (size_t)getpagesize();
    return (count * sizeof(int) + page - 1) / page * page;
}

static int *map_guarded(size_t count)
{
    const size_t bytes = whole_pages(count);
    char *start = mmap(NULL, bytes + getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(start != MAP_FAILED && mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0,
            "cannot map a buffer of %zu bytes: %m", bytes);
    return (int *)(start + bytes) - count;
}

static void unmap_guarded(int *buffer, size_t count)
{
    munmap((char *)(buffer + count) - whole_pages(count), whole_pages(count) + getpagesize());
}

static int input(const struct call *call, int rank, size_t index)
{
    const uint32_t mixed = (uint32_t)(index + 7919U * (size_t)call->seed + 1) * 2654435761U;
    return (int)((mixed * (2U * rank + 1)) >> 12);
}

static int reduced(const struct call *call, int ranks, size_t index)
{
    int result = 0;

    for (int rank = 0; rank < ranks; rank++) {
        const int value = input(call, rank, index);
        if (call->arguments.op == SUM) {
            result += value;
        } else if (call->arguments.op == BXOR) {
            result ^= value;
        } else if (value > result) {
            result = value;
        }
    }
    return result;
}

static int expected(const struct call *call, int rank, int ranks, size_t index)
{
    const size_t count = (size_t)call->arguments.count;

    switch (call->arguments.collective) {
    case REDUCE_SCATTER:
    case REDUCE_SCATTER_BLOCK:
        return reduced(call, ranks, rank * count + index);
    case SCAN:
        return reduced(call, rank + 1, index);
    case EXSCAN:
        return reduced(call, rank, index);
    case ALLGATHER:
    case ALLGATHERV:
    case GATHER:
    case GATHERV:
        return input(call, (int)(index / count), index % count);
    case ALLTOALL:
    case ALLTOALLV:
    case ALLTOALLW:
        return input(call, (int)(index / count), rank * count + index % count);
    case SCATTER:
    case SCATTERV:
        return input(call, call->arguments.root, rank * count + index);
    case BCAST:
        return input(call, call->arguments.root, index);
    default:
        return reduced(call, ranks, index);
    }
}

bool goes_to_root(enum collective collective)
{
    return collective == REDUCE || collective == GATHER || collective == GATHERV;
}

bool comes_from_root(enum collective collective)
{
    return collective == BCAST || collective == SCATTER || collective == SCATTERV;
}

/* Whether the send buffer and the receive buffer have a block for each rank. */
static const struct {
    bool send, receive;
} has_blocks[COLLECTIVES] = {
    [REDUCE_SCATTER] = {true, false}, [REDUCE_SCATTER_BLOCK] = {true, false},
    [ALLGATHER] = {false, true},      [ALLGATHERV] = {false, true},
    [GATHER] = {false, true},         [GATHERV] = {false, true},
    [SCATTER] = {true, false},        [SCATTERV] = {true, false},
    [ALLTOALL] = {true, true},        [ALLTOALLV] = {true, true},
    [ALLTOALLW] = {true, true},
};

static void list_blocks(struct call *call, int ranks)
{
    const int unit = call->arguments.collective == ALLTOALLW ? sizeof(int) : 1;

    call->block_counts = allocate(ranks, sizeof(int));
    call->displacements = allocate(ranks, sizeof(int));
    call->types = (MPI_Datatype *)allocate(ranks, sizeof(MPI_Datatype));
    for (int i = 0; i < ranks; i++) {
        call->block_counts[i] = call->arguments.count;
        call->displacements[i] = i * call->arguments.count * unit;
        call->types[i] = MPI_INT;
    }
}

struct call call_prepare(struct arguments arguments, int seed, MPI_Comm comm)
{
    const enum collective which = arguments.collective;
    const bool is_root = rank_in(comm) == arguments.root;
    const int rank = rank_in(comm), ranks = size_of(comm);
    const size_t count = which == BARRIER ? 0 : (size_t)arguments.count;
    struct call call = {.arguments = arguments, .comm = comm, .seed = seed};

    call.request = MPI_REQUEST_NULL;
    call.send_count = has_blocks[which].send ? count * ranks : count;
    call.receive_count = has_blocks[which].receive ? count * ranks : count;
    if ((goes_to_root(which) && !is_root) || (which == EXSCAN && rank == 0)) {
        call.receive_count = 0;
    }
    if (comes_from_root(which) && !is_root) {
        call.send_count = 0;
    }
    call.send = map_guarded(call.send_count);
    call.receive = map_guarded(call.receive_count);
    for (size_t i = 0; i < call.send_count; i++) {
        call.send[i] = input(&call, rank, i);
    }
    for (size_t i = 0; i < call.receive_count; i++) {
        call.receive[i] = which == BCAST && is_root ? call.send[i] : -1;
    }
    list_blocks(&call, ranks);
    return call;
}

/* The three forms of a call have the same arguments, up to the communicator. */
#define ANY_MODE(name, nonblocking, ...)                        \
    (call->arguments.mode == BLOCKING ? MPI_##name(__VA_ARGS__) \
     : call->arguments.mode == NONBLOCKING                      \
         ? MPI_##nonblocking(__VA_ARGS__, &call->request)       \
         : PERSISTENT_FORM(name)(__VA_ARGS__, MPI_INFO_NULL, &call->request))

#define ONE_COUNT(buffer) call->buffer, call->arguments.count, MPI_INT
#define COUNTS(buffer) call->buffer, call->block_counts, call->displacements, MPI_INT
#define COUNTS_AND_TYPES(buffer) call->buffer, call->block_counts, call->displacements, call->types

static int call_mpi(struct call *call)
{
    const int root = call->arguments.root;
    MPI_Op op = (MPI_Op[]){MPI_SUM, MPI_MAX, MPI_BXOR}[call->arguments.op];
    MPI_Comm comm = call->comm;

    switch (call->arguments.collective) {
    case ALLREDUCE:
        return ANY_MODE(Allreduce, Iallreduce, call->send, ONE_COUNT(receive), op, comm);
    case REDUCE:
        return ANY_MODE(Reduce, Ireduce, call->send, ONE_COUNT(receive), op, root, comm);
    case REDUCE_SCATTER:
        return ANY_MODE(Reduce_scatter, Ireduce_scatter, call->send, call->receive,
                        call->block_counts, MPI_INT, op, comm);
    case REDUCE_SCATTER_BLOCK:
        return ANY_MODE(Reduce_scatter_block, Ireduce_scatter_block, call->send, ONE_COUNT(receive),
                        op, comm);
    case SCAN:
        return ANY_MODE(Scan, Iscan, call->send, ONE_COUNT(receive), op, comm);
    case EXSCAN:
        return ANY_MODE(Exscan, Iexscan, call->send, ONE_COUNT(receive), op, comm);
    case ALLGATHER:
        return ANY_MODE(Allgather, Iallgather, ONE_COUNT(send), ONE_COUNT(receive), comm);
    case ALLGATHERV:
        return ANY_MODE(Allgatherv, Iallgatherv, ONE_COUNT(send), COUNTS(receive), comm);
    case ALLTOALL:
        return ANY_MODE(Alltoall, Ialltoall, ONE_COUNT(send), ONE_COUNT(receive), comm);
    case ALLTOALLV:
        return ANY_MODE(Alltoallv, Ialltoallv, COUNTS(send), COUNTS(receive), comm);
    case ALLTOALLW:
        return ANY_MODE(Alltoallw, Ialltoallw, COUNTS_AND_TYPES(send), COUNTS_AND_TYPES(receive),
                        comm);
    case GATHER:
        return ANY_MODE(Gather, Igather, ONE_COUNT(send), ONE_COUNT(receive), root, comm);
    case GATHERV:
        return ANY_MODE(Gatherv, Igatherv, ONE_COUNT(send), COUNTS(receive), root, comm);
    case SCATTER:
        return ANY_MODE(Scatter, Iscatter, ONE_COUNT(send), ONE_COUNT(receive), root, comm);
    case SCATTERV:
        return ANY_MODE(Scatterv, Iscatterv, COUNTS(send), ONE_COUNT(receive), root, comm);
    case BCAST:
        return ANY_MODE(Bcast, Ibcast, ONE_COUNT(receive), root, comm);
    default:
        return ANY_MODE(Barrier, Ibarrier, comm);
    }
}

void call_start(struct call *call)
{
    call->error = call_mpi(call);
    if (call->arguments.mode == PERSISTENT && call->error == MPI_SUCCESS) {
        call->error = MPI_Start(&call->request);
    }
}

int call_finish(struct call *call)
{
    const int rank = rank_in(call->comm), ranks = size_of(call->comm);
    int class = MPI_SUCCESS;

    if (call->error == MPI_SUCCESS) {
        call->error = MPI_Wait(&call->request, MPI_STATUS_IGNORE);
    }
    if (call->arguments.mode == PERSISTENT && call->request != MPI_REQUEST_NULL) {
        MPI_Request_free(&call->request);
    }
    for (size_t i = 0; call->error == MPI_SUCCESS && i < call->receive_count; i++) {
        REQUIRE(call->receive[i] == expected(call, rank, ranks, i),
                "%s succeeded with %d in element %zu, not %d", describe(call->arguments),
                call->receive[i], i, expected(call, rank, ranks, i));
    }
    unmap_guarded(call->send, call->send_count);
    unmap_guarded(call->receive, call->receive_count);
    free(call->block_counts);
    free(call->displacements);
    free((void *)call->types);
    MPI_Error_class(call->error, &class);
    return class;
}

int call_try(struct arguments arguments, int seed, MPI_Comm comm)
{
    struct call call = call_prepare(arguments, seed, comm);

    call_start(&call);
    return call_finish(&call);
}

void call_check(struct arguments arguments, int seed, MPI_Comm comm)
{
    const int class = call_try(arguments, seed, comm);
    REQUIRE(class == MPI_SUCCESS, "%s gave error class %d", describe(arguments), class);
}

void warm_up(MPI_Comm comm)
{
    const int cold_calls = 32;

    for (int i = 0; i < cold_calls; i++) {
        int ones[2] = {1, 1};

        REQUIRE(MPI_Allreduce(MPI_IN_PLACE, ones, 2, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS &&
                    ones[1] == size_of(comm),
                "a sum failed");
    }
    call_check((struct arguments){.collective = ALLREDUCE, .count = LONG}, 1, comm);
    call_check((struct arguments){.collective = ALLREDUCE, .count = SHORT}, 2, comm);
}

const char *describe(struct arguments arguments)
{
    static const char *const modes[] = {"blocking", "nonblocking", "persistent"};
    static const char *const ops[] = {"MPI_SUM", "MPI_MAX", "MPI_BXOR"};
    static const char *const collectives[COLLECTIVES] = {
        "allreduce", "reduce",    "reduce_scatter", "reduce_scatter_block",
        "scan",      "exscan",    "allgather",      "allgatherv",
        "alltoall",  "gather",    "scatter",        "bcast",
        "barrier",   "alltoallv", "alltoallw",      "gatherv",
        "scatterv"};
    static char text[128];

    snprintf(text, sizeof text, "%s %s (count %d, root %d, %s)", modes[arguments.mode],
             collectives[arguments.collective], arguments.count, arguments.root, ops[arguments.op]);
    return text;
}
