/* SPDX-License-Identifier: BSD-3-Clause
 *
 * A random mix of all calls, sizes, communicators and kinds of memory, with every result checked.
 * The seed decides everything but the timing. Options, beside those of support/plan.h:
 *
 *   seed=N        (1)
 *   steps=N       the calls to make, give or take a few (1000)
 *   largest=N     the most elements in a vector; each power of two below it is as likely (20000)
 *   kinds=LIST    places as for place_parse (host)
 *   delay=N       the longest pause in microseconds; one step in eight has one (500)
 *   node_size=N   as coll_xhd_node_size
 *
 * The scenario `soak` makes its steps in phases, and prints the resources in use after each:
 *
 *   phases=N      (10)
 *   workers=N     threads that each run a mix of their own; needs threads=1 (1)
 *
 * All ranks start the calls in one order, so none can wait for a call that another never reaches.
 * When and in which order they complete them is each rank's own choice.
 */
#include <pthread.h>
#include <stdlib.h>

#include "support/job.h"
#include "support/operation.h"

enum {
    COMMUNICATORS = 5,
    IN_FLIGHT = 12,
    PERSISTENT_EACH = 3,
};

struct communicator {
    MPI_Comm comm;
    struct operation *persistent[PERSISTENT_EACH]; /* NULL until first needed */
    bool active[PERSISTENT_EACH];
    bool is_ring;
};

static _Thread_local MPI_Comm everyone;
static _Thread_local struct communicator communicators[COMMUNICATORS];
static _Thread_local struct operation *in_flight[IN_FLIGHT];
static _Thread_local MPI_Request left_to_open_mpi;
static _Thread_local int neighbours[2];

/* A stream of numbers that all ranks share, and one of this rank's own. */
static _Thread_local uint64_t seed, shared_draws, own_draws;

static uint64_t shared(uint64_t bound)
{
    return job_random(seed, 0, shared_draws++) % bound;
}

static uint64_t own(uint64_t bound)
{
    return job_random(seed, 1 + (uint64_t)job_rank, own_draws++) % bound;
}

static struct place place_of(uint64_t choice)
{
    return place_parse(job_list_item("kinds", "host", choice));
}

static struct plan draw_plan(MPI_Comm comm)
{
    struct trial trial = {.comm = comm, .seed = shared(UINT64_MAX)};
    MPI_Comm_size(comm, &trial.ranks);
    trial.call.in_place = shared(2);
    /* Left to chance, all ranks would seldom have their buffers on the device. */
    uint64_t common = shared(UINT32_MAX);
    bool alike = shared(3) > 0;
    trial.call.send = place_of(alike ? common : own(UINT32_MAX));
    trial.call.receive = place_of(alike ? common : own(UINT32_MAX));

    struct plan plan = plan_of(&trial, shared(plan_choices()));
    uint64_t largest = (uint64_t)job_number("largest", 20000);
    uint64_t bound = largest >> shared((uint64_t)(64 - __builtin_clzll(largest | 1)));
    plan.count = bound - shared(bound / 2 + 2) % (bound + 1);
    if (plan.collective >= REDUCE_SCATTER && plan.collective < BCAST) {
        plan.count = (plan.count + (size_t)trial.ranks - 1) / (size_t)trial.ranks;
    }
    return plan;
}

static void retire(struct operation **operation)
{
    if (*operation) {
        operation_finish(*operation);
        operation_free(*operation);
        *operation = NULL;
    }
}

static void settle_persistent(struct communicator *self, size_t i)
{
    if (self->active[i]) {
        operation_finish(self->persistent[i]);
        operation_refill(self->persistent[i]);
        self->active[i] = false;
    }
}

static void free_persistent(struct communicator *self, size_t i)
{
    if (self->persistent[i]) {
        settle_persistent(self, i);
        operation_free(self->persistent[i]);
        self->persistent[i] = NULL;
    }
}

/* Replaces one of the communicator's persistent requests. Starts it and some of the others, in an
 * order of this rank's own. */
static void start_persistent(struct communicator *self, struct plan plan)
{
    const size_t newest = shared(PERSISTENT_EACH);
    bool chosen[PERSISTENT_EACH];
    free_persistent(self, newest);
    self->persistent[newest] = operation_new(plan);
    for (size_t i = 0; i < PERSISTENT_EACH; i++) {
        chosen[i] = (shared(2) || i == newest) && self->persistent[i];
        if (chosen[i]) {
            settle_persistent(self, i);
        }
    }
    size_t *order = job_shuffled(PERSISTENT_EACH, own(UINT64_MAX));
    for (size_t i = 0; i < PERSISTENT_EACH; i++) {
        if (chosen[order[i]]) {
            operation_start(self->persistent[order[i]]);
            self->active[order[i]] = true;
        }
    }
    free(order);
}

static void make_call(struct communicator *self)
{
    struct plan plan = draw_plan(self->comm);
    if (plan.form == PERSISTENT) {
        start_persistent(self, plan);
    } else if (plan.form == BLOCKING) {
        operation_run(plan);
    } else {
        struct operation **slot = &in_flight[own(IN_FLIGHT)];
        retire(slot);
        *slot = operation_new(plan);
        operation_start(*slot);
        if (own(2)) {
            operation_drop_arguments(*slot);
        }
    }
}

