/* SPDX-License-Identifier: BSD-3-Clause
 *
 * What came with Open MPI 5: sessions, and a predefined 16-bit float. And with 6: arrays of large
 * counts and displacements.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "sums.h"

#include <mpi-ext.h>

#ifdef MPI_SESSION_NULL
#include <pmix.h>

/* A function of the PMIx that Open MPI has loaded. */
#define LOADED(function) ((__typeof__(&(function)))dlsym(RTLD_DEFAULT, #function))

static MPI_Session open_session(void)
{
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    return session;
}

static MPI_Comm world_of(MPI_Session session, const char *tag)
{
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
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
    check_new_communicator(comm, 1);
    MPI_Comm_dup(comm, &copy);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(sum == ranks, "MPI_Iallreduce gave %d", sum);
    MPI_Barrier(comm);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(session);
}

/* Makes PMIx forget the addresses that the ranks published in earlier sessions. */
static void refresh_addresses(pmix_proc_t peer, int ranks)
{
    const pmix_info_t refresh = {.key = PMIX_GET_REFRESH_CACHE,
                                 .value = {.type = PMIX_BOOL, .data.flag = true}};
    for (peer.rank = 0; peer.rank < (pmix_rank_t)ranks; peer.rank++) {
        pmix_value_t *name = NULL;
        const pmix_status_t status = LOADED(PMIx_Get)(&peer, PMIX_HOSTNAME, &refresh, 1, &name);
        REQUIRE(status == PMIX_SUCCESS, "PMIx_Get gave %d", status);
        free(name->data.string);
        free(name);
    }
}

/* Two at once, each of which closes on its own. */
static void sessions(void)
{
    MPI_Session first = open_session(), second = open_session();
    MPI_Comm one = world_of(first, "first"), other = world_of(second, "second");
    use_and_close(&first, one);
    use_and_close(&second, other);
}

/* A second one after Open MPI has closed all its components.
 *
 * A reference of our own keeps PMIx connected meanwhile. Otherwise Open MPI 5.0.7 fails about one
 * run in a hundred, with or without xhd: once the ranks have reconnected, mpirun's fences do not
 * wait for all of them. */
static void reopening(void)
{
    MPI_Session first = open_session();
    MPI_Comm world = world_of(first, "first");
    pmix_proc_t self;
    int ranks = 0;
    MPI_Comm_size(world, &ranks);
    REQUIRE(LOADED(PMIx_Init)(&self, NULL, 0) == PMIX_SUCCESS, "PMIx_Init failed");
    use_and_close(&first, world);

    /* btl/sm will use its files again, so every rank must be done with them. */
    REQUIRE(LOADED(PMIx_Fence)(NULL, 0, NULL, 0) == PMIX_SUCCESS, "PMIx_Fence failed");
    MPI_Session second = open_session();
    refresh_addresses(self, ranks);
    use_and_close(&second, world_of(second, "second"));
    LOADED(PMIx_Finalize)(NULL, 0);
}

#ifdef MPIX_SHORT_FLOAT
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

#else
#define short_floats NULL
#endif

#if OMPI_MAJOR_VERSION >= 6
enum {
    RANKS = 3,
    BLOCK = 1000
};

/* Rank r's block for rank p holds 10 r + p. The blocks run backwards. */
static void require_blocks(int *received, int to, const char *name)
{
    for (int i = 0; i < RANKS * BLOCK; i++) {
        const int peer = RANKS - 1 - i / BLOCK;
        REQUIRE(received[i] == 10 * peer + to, "%s gave %d in element %d", name, received[i], i);
        received[i] = -1;
    }
}

/* The displacements need more than 32 bits, and the addresses are as much lower. */
static void large_displacements(void)
{
    const MPI_Aint far = (MPI_Aint)1 << 33;
    int sent[RANKS * BLOCK], received[RANKS * BLOCK];
    void *in = (void *)((intptr_t)sent - far * sizeof(int));
    void *out = (void *)((intptr_t)received - far * sizeof(int));
    MPI_Count counts[RANKS];
    MPI_Aint places[RANKS], offsets[RANKS];
    MPI_Datatype types[RANKS];
    MPI_Comm world = MPI_COMM_WORLD;

    REQUIRE(job_size == RANKS, "this needs %d ranks", RANKS);
    for (int peer = 0; peer < RANKS; peer++) {
        counts[peer] = BLOCK;
        places[peer] = far + (RANKS - 1 - peer) * BLOCK;
        offsets[peer] = places[peer] * (MPI_Aint)sizeof(int);
        types[peer] = MPI_INT;
    }
    for (int i = 0; i < RANKS * BLOCK; i++) {
        sent[i] = 10 * job_rank + RANKS - 1 - i / BLOCK;
    }
    MPI_Alltoallv_c(in, counts, places, MPI_INT, out, counts, places, MPI_INT, world);
    require_blocks(received, job_rank, "MPI_Alltoallv_c");
    MPI_Allgatherv_c(sent, BLOCK, MPI_INT, out, counts, places, MPI_INT, world);
    require_blocks(received, RANKS - 1, "MPI_Allgatherv_c");
    MPI_Alltoallw_c(in, counts, offsets, types, out, counts, offsets, types, world);
    require_blocks(received, job_rank, "MPI_Alltoallw_c");
    MPI_Gatherv_c(sent, BLOCK, MPI_INT, out, counts, places, MPI_INT, 1, world);
    if (job_rank == 1) {
        require_blocks(received, RANKS - 1, "MPI_Gatherv_c");
    }
    MPI_Scatterv_c(in, counts, places, MPI_INT, received, BLOCK, MPI_INT, 1, world);
    REQUIRE(received[0] == 10 + job_rank && received[BLOCK - 1] == received[0] &&
                received[BLOCK] == -1,
            "MPI_Scatterv_c gave %d", received[0]);
}
#else
#define large_displacements NULL
#endif

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"short_floats", short_floats},
                                                {"large_displacements", large_displacements}};
    if (argc == 2 && strcmp(argv[1], "sessions") == 0) {
        sessions();
        return EXIT_SUCCESS;
    }
    if (argc == 2 && strcmp(argv[1], "reopening") == 0) {
        reopening();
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
