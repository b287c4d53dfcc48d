/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Lays out, makes and checks each of the calls.
 */
#include "collective.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if MPI_VERSION < 4 && defined(OPEN_MPI)
#include <mpi-ext.h>
#endif
#if MPI_VERSION < 4 && defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define MPI_Allreduce_init MPIX_Allreduce_init
#endif
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5 || defined(MPI_Allreduce_init)
#define HAVE_PERSISTENT
#endif

enum {
    ROOT = 0,
    GUARD_BYTES = 64
};

const collective_t collectives[] = {
    {"allreduce", ALLREDUCE, BLOCKING},
    {"iallreduce", ALLREDUCE, NONBLOCKING},
#ifdef HAVE_PERSISTENT
    {"allreduce_init", ALLREDUCE, PERSISTENT},
#endif
    {"reduce", REDUCE, BLOCKING},
    {"ireduce", REDUCE, NONBLOCKING},
    {"reduce_scatter", REDUCE_SCATTER, BLOCKING},
    {"ireduce_scatter", REDUCE_SCATTER, NONBLOCKING},
    {"reduce_scatter_block", REDUCE_SCATTER_BLOCK, BLOCKING},
    {"ireduce_scatter_block", REDUCE_SCATTER_BLOCK, NONBLOCKING},
    {"allgather", ALLGATHER, BLOCKING},
    {"iallgather", ALLGATHER, NONBLOCKING},
    {"bcast", BCAST, BLOCKING},
    {"ibcast", BCAST, NONBLOCKING},
    {"alltoall", ALLTOALL, BLOCKING},
    {"ialltoall", ALLTOALL, NONBLOCKING},
    {"barrier", BARRIER, BLOCKING},
    {"ibarrier", BARRIER, NONBLOCKING},
    {"dup_allreduce", ALLREDUCE, ON_A_DUPLICATE},
    {"copy", COPY, BLOCKING},
    {.name = NULL},
};

static size_t bytes_of(const call_t *call, size_t count)
{
    return count * call->pattern.type->size;
}

static const void *send_argument(const call_t *call)
{
    return call->in_place ? MPI_IN_PLACE : call->send.data;
}

/* As evenly as can be. Equal blocks need the vector cut to a multiple, or grown to one each. */
static void scatter(call_t *call)
{
    size_t ranks = (size_t)call->pattern.ranks;
    size_t rank = (size_t)call->rank;
    size_t block = call->pattern.count / ranks;
    if (call->collective->kind == REDUCE_SCATTER_BLOCK) {
        block = block > 0 ? block : 1;
        call->pattern.count = block * ranks;
    }
    size_t longer = call->pattern.count % ranks;
    call->counts = memory_zeroed(ranks * sizeof *call->counts);
    for (size_t other = 0; other < ranks; other++) {
        call->counts[other] = (int)(block + (other < longer));
    }
    call->first = rank * block + (rank < longer ? rank : longer);
    call->length = (size_t)call->counts[rank];
}

call_t call_create(const collective_t *collective, pattern_t pattern, memory_kind_t memory,
                   bool in_place)
{
    call_t call = {.collective = collective,
                   .pattern = pattern,
                   .type = pattern_datatype(&pattern),
                   .op = pattern_op(&pattern),
                   .in_place = (in_place && collective->kind != COPY) ||
                               collective->kind == BCAST || collective->kind == BARRIER,
                   .length = pattern.count,
                   .request = MPI_REQUEST_NULL};
    MPI_Comm_rank(MPI_COMM_WORLD, &call.rank);
    if (collective->kind == REDUCE && call.rank != ROOT) {
        call.in_place = false;
        call.length = 0;
    } else if (collective->kind == REDUCE_SCATTER || collective->kind == REDUCE_SCATTER_BLOCK) {
        scatter(&call);
    } else if (collective->kind == ALLGATHER) {
        call.length *= (size_t)pattern.ranks;
    } else if (collective->kind == ALLTOALL) {
        call.first = (size_t)call.rank * pattern.count;
        call.length = call.pattern.count = (size_t)pattern.ranks * pattern.count;
    }
    bool holds_more = call.in_place && call.pattern.count > call.length;
    call.receive_count = holds_more ? call.pattern.count : call.length;
    call.receive = buffer_allocate(memory, bytes_of(&call, call.receive_count) + GUARD_BYTES);
    if (!call.in_place) {
        call.send = buffer_allocate(memory, bytes_of(&call, call.pattern.count));
    }
#ifdef HAVE_PERSISTENT
    if (collective->form == PERSISTENT) {
        MPI_Allreduce_init(send_argument(&call), call.receive.data, (int)pattern.count, call.type,
                           call.op, MPI_COMM_WORLD, MPI_INFO_NULL, &call.request);
    }
#endif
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
}

/* Where in `receive` an input that is in place begins. */
static size_t input_offset(const call_t *call)
{
    bool gathers = call->collective->kind == ALLGATHER;
    return gathers ? bytes_of(call, (size_t)call->rank * call->pattern.count) : 0;
}

static bool only_receives(const call_t *call)
{
    return call->collective->kind == BCAST && call->rank != ROOT;
}

