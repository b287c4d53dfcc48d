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
    case ALLGATHER:
        return input(call, (int)(index / count), index % count);
    case ALLTOALL:
        return input(call, (int)(index / count), rank * count + index % count);
    case BCAST:
        return input(call, call->arguments.root, index);
    default:
        return reduced(call, ranks, index);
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
    call.send_count = call.receive_count = count;
    if (which == REDUCE_SCATTER || which == REDUCE_SCATTER_BLOCK || which == ALLTOALL) {
        call.send_count *= ranks;
    }
    if (which == ALLGATHER || which == ALLTOALL) {
        call.receive_count *= ranks;
    }
    if (which == REDUCE && !is_root) {
        call.receive_count = 0;
    }
    call.send = map_guarded(call.send_count);
    call.receive = map_guarded(call.receive_count);
    for (size_t i = 0; i < call.send_count; i++) {
        call.send[i] = input(&call, rank, i);
    }
    for (size_t i = 0; i < call.receive_count; i++) {
        call.receive[i] = which == BCAST && is_root ? call.send[i] : -1;
    }
    call.block_counts = allocate(ranks, sizeof(int));
    for (int i = 0; i < ranks; i++) {
        call.block_counts[i] = arguments.count;
    }
    return call;
}

static int call_blocking(const struct call *call, MPI_Op op)
{
    const int count = call->arguments.count, root = call->arguments.root;
    int *send = call->send, *receive = call->receive;

    switch (call->arguments.collective) {
    case ALLREDUCE:
        return MPI_Allreduce(send, receive, count, MPI_INT, op, call->comm);
    case REDUCE:
        return MPI_Reduce(send, receive, count, MPI_INT, op, root, call->comm);
    case REDUCE_SCATTER:
        return MPI_Reduce_scatter(send, receive, call->block_counts, MPI_INT, op, call->comm);
    case REDUCE_SCATTER_BLOCK:
        return MPI_Reduce_scatter_block(send, receive, count, MPI_INT, op, call->comm);
    case ALLGATHER:
        return MPI_Allgather(send, count, MPI_INT, receive, count, MPI_INT, call->comm);
    case ALLTOALL:
        return MPI_Alltoall(send, count, MPI_INT, receive, count, MPI_INT, call->comm);
    case BCAST:
        return MPI_Bcast(receive, count, MPI_INT, root, call->comm);
    default:
        return MPI_Barrier(call->comm);
    }
}

static int call_nonblocking(const struct call *call, MPI_Op op, MPI_Request *request)
{
    const int count = call->arguments.count, root = call->arguments.root;
    int *send = call->send, *receive = call->receive;
    MPI_Comm comm = call->comm;

    switch (call->arguments.collective) {
    case ALLREDUCE:
        return MPI_Iallreduce(send, receive, count, MPI_INT, op, comm, request);
    case REDUCE:
        return MPI_Ireduce(send, receive, count, MPI_INT, op, root, comm, request);
    case REDUCE_SCATTER:
        return MPI_Ireduce_scatter(send, receive, call->block_counts, MPI_INT, op, comm, request);
    case REDUCE_SCATTER_BLOCK:
        return MPI_Ireduce_scatter_block(send, receive, count, MPI_INT, op, comm, request);
    case ALLGATHER:
        return MPI_Iallgather(send, count, MPI_INT, receive, count, MPI_INT, comm, request);
    case ALLTOALL:
        return MPI_Ialltoall(send, count, MPI_INT, receive, count, MPI_INT, comm, request);
    case BCAST:
        return MPI_Ibcast(receive, count, MPI_INT, root, comm, request);
    default:
        return MPI_Ibarrier(comm, request);
    }
}

static int call_persistent(const struct call *call, MPI_Op op, MPI_Request *request)
{
    const int error = MPI_Allreduce_init(call->send, call->receive, call->arguments.count, MPI_INT,
                                         op, call->comm, MPI_INFO_NULL, request);
    return error != MPI_SUCCESS ? error : MPI_Start(request);
}

void call_start(struct call *call)
{
    MPI_Op op = (MPI_Op[]){MPI_SUM, MPI_MAX, MPI_BXOR}[call->arguments.op];

    if (call->arguments.mode == BLOCKING) {
        call->error = call_blocking(call, op);
    } else if (call->arguments.mode == NONBLOCKING) {
        call->error = call_nonblocking(call, op, &call->request);
    } else {
        call->error = call_persistent(call, op, &call->request);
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
    call_check((struct arguments){.collective = ALLREDUCE, .count = LONG}, 1, comm);
    call_check((struct arguments){.collective = ALLREDUCE, .count = SHORT}, 2, comm);
}

const char *describe(struct arguments arguments)
{
    static const char *const modes[] = {"blocking", "nonblocking", "persistent"};
    static const char *const ops[] = {"MPI_SUM", "MPI_MAX", "MPI_BXOR"};
    static const char *const collectives[] = {
        "allreduce", "reduce",   "reduce_scatter", "reduce_scatter_block",
        "allgather", "alltoall", "bcast",          "barrier"};
    static char text[128];

    snprintf(text, sizeof text, "%s %s (count %d, root %d, %s)", modes[arguments.mode],
             collectives[arguments.collective], arguments.count, arguments.root, ops[arguments.op]);
    return text;
}
