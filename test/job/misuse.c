/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Programs that are wrong in the ways that make a job hang: the last rank comes late, never comes,
 * or passes other arguments. All use a communicator named "solver". Options:
 *
 *   count=N      floats (1)
 *   memory=KIND  as for place_parse (host)
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sums.h"

static MPI_Comm open_solver(long earlier_calls)
{
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, "solver");
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (long i = 0; i < earlier_calls; i++) {
        check_sum(comm, (size_t)job_number("count", 1), (uint64_t)i);
    }
    job_barrier(MPI_COMM_WORLD);
    return comm;
}

static bool is_last(void)
{
    return job_rank == job_size - 1;
}

static void late(void)
{
    MPI_Comm comm = open_solver(job_number("earlier", 0));
    if (is_last()) {
        usleep(1000 * (unsigned)job_number("ms", 0));
    }
    check_sum(comm, (size_t)job_number("count", 1), 9);
    MPI_Comm_free(&comm);
}

/* Computing between the start and the wait is no hang. */
static void busy(void)
{
    MPI_Comm comm = open_solver(1);
    MPI_Request request = MPI_REQUEST_NULL;
    int sum = 1;
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    usleep(1000 * (unsigned)job_number("ms", 0));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(sum == job_size, "the sum is %d", sum);
    MPI_Comm_free(&comm);
}

static void absent(void)
{
    MPI_Comm comm = open_solver(job_number("earlier", 0));
    struct reduction sum = tree_float_sum((size_t)job_number("count", 1), 9);
    for (int i = 0; i < 2 && !is_last(); i++) {
        REQUIRE(tree_try(&sum, (struct call){0}, comm) != MPI_SUCCESS, "it did without a rank");
    }
    job_barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&comm);
}

/* Each of two ranks takes itself for the root. Rank 1 sends little, and leaves the communicator. */
static void two_roots(void)
{
    static char blocks[2][32 << 10];
    MPI_Comm comm = open_solver(job_number("earlier", 0));
    const int count = is_last() ? 8 : (int)sizeof *blocks;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
    MPI_Scatter(blocks, count, MPI_CHAR, MPI_IN_PLACE, count, MPI_CHAR, job_rank, comm);
    job_barrier(MPI_COMM_WORLD);
}

static void require_class(int code, int expected, const char *what)
{
    int class = MPI_SUCCESS;
    MPI_Error_class(code, &class);
    REQUIRE(class == expected, "%s gave error class %d, not %d", what, class, expected);
}

/* Under coll_xhd_check_args. */
static void disagree(void)
{
    MPI_Comm comm = open_solver(0);
    MPI_Request request = MPI_REQUEST_NULL;
    const bool odd = is_last();
    int in[64] = {0}, out[64] = {0}, counts[8] = {1 + odd, 2 - odd, 1, 1, 1, 1, 1, 1};
    REQUIRE(job_size <= (int)LENGTH(counts), "too many ranks");

    require_class(MPI_Allreduce(in, out, odd ? 7 : 5, MPI_INT, MPI_SUM, comm), MPI_ERR_COUNT,
                  "count");
    require_class(MPI_Allreduce(in, out, 5, odd ? MPI_FLOAT : MPI_INT, MPI_SUM, comm), MPI_ERR_TYPE,
                  "type");
    require_class(MPI_Bcast(in, 5, MPI_INT, odd, comm), MPI_ERR_ROOT, "root");
    require_class(MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, comm), MPI_ERR_COUNT,
                  "counts");
    require_class(odd ? MPI_Bcast(in, 5, MPI_INT, 0, comm)
                      : MPI_Reduce(in, out, 5, MPI_INT, MPI_SUM, 0, comm),
                  MPI_ERR_OTHER, "collective");
    MPI_Iallreduce(in, out, 5, MPI_INT, odd ? MPI_MAX : MPI_SUM, comm, &request);
    require_class(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_OP, "op");

    require_class(MPI_Bcast(in, odd ? 5 * sizeof *in : 5, odd ? MPI_PACKED : MPI_INT, 0, comm),
                  MPI_SUCCESS, "packed ints");
    check_new_communicator(comm, 1);
    MPI_Comm_free(&comm);
}