void call_prepare(call_t *call)
{
    size_t input_bytes = bytes_of(call, call->pattern.count);
    size_t receive_bytes = bytes_of(call, call->receive_count) + GUARD_BYTES;
    call->pattern.seed++;
    memset(call->receive.view, PATTERN_POISON, receive_bytes);
    if (!call->in_place) {
        pattern_write_input(&call->pattern, call->rank, call->send.view);
        buffer_upload(&call->send, input_bytes);
    } else if (!only_receives(call)) {
        pattern_write_input(&call->pattern, call->rank,
                            (char *)call->receive.view + input_offset(call));
    }
    buffer_upload(&call->receive, receive_bytes);
}

void call_write_input(const call_t *call)
{
    size_t bytes = bytes_of(call, call->pattern.count);
    if (!call->in_place) {
        buffer_rewrite(&call->send, 0, bytes);
    } else if (!only_receives(call)) {
        buffer_rewrite(&call->receive, input_offset(call), bytes);
    }
}

void call_read_result(const call_t *call)
{
    buffer_read(&call->receive, bytes_of(call, call->length));
}

size_t call_bytes(const call_t *call)
{
    return bytes_of(call, call->length > call->pattern.count ? call->length : call->pattern.count);
}

double call_bus_factor(const call_t *call)
{
    double others = (call->pattern.ranks - 1.0) / call->pattern.ranks;
    switch (call->collective->kind) {
    case ALLREDUCE:
        return 2 * others;
    case REDUCE:
    case BCAST:
    case COPY:
        return 1;
    default:
        return others;
    }
}

/* The blocking or the nonblocking form of a call, whose arguments are the same. */
#define EITHER(call, blocking, nonblocking, ...) \
    ((call)->collective->form == BLOCKING        \
         ? blocking(__VA_ARGS__, MPI_COMM_WORLD) \
         : nonblocking(__VA_ARGS__, MPI_COMM_WORLD, &(call)->request))

static int start(call_t *call)
{
    const void *in = send_argument(call);
    void *out = call->receive.data;
    int count = (int)call->pattern.count;
    MPI_Datatype type = call->type;
    MPI_Op op = call->op;
    if (call->collective->form == PERSISTENT) {
        return MPI_Start(&call->request);
    }
    if (call->collective->form == ON_A_DUPLICATE) {
        MPI_Comm comm = MPI_COMM_NULL;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Allreduce(in, out, count, type, op, comm);
        return MPI_Comm_free(&comm);
    }
    switch (call->collective->kind) {
    case COPY:
        buffer_copy(&call->receive, &call->send, bytes_of(call, call->pattern.count));
        return MPI_SUCCESS;
    case ALLREDUCE:
        return EITHER(call, MPI_Allreduce, MPI_Iallreduce, in, out, count, type, op);
    case REDUCE:
        return EITHER(call, MPI_Reduce, MPI_Ireduce, in, out, count, type, op, ROOT);
    case REDUCE_SCATTER:
        return EITHER(call, MPI_Reduce_scatter, MPI_Ireduce_scatter, in, out, call->counts, type,
                      op);
    case REDUCE_SCATTER_BLOCK:
        return EITHER(call, MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, in, out,
                      call->counts[0], type, op);
    case ALLGATHER:
        return EITHER(call, MPI_Allgather, MPI_Iallgather, in, count, type, out, count, type);
    case ALLTOALL:
        count = (int)(call->pattern.count / (size_t)call->pattern.ranks);
        return EITHER(call, MPI_Alltoall, MPI_Ialltoall, in, count, type, out, count, type);
    case BARRIER:
        return call->collective->form == BLOCKING ? MPI_Barrier(MPI_COMM_WORLD)
                                                  : MPI_Ibarrier(MPI_COMM_WORLD, &call->request);
    default:
        return EITHER(call, MPI_Bcast, MPI_Ibcast, out, count, type, ROOT);
    }
}

void call_run(call_t *call)
{
    start(call);
    if (call->request != MPI_REQUEST_NULL) {
        MPI_Wait(&call->request, MPI_STATUS_IGNORE);
    }
}

/* The index of the first wrong element of the result, or its length. */
static size_t first_wrong(const call_t *call)
{
    const pattern_t *pattern = &call->pattern;
    const char *result = call->receive.view;
    collective_kind_t kind = call->collective->kind;
    if (kind != ALLGATHER && kind != ALLTOALL) {
        int source = kind == BCAST ? ROOT : kind == COPY ? call->rank : PATTERN_REDUCED;
        return pattern_first_wrong(pattern, source, call->first, call->length, result);
    }
    size_t block = call->length / (size_t)pattern->ranks;
    size_t right = 0;
    for (int rank = 0; rank < pattern->ranks && right == (size_t)rank * block; rank++) {
        right +=
            pattern_first_wrong(pattern, rank, call->first, block, result + bytes_of(call, right));
    }
    return right;
}

bool call_result_is_right(const call_t *call, size_t bytes)
{
    size_t end = bytes_of(call, call->receive_count);
    buffer_download(&call->receive, end + GUARD_BYTES);
    size_t wrong = first_wrong(call);
    if (wrong < call->length) {
        (void)fprintf(stderr, "xhd-bench: rank %d: wrong result at %zu bytes, from element %zu\n",
                      call->rank, bytes, wrong);
        return false;
    }
    const unsigned char *guard = (const unsigned char *)call->receive.view + end;
    for (size_t i = 0; i < GUARD_BYTES; i++) {
        if (guard[i] != PATTERN_POISON) {
            (void)fprintf(stderr, "xhd-bench: rank %d: write past the end at %zu bytes\n",
                          call->rank, bytes);
            return false;
        }
    }
    return true;
}
