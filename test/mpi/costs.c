/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What one call costs in the stand-in driver's operations and bytes. Every scenario is a sweep
 * (support/sweep.h), whose count is that of the floats in the longer of a rank's two buffers.
 *
 *   calls=NAME,...  of allreduce, bcast, allgather and alltoall (default: all)
 *   type=NAME       dense, strided, or irregular with blocks of one to three floats (dense)
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/gpu.h"
#include "support/job.h"
#include "support/plan.h"
#include "test/fake_cuda/counters.h"

#define ALL_CALLS "allreduce,bcast,allgather,alltoall"

enum {
    PIECE = 1 << 18,       /* floats on the host at a time, since a vector may be very long */
    WARMING_MOST = 1 << 20 /* floats in a block of the call that sets everything up */
};

/* What one rank has for one other: `count` items of `type`, which span `span` floats. */
struct block {
    MPI_Datatype type;
    int count;
    size_t span;
    bool *is_gap; /* NULL if there is none */
};

struct measurement {
    const struct trial *trial;
    enum collective collective;
    struct block block;
    struct buffer send, receive;
};

static struct block block_of(size_t floats)
{
    const char *name = job_option("type", "dense");
    if (strcmp(name, "dense") == 0) {
        return (struct block){MPI_FLOAT, (int)floats, floats, NULL};
    }
    const bool strided = strcmp(name, "strided") == 0;
    REQUIRE(strided || strcmp(name, "irregular") == 0, "there is no type '%s'", name);
    struct block block = {.count = 1, .is_gap = job_alloc(3 * floats)};
    int *lengths = job_alloc(floats * sizeof(int));
    int *starts = job_alloc(floats * sizeof(int));
    int runs = 0;
    for (size_t done = 0; done < floats; done += lengths[runs++]) {
        const size_t length = strided ? 1 : 1 + job_random(1, 0, runs) % 3;
        starts[runs] = (int)block.span;
        lengths[runs] = (int)(length < floats - done ? length : floats - done);
        block.span += lengths[runs];
        for (size_t gap = strided ? 2 : 1 + job_random(2, 0, runs) % 2; gap > 0; gap--) {
            block.is_gap[block.span++] = true;
        }
    }
    MPI_Datatype inner = MPI_DATATYPE_NULL;
    if (strided) {
        MPI_Type_vector(runs, 1, 3, MPI_FLOAT, &inner);
    } else {
        MPI_Type_indexed(runs, lengths, starts, MPI_FLOAT, &inner);
    }
    MPI_Type_create_resized(inner, 0, (MPI_Aint)(block.span * sizeof(float)), &block.type);
    MPI_Type_commit(&block.type);
    MPI_Type_free(&inner);
    free(lengths);
    free(starts);
    return block;
}

/* Whole numbers, so that sums are exact. The period is prime, so a piece in a wrong place shows. */
static float input_at(const struct measurement *run, int rank, size_t index)
{
    const bool is_gap = run->block.is_gap && run->block.is_gap[index % run->block.span];
    return is_gap ? (float)(-1 - rank) : (float)(index % 65521 + 7 * (size_t)rank);
}

static float result_at(const struct measurement *run, int rank, size_t index)
{
    const size_t span = run->block.span;
    const int ranks = run->trial->ranks;
    if (run->collective == ALLREDUCE) {
        return (float)ranks * (input_at(run, 0, index) + input_at(run, ranks - 1, index)) / 2;
    }
    if (run->block.is_gap && run->block.is_gap[index % span]) {
        return input_at(run, rank, index);
    }
    if (run->collective == BCAST) {
        return input_at(run, 0, index);
    }
    const size_t skipped = run->collective == ALLTOALL ? (size_t)rank * span : 0;
    return input_at(run, (int)(index / span), skipped + index % span);
}

static void write_input(const struct measurement *run, const struct buffer *buffer)
{
    static float piece[PIECE];
    const size_t floats = buffer->bytes / sizeof(float);
    for (size_t at = 0; at < floats; at += PIECE) {
        const size_t count = floats - at < PIECE ? floats - at : PIECE;
        for (size_t i = 0; i < count; i++) {
            piece[i] = input_at(run, run->trial->rank, at + i);
        }
        buffer_write(buffer, at * sizeof(float), piece, count * sizeof(float));
    }
}

static void expect_result(const struct measurement *run)
{
    static float piece[PIECE];
    const size_t floats = run->receive.bytes / sizeof(float);
    for (size_t at = 0; at < floats; at += PIECE) {
        const size_t count = floats - at < PIECE ? floats - at : PIECE;
        buffer_read(&run->receive, at * sizeof(float), piece, count * sizeof(float));
        for (size_t i = 0; i < count; i++) {
            REQUIRE(piece[i] == result_at(run, run->trial->rank, at + i),
                    "wrong result: float %zu is %g", at + i, piece[i]);
        }
    }
}

