/* SPDX-License-Identifier: BSD-3-Clause */
#include "call.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef PERSISTENT_NAME
#define INITIALIZE(name, ...) PERSISTENT_NAME(name)(__VA_ARGS__, MPI_INFO_NULL, &call->request)
#else
#define INITIALIZE(name, ...) MPI_ERR_OTHER /* no such form is in the table */
#endif

/* The forms of a collective differ only in their last arguments. */
#define ANY_FORM(name, nonblocking, ...)                                                     \
    (call->collective->form == NONBLOCKING  ? MPI_##nonblocking(__VA_ARGS__, &call->request) \
     : call->collective->form == PERSISTENT ? INITIALIZE(name, __VA_ARGS__)                  \
                                            : MPI_##name(__VA_ARGS__))

/* Makes a blocking call, starts a nonblocking one, or initializes a persistent one. */
static int enter(call_t *call, MPI_Comm comm)
{
    bool in_place = call->layout.in_place;
    const void *in = in_place ? MPI_IN_PLACE : call->send.data;
    void *out = call->receive.data;
    /* A scatter in place has its input, and not its result, in the only buffer. */
    const void *whole = in_place ? out : in;
    void *part = in_place ? MPI_IN_PLACE : out;
    int n = (int)call->count;
    const int *counts = call->counts, *at = call->displacements;
    MPI_Datatype type = call->type, *types = call->types;
    MPI_Op op = call->op;
    switch (call->collective->kind) {
    case ALLREDUCE:
        return ANY_FORM(Allreduce, Iallreduce, in, out, n, type, op, comm);
    case REDUCE:
        return ANY_FORM(Reduce, Ireduce, in, out, n, type, op, ROOT, comm);
    case REDUCE_SCATTER:
        return ANY_FORM(Reduce_scatter, Ireduce_scatter, in, out, counts, type, op, comm);
    case REDUCE_SCATTER_BLOCK:
        return ANY_FORM(Reduce_scatter_block, Ireduce_scatter_block, in, out, *counts, type, op,
                        comm);
    case SCAN:
        return ANY_FORM(Scan, Iscan, in, out, n, type, op, comm);
    case EXSCAN:
        return ANY_FORM(Exscan, Iexscan, in, out, n, type, op, comm);
    case ALLGATHER:
        return ANY_FORM(Allgather, Iallgather, in, n, type, out, n, type, comm);
    case ALLGATHERV:
        return ANY_FORM(Allgatherv, Iallgatherv, in, n, type, out, counts, at, type, comm);
    case BCAST:
        return ANY_FORM(Bcast, Ibcast, out, n, type, ROOT, comm);
    case ALLTOALL:
        return ANY_FORM(Alltoall, Ialltoall, in, n, type, out, n, type, comm);
    case ALLTOALLV:
        return ANY_FORM(Alltoallv, Ialltoallv, in, counts, at, type, out, counts, at, type, comm);
    case ALLTOALLW:
        return ANY_FORM(Alltoallw, Ialltoallw, in, counts, at, types, out, counts, at, types, comm);
    case GATHER:
        return ANY_FORM(Gather, Igather, in, n, type, out, n, type, ROOT, comm);
    case GATHERV:
        return ANY_FORM(Gatherv, Igatherv, in, n, type, out, counts, at, type, ROOT, comm);
    case SCATTER:
        return ANY_FORM(Scatter, Iscatter, whole, n, type, part, n, type, ROOT, comm);
    case SCATTERV:
        return ANY_FORM(Scatterv, Iscatterv, whole, counts, at, type, part, n, type, ROOT, comm);
    case BARRIER:
        return ANY_FORM(Barrier, Ibarrier, comm);
    default:
        buffer_copy(&call->receive, &call->send, call_bytes_of(call, call->count));
        return MPI_SUCCESS;
    }
}

void call_start(call_t *call)
{
    if (call->collective->form == PERSISTENT) {
        MPI_Start(&call->request);
    } else if (call->collective->form == ON_A_DUPLICATE) {
        MPI_Comm comm = MPI_COMM_NULL;
        MPI_Comm_dup(call->comm, &comm);
        enter(call, comm);
        MPI_Comm_free(&comm);
    } else {
        enter(call, call->comm);
    }
}

void call_wait(call_t *call)
{
    if (call->request != MPI_REQUEST_NULL) {
        MPI_Wait(&call->request, MPI_STATUS_IGNORE);
    }
}

void call_run(call_t *call)
{
    call_start(call);
    call_wait(call);
}

static void list_blocks(call_t *call)
{
    collective_kind_t kind = call->collective->kind;
    size_t ranks = (size_t)call->pattern.ranks;
    size_t stride = 0;
    if (kind == ALLGATHERV || kind == ALLTOALLV || kind == GATHERV || kind == SCATTERV) {
        stride = call->count;
    } else if (kind == ALLTOALLW) {
        stride = call_bytes_of(call, call->count);
    }
    if (stride * (ranks - 1) > INT_MAX) {
        fail("the displacements of %s at %zu bytes do not fit an int; lower --sizes",
             call->collective->name, call_bytes_of(call, call->count));
    }
    call->counts = memory_zeroed(ranks * sizeof *call->counts);
    call->displacements = memory_zeroed(ranks * sizeof *call->displacements);
    call->types = memory_zeroed(ranks * sizeof *call->types);
    for (size_t rank = 0; rank < ranks; rank++) {
        layout_t theirs = layout_of(kind, (int)rank, (int)ranks, call->count, false);
        call->counts[rank] = (int)theirs.block.length;
        call->displacements[rank] = (int)(rank * stride);
        call->types[rank] = call->type;
    }
}

call_t call_create(const collective_t *collective, pattern_t pattern, size_t count,
                   memory_kind_t memory, bool in_place)
{
    call_t call = {.collective = collective,
                   .pattern = pattern,
                   .count = count,
                   .comm = MPI_COMM_WORLD,
                   .type = pattern_datatype(&pattern),
                   .op = pattern_op(&pattern),
                   .request = MPI_REQUEST_NULL};
    MPI_Comm_rank(call.comm, &call.rank);
    call.layout = layout_of(collective->kind, call.rank, pattern.ranks, count, in_place);
    list_blocks(&call);
    call.receive = buffer_allocate(memory, call_bytes_of(&call, call.layout.room) + GUARD_BYTES);
    if (!call.layout.in_place && call.layout.inputs > 0) {
        call.send = buffer_allocate(memory, call_bytes_of(&call, call.layout.inputs));
    }
    if (collective->form == PERSISTENT) {
        enter(&call, call.comm);
    }
    return call;
}

void call_destroy(call_t *call)
{
    if (call->request != MPI_REQUEST_NULL) {
        MPI_Request_free(&call->request);
    }
    buffer_free(&call->send);
    buffer_free(&call->receive);
    free(call->counts);
    free(call->displacements);
    free(call->types);
}

void call_prepare(call_t *call)
{
    const layout_t *layout = &call->layout;
    size_t receive_bytes = call_bytes_of(call, layout->room) + GUARD_BYTES;
    call->pattern.seed++;
    memset(call->receive.view, PATTERN_POISON, receive_bytes);
    if (layout->in_place) {
        pattern_write_input(&call->pattern, call->rank, layout->inputs,
                            (char *)call->receive.view + call_bytes_of(call, layout->input_at));
    } else if (layout->inputs > 0) {
        pattern_write_input(&call->pattern, call->rank, layout->inputs, call->send.view);
        buffer_upload(&call->send, call_bytes_of(call, layout->inputs));
    }
    buffer_upload(&call->receive, receive_bytes);
}

void call_write_input(const call_t *call)
{
    const layout_t *layout = &call->layout;
    if (layout->inputs > 0) {
        buffer_rewrite(layout->in_place ? &call->receive : &call->send,
                       call_bytes_of(call, layout->input_at), call_bytes_of(call, layout->inputs));
    }
}

void call_read_result(const call_t *call)
{
    buffer_read(&call->receive, call_bytes_of(call, layout_results(&call->layout)));
}

size_t call_bytes(const call_t *call)
{
    size_t results = layout_results(&call->layout);
    return call_bytes_of(call, results > call->layout.inputs ? results : call->layout.inputs);
}

double call_bus_factor(const call_t *call)
{
    double others = (call->pattern.ranks - 1.0) / call->pattern.ranks;
    switch (call->collective->kind) {
    case ALLREDUCE:
        return 2 * others;
    case REDUCE:
    case SCAN:
    case EXSCAN:
    case BCAST:
    case COPY:
        return 1;
    default:
        return others;
    }
}

/* The index of the first wrong element of the result, or its length. */
static size_t first_wrong(const call_t *call)
{
    const layout_t *layout = &call->layout;
    size_t right = 0;
    for (int i = 0; i < layout->blocks && right == (size_t)i * layout->block.length; i++) {
        right += pattern_first_wrong(&call->pattern, layout_block(layout, i),
                                     (const char *)call->receive.view + call_bytes_of(call, right));
    }
    return right;
}

bool call_result_is_right(const call_t *call)
{
    size_t size = call_bytes_of(call, call->count);
    size_t end = call_bytes_of(call, call->layout.room);
    buffer_download(&call->receive, end + GUARD_BYTES);
    size_t wrong = first_wrong(call);
    if (wrong < layout_results(&call->layout)) {
        (void)fprintf(stderr,
                      "xhd-bench: rank %d: wrong result at %zu bytes, from element %zu, in %s\n",
                      call->rank, size, wrong, call->collective->name);
        return false;
    }
    const unsigned char *guard = (const unsigned char *)call->receive.view + end;
    for (size_t i = 0; i < GUARD_BYTES; i++) {
        if (guard[i] != PATTERN_POISON) {
            (void)fprintf(stderr, "xhd-bench: rank %d: write past the end at %zu bytes, in %s\n",
                          call->rank, size, call->collective->name);
            return false;
        }
    }
    return true;
}
