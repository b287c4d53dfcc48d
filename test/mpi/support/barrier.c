/* SPDX-License-Identifier: BSD-3-Clause
 *
 * A rank reads the clock before it enters and after it has left, so however the ranks are delayed,
 * a right barrier passes.
 */
#include "barrier.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

enum {
    FIRST_TAG = 1000,
    TAGS = 1 << 22, /* the plan's seed picks one, which keeps barriers in flight apart */
    LATE_MICROSECONDS = 200,
};

struct barrier {
    int ranks;
    MPI_Request *messages; /* a receive and a send for each rank */
    int64_t *entries;      /* by rank */
    int64_t entered, left; /* this rank's; `left` is 0 for a call with a request */
};

static int64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void exchange_entries(struct barrier *self, const struct plan *plan)
{
    int tag = FIRST_TAG + (int)(plan->seed % TAGS);
    MPI_Group own = MPI_GROUP_NULL;
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Comm_group(plan->comm, &own);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    for (int rank = 0; rank < self->ranks; rank++) {
        int peer = 0;
        MPI_Group_translate_ranks(own, 1, &rank, world, &peer);
        MPI_Irecv(&self->entries[rank], 1, MPI_INT64_T, peer, tag, MPI_COMM_WORLD,
                  &self->messages[rank]);
        MPI_Isend(&self->entered, 1, MPI_INT64_T, peer, tag, MPI_COMM_WORLD,
                  &self->messages[self->ranks + rank]);
    }
    MPI_Group_free(&own);
    MPI_Group_free(&world);
}

struct barrier *barrier_enter(const struct plan *plan)
{
    struct barrier *self = job_alloc(sizeof *self);
    int rank = 0;
    MPI_Comm_rank(plan->comm, &rank);
    MPI_Comm_size(plan->comm, &self->ranks);
    self->messages = (MPI_Request *)job_alloc(2 * (size_t)self->ranks * sizeof(MPI_Request));
    self->entries = job_alloc((size_t)self->ranks * sizeof *self->entries);
    if (rank == plan->root) {
        usleep(LATE_MICROSECONDS);
    }
    self->entered = nanoseconds();
    exchange_entries(self, plan);
    return self;
}

void barrier_leave(struct barrier *self)
{
    self->left = nanoseconds();
}

void barrier_finish(struct barrier *self)
{
    int64_t left = self->left ? self->left : nanoseconds();
    MPI_Waitall(self->ranks, self->messages, MPI_STATUSES_IGNORE);
    for (int rank = 0; rank < self->ranks; rank++) {
        REQUIRE(self->entries[rank] <= left, "left the barrier %lld ns before rank %d entered it",
                (long long)(self->entries[rank] - left), rank);
    }
    barrier_free(self);
}

void barrier_free(struct barrier *self)
{
    if (self) {
        MPI_Waitall(2 * self->ranks, self->messages, MPI_STATUSES_IGNORE);
        free((void *)self->messages);
        free(self->entries);
        free(self);
    }
}