static void call(const struct measurement *run, int count)
{
    MPI_Datatype type = run->block.type;
    MPI_Comm comm = run->trial->comm;
    const void *send = run->send.data ? run->send.data : MPI_IN_PLACE;
    void *receive = run->receive.data;
    if (run->collective == ALLREDUCE) {
        MPI_Allreduce(send, receive, count, type, MPI_SUM, comm);
    } else if (run->collective == BCAST) {
        MPI_Bcast(receive, count, type, 0, comm);
    } else if (run->collective == ALLGATHER) {
        MPI_Allgather(send, count, type, receive, count, type, comm);
    } else {
        REQUIRE(run->collective == ALLTOALL, "the calls must be among " ALL_CALLS);
        MPI_Alltoall(send, count, type, receive, count, type, comm);
    }
}

static fake_stats_t counters(void)
{
    return ((__typeof__(fake_counters) *)gpu_function("fake_counters"))();
}

static void print_cost(const struct trial *trial, const char *name, const fake_stats_t *before)
{
    const fake_stats_t after = counters();
#define SPENT(counter) (after.counter - before->counter)
    printf(
        "cost of %s: rank=%d bytes=%zu calls=%zu copies=%zu launches=%zu loads=%zu ipc_opens=%zu "
        "h2d=%zu d2h=%zu d2d=%zu from_peers=%zu to_peers=%zu\n",
        name, trial->rank, trial->count * sizeof(float), SPENT(calls), SPENT(copies) + SPENT(fills),
        SPENT(launches), SPENT(loads), SPENT(ipc_opens), SPENT(bytes_h2d), SPENT(bytes_d2h),
        SPENT(bytes_d2d), SPENT(bytes_from_peers), SPENT(bytes_to_peers));
    fflush(stdout);
}

/* Only an allreduce is made in place. */
static void measure(const struct trial *trial, enum collective collective)
{
    const size_t blocks = collective == ALLGATHER || collective == ALLTOALL ? trial->ranks : 1;
    struct measurement run = {
        .trial = trial, .collective = collective, .block = block_of(trial->count / blocks)};
    const size_t bytes = run.block.span * sizeof(float);
    run.receive = buffer_new(trial->call.receive, blocks * bytes, NULL);
    if (collective != BCAST && !(collective == ALLREDUCE && trial->call.in_place)) {
        run.send =
            buffer_new(trial->call.send, collective == ALLTOALL ? blocks * bytes : bytes, NULL);
    }
    call(&run, run.block.count < WARMING_MOST ? run.block.count : WARMING_MOST);
    write_input(&run, &run.send);
    write_input(&run, &run.receive);

    const fake_stats_t before = counters();
    call(&run, run.block.count);
    print_cost(trial, plan_name(collective, BLOCKING), &before);

    expect_result(&run);
    buffer_free(&run.send);
    buffer_free(&run.receive);
    if (run.block.is_gap) {
        MPI_Type_free(&run.block.type);
        free(run.block.is_gap);
    }
}

static void check_warm(const struct trial *trial)
{
    for (size_t i = 0; i < job_list_length("calls", ALL_CALLS); i++) {
        measure(trial, plan_parse(job_list_item("calls", ALL_CALLS, i)).collective);
    }
}

/* Counts what is left for Open MPI's progress to do once a nonblocking call has started. */
static int counting_the_wait(const void *send, void *receive, int count, MPI_Datatype type,
                             MPI_Op op, MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(send, receive, count, type, op, comm, &request);
    const fake_stats_t before = counters();
    const int status = MPI_Wait(&request, MPI_STATUS_IGNORE);
    print_cost(&(struct trial){.rank = job_rank, .count = (size_t)count}, "wait", &before);
    return status;
}

/* The second call needs a kernel that no self-test has used. */
static void check_first_launches(const struct trial *trial)
{
    struct trial counted = *trial;
    const int last = trial->ranks - 1;
    counted.call.allreduce = counting_the_wait;
    trial_check_float_sum(&counted);
    trial_check_constant(&counted,
                         (struct reduction){.type = MPI_INT, .op = MPI_MAX, .extent = sizeof(int)},
                         &trial->rank, &last);
}

int main(int argc, char **argv)
{
    static const struct check checks[] = {{"warm", check_warm},
                                          {"first_launches", check_first_launches}};
    return sweep_main(argc, argv, checks, LENGTH(checks));
}