/* Whatever the call returns, the guards must be whole. Each list of counts gives pairs. */
static void overrun(void)
{
    const struct place place = place_parse(job_option("memory", "host"));
    for (size_t i = 0; i < job_list_length("counts", ""); i += 2) {
        MPI_Comm comm = open_solver(1);
        const long count = strtol(job_list_item("counts", "", i + is_last()), NULL, 10);
        struct buffer in = buffer_new(place, (size_t)count * sizeof(float), NULL);
        struct buffer out = buffer_new(place, in.bytes, NULL);
        float *zeroes = job_alloc(in.bytes);
        buffer_write(&in, 0, zeroes, in.bytes);
        MPI_Allreduce(in.data, out.data, (int)count, MPI_FLOAT, MPI_SUM, comm);
        job_barrier(MPI_COMM_WORLD);
        buffer_expect(&in, zeroes, "the input");
        free(buffer_fetch(&out));
        free(zeroes);
        buffer_free(&in);
        buffer_free(&out);
    }
}

enum {
    LENT_BYTES = 400000 /* more than a queue in shared memory holds */
};

static struct buffer filled_buffer(size_t bytes, int value)
{
    char *filling = memset(job_alloc(bytes), value, bytes);
    struct buffer buffer = buffer_new(place_parse("host"), bytes, filling);
    free(filling);
    return buffer;
}

/* The root's buffer is longer than the other rank's, whose guards must stay whole. */
static void broadcast_astray(void)
{
    MPI_Comm comm = open_solver(1);
    MPI_Request request = MPI_REQUEST_NULL;
    struct buffer buffer = filled_buffer(job_rank == 0 ? 2 * LENT_BYTES : LENT_BYTES, 1 + job_rank);
    check_new_communicator(comm, 1);
    MPI_Ibcast(buffer.data, (int)buffer.bytes, MPI_CHAR, 0, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    job_barrier(MPI_COMM_WORLD);
    free(buffer_fetch(&buffer));
    buffer_free(&buffer);
}

/* Rank 0 offers its buffer to rank 1, times out, and puts the buffer to another use. Only then does
 * rank 1 make the call, in which it would write to that buffer (gathers=1) or read from it. */
static void offer_withdrawn(void)
{
    const bool gathers = job_number("gathers", 0);
    MPI_Comm comm = open_solver(1);
    MPI_Request request = MPI_REQUEST_NULL;
    struct buffer buffer = filled_buffer(2 * LENT_BYTES, 1 + job_rank);
    struct buffer reused = filled_buffer(buffer.bytes, 7);
    check_new_communicator(comm, 1);
    if (job_rank == 1) {
        job_barrier(MPI_COMM_WORLD);
    }
    if (gathers) {
        MPI_Igather(job_rank == 0 ? MPI_IN_PLACE : buffer.data, LENT_BYTES, MPI_CHAR, buffer.data,
                    LENT_BYTES, MPI_CHAR, 0, comm, &request);
    } else {
        MPI_Ibcast(buffer.data, LENT_BYTES, MPI_CHAR, 0, comm, &request);
    }
    const int code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(code != MPI_SUCCESS || (gathers && job_rank == 1), "it did without a rank");
    buffer_write(&buffer, 0, reused.data, buffer.bytes);
    if (job_rank == 0) {
        job_barrier(MPI_COMM_WORLD);
    }
    job_barrier(MPI_COMM_WORLD);
    buffer_expect(&buffer, reused.data, "the buffer");
    buffer_free(&buffer);
    buffer_free(&reused);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"late", late},
        {"busy", busy},
        {"absent", absent},
        {"two_roots", two_roots},
        {"disagree", disagree},
        {"overrun", overrun},
        {"broadcast_astray", broadcast_astray},
        {"offer_withdrawn", offer_withdrawn},
    };
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
