/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What only Open MPI 5 has: sessions, and a predefined 16-bit float.
 */
#include <stdlib.h>
#include <string.h>

#include "sums.h"

#include <mpi-ext.h>

#ifdef MPI_SESSION_NULL
static MPI_Comm open_world(MPI_Session *session, const char *tag)
{
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

static void use_and_close(MPI_Session *session, MPI_Comm comm)
{
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    int ranks = 0, sum = 1;
    MPI_Comm_size(comm, &ranks);
    check_short_and_long(comm, 1);
    MPI_Comm_dup(comm, &copy);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(sum == ranks, "MPI_Iallreduce gave %d", sum);
    MPI_Barrier(comm);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(session);
}

/* Two at once, and then, after Open MPI has closed all its components, a third. */
static void sessions(void)
{
    MPI_Session first = MPI_SESSION_NULL, second = MPI_SESSION_NULL;
    MPI_Comm one = open_world(&first, "first"), other = open_world(&second, "second");
    use_and_close(&first, one);
    use_and_close(&second, other);
    use_and_close(&first, open_world(&first, "third"));
}

static void short_input(const struct reduction *self, int rank, void *elements)
{
    for (size_t i = 0; i < self->count; i++) {
        ((_Float16 *)elements)[i] =
            (_Float16)((float)(job_random(1, (uint64_t)rank, i) % 60001) / 7 - 4000);
    }
}

static void short_combine(const struct reduction *self, void *left, const void *right)
{
    for (size_t i = 0; i < self->count; i++) {
        const float a = ((_Float16 *)left)[i], b = ((const _Float16 *)right)[i];
        ((_Float16 *)left)[i] = (_Float16)(self->op == MPI_SUM                ? a + b
                                           : (a > b) == (self->op == MPI_MAX) ? a
                                                                              : b);
    }
}

static void short_floats(void)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_MIN, MPI_MAX};
    const struct place place = place_parse(job_option("memory", "host"));
    for (size_t i = 0; i < 2 * LENGTH(ops); i++) {
        const struct reduction reduction = {
            MPIX_SHORT_FLOAT,  ops[i / 2],           2,
            i % 2 ? 70001 : 3, .input = short_input, .combine = short_combine};
        tree_check(&reduction, (struct call){.send = place, .receive = place}, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"short_floats", short_floats}};
    if (argc == 2 && strcmp(argv[1], "sessions") == 0) {
        sessions();
        return EXIT_SUCCESS;
    }
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
#else
int main(void)
{
    job_fail(__FILE__, __LINE__, "this needs Open MPI 5");
}
#endif