/* Nonblocking calls on it stay in flight. */
static void close_communicator(struct communicator *self)
{
    MPI_Wait(&left_to_open_mpi, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < PERSISTENT_EACH; i++) {
        free_persistent(self, i);
    }
    if (self->comm != everyone) {
        MPI_Comm_free(&self->comm);
    }
}

/* A ring of all ranks, or up to three parts of the job, each in a random order. Unlike
 * MPI_Comm_split, MPI_Comm_create adds no call to the report. */
static void open_communicator(struct communicator *self)
{
    uint64_t parts = shared(4);
    self->is_ring = parts == 0;
    if (self->is_ring) {
        MPI_Cart_create(everyone, 1, &job_size, &(int){true}, false, &self->comm);
        return;
    }
    uint64_t colours = shared(UINT64_MAX);
    int *members = job_alloc((size_t)job_size * sizeof *members);
    int count = 0;
    for (int rank = 0; rank < job_size; rank++) {
        uint64_t colour = job_random(colours, (uint64_t)rank, 0) % parts;
        if (colour == job_random(colours, (uint64_t)job_rank, 0) % parts) {
            int place = (int)(job_random(colours, (uint64_t)rank, 1) % ((uint64_t)count + 1));
            members[count++] = members[place];
            members[place] = rank;
        }
    }
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Group part = MPI_GROUP_NULL;
    MPI_Comm_group(everyone, &world);
    MPI_Group_incl(world, count, members, &part);
    MPI_Comm_create(everyone, part, &self->comm);
    MPI_Group_free(&part);
    MPI_Group_free(&world);
    free(members);
}

static void do_something_alone(void)
{
    struct operation **slot = &in_flight[own(IN_FLIGHT)];
    int done = 0;
    switch (own(8)) {
    case 0:
        job_dawdle(own(UINT64_MAX), (unsigned)job_number("delay", 500));
        break;
    case 1:
        retire(slot);
        break;
    case 2:
    case 3:
        if (*slot) {
            MPI_Test(operation_request(*slot), &done, MPI_STATUS_IGNORE);
        }
        if (done) {
            retire(slot);
        }
        break;
    default:
        break;
    }
}

static void step(void)
{
    struct communicator *chosen = &communicators[shared(COMMUNICATORS)];
    uint64_t event = shared(50);
    if (event == 0 && chosen->comm != everyone) {
        close_communicator(chosen);
        open_communicator(chosen);
    } else if (event < 5 && chosen->is_ring) {
        MPI_Wait(&left_to_open_mpi, MPI_STATUS_IGNORE);
        MPI_Ineighbor_allgather(&job_rank, 1, MPI_INT, neighbours, 1, MPI_INT, chosen->comm,
                                &left_to_open_mpi);
    }
    do_something_alone();
    make_call(chosen);
}

struct worker {
    pthread_t thread;
    MPI_Comm comm;
    uint64_t seed;
    long steps;
};

static void *work(void *argument)
{
    const struct worker *worker = argument;
    seed = worker->seed;
    left_to_open_mpi = MPI_REQUEST_NULL;
    communicators[0].comm = everyone = worker->comm;
    for (size_t i = 1; i < COMMUNICATORS; i++) {
        open_communicator(&communicators[i]);
    }
    for (long left = worker->steps; left > 0; left--) {
        step();
    }
    for (size_t i = 0; i < COMMUNICATORS; i++) {
        close_communicator(&communicators[i]);
    }
    for (size_t i = 0; i < IN_FLIGHT; i++) {
        retire(&in_flight[i]);
    }
    return NULL;
}

static void mix(void)
{
    arithmetic_find_hosts();
    work(&(struct worker){.comm = MPI_COMM_WORLD,
                          .seed = (uint64_t)job_number("seed", 1),
                          .steps = job_number("steps", 1000)});
}

/* The workers' own communicators last through all phases, so their counters run high. */
static void soak(void)
{
    const long phases = job_number("phases", 10), count = job_number("workers", 1);
    struct worker *workers = job_alloc((size_t)count * sizeof *workers);
    MPI_Comm ring = MPI_COMM_NULL;
    arithmetic_find_hosts();
    /* Open MPI loads its topology component at first use, and crashes if two threads do that. */
    MPI_Cart_create(MPI_COMM_WORLD, 1, &job_size, &(int){true}, false, &ring);
    MPI_Comm_free(&ring);
    for (long i = 0; i < count; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
        workers[i].steps = (job_number("steps", 1000) - 1) / (phases * count) + 1;
    }
    for (long phase = 0; phase < phases; phase++) {
        for (long i = 0; i < count; i++) {
            workers[i].seed =
                job_random((uint64_t)job_number("seed", 1), (uint64_t)phase, (uint64_t)i);
            REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "no thread");
        }
        for (long i = 0; i < count; i++) {
            pthread_join(workers[i].thread, NULL);
        }
        job_print_usage();
    }
    for (long i = 0; i < count; i++) {
        MPI_Comm_free(&workers[i].comm);
    }
    free(workers);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"mix", mix}, {"soak", soak}};
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
