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

/* The root would write to the other rank's buffer: a shorter one, or one whose call has failed. */
static void broadcast_astray(void)
{
    MPI_Comm comm = open_solver(1);
    check_short_and_long(comm, 1);
    const bool too_late = job_number("too_late", 0);
    const size_t bytes = too_late || job_rank == 0 ? 400000 : 200000;
    struct buffer buffer = buffer_new(place_parse("host"), bytes, NULL);
    char *filling = memset(job_alloc(bytes), 1 + job_rank, bytes);
    buffer_write(&buffer, 0, filling, bytes);

    /* The root has started by the time that the other calls, and then stays away from MPI. */
    MPI_Request request = MPI_REQUEST_NULL;
    usleep(job_rank == 1 ? 100000 : 0);
    MPI_Ibcast(buffer.data, (int)bytes, MPI_CHAR, 0, comm, &request);
    usleep(too_late && job_rank == 0 ? 3000000 : 0);
    const int code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (too_late) {
        buffer_write(&buffer, 0, filling, bytes);
    }
    job_barrier(MPI_COMM_WORLD);
    if (too_late) {
        REQUIRE(code != MPI_SUCCESS, "it did without a rank");
        buffer_expect(&buffer, filling, "the buffer");
    }
    free(buffer_fetch(&buffer));
    free(filling);
    buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"late", late},         {"busy", busy},       {"absent", absent},
        {"disagree", disagree}, {"overrun", overrun}, {"broadcast_astray", broadcast_astray},
    };
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
