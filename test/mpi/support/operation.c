/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The life of an operation, the buffers of a reduction, and the calls to MPI. movement.c has the
 * buffers of the other collectives.
 */
#include "operation.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "barrier.h"
#include "job.h"
#include "movement.h"

#if OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define PERSISTENT_FORM(name) MPIX_##name##_init
#else
#define PERSISTENT_FORM(name) MPI_##name##_init
#endif

struct operation {
    struct plan plan;
    int rank, ranks;
    struct side send, receive;
    MPI_Request request;
    size_t bytes; /* as the report counts them */

    struct reduction reduction;
    int *group;
    int *counts;
    size_t first, length; /* the elements of the result that this rank gets */
    bool dropped;

    struct barrier *barrier; /* from the start of one until its check */
};

static struct {
    atomic_size_t calls, bytes;
} made[COLLECTIVE_COUNT][FORM_COUNT];

static int print_made(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        for (enum form form = 0; form < FORM_COUNT; form++) {
            if (made[collective][form].calls > 0) {
                printf("made %s: rank=%d calls=%zu bytes=%zu\n", plan_name(collective, form),
                       job_rank, (size_t)made[collective][form].calls,
                       (size_t)made[collective][form].bytes);
            }
        }
    }
    return fflush(stdout) == 0 ? MPI_SUCCESS : MPI_ERR_IO;
}

static void print_at_finalize(void)
{
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, print_made, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
}

static bool reaches_xhd(const struct operation *self)
{
    const enum collective which = self->plan.collective;
    if ((which == BCAST || which == BARRIER) && self->ranks == 1 && self->plan.form != PERSISTENT) {
        return false;
    }
    const bool has_unknown_lengths =
        which == GATHERV || which == SCATTERV || which == ALLTOALLV || which == ALLTOALLW;
    return self->bytes > 0 || which == BARRIER || has_unknown_lengths;
}

static void count_start(const struct operation *self)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, print_at_finalize);
    if (reaches_xhd(self)) {
        made[self->plan.collective][self->plan.form].calls++;
        made[self->plan.collective][self->plan.form].bytes += self->bytes;
    }
}

static bool reduces(const struct operation *self)
{
    return self->plan.collective < ALLGATHER;
}

static bool is_root(const struct operation *self)
{
    return self->rank == self->plan.root;
}

static const char *layout_name(const struct operation *self, const struct side *side)
{
    if (!side->image) {
        return side->argument.address == MPI_IN_PLACE ? "in place" : "none";
    }
    if (side->types) {
        return "a type for each block";
    }
    return side->blocks ? shape_name(side->blocks->shape) : arithmetic_name(self->plan.arithmetic);
}

static void describe(const struct operation *self)
{
    const struct plan *plan = &self->plan;
    job_describe("%s on rank %d of %d, count %zu, root %d, seed %#llx, send %s (memory %d), "
                 "receive %s (memory %d)",
                 plan_name(plan->collective, plan->form), self->rank, self->ranks, plan->count,
                 plan->root, (unsigned long long)plan->seed, layout_name(self, &self->send),
                 plan->call.send.memory, layout_name(self, &self->receive),
                 plan->call.receive.memory);
}

/* Uneven: about one in four is zero, and now and then a single rank gets everything. */
static int drawn_count(const struct operation *self, int rank)
{
    const struct plan *plan = &self->plan;
    uint64_t bits = job_random(plan->seed, (uint64_t)rank, 3);
    if (rank == plan->root) {
        return (int)plan->count;
    }
    if (job_random(plan->seed, 0, 4) % 5 == 0 || bits % 4 == 0) {
        return 0;
    }
    return (int)(bits / 4 % (2 * plan->count + 1));
}

static bool gets_nothing(const struct operation *self)
{
    return (self->plan.collective == REDUCE && !is_root(self)) ||
           (self->plan.collective == EXSCAN && self->rank == 0);
}

/* Sets this rank's part of the result, and returns the elements in the whole vector. */
static size_t divide(struct operation *self)
{
    const struct plan *plan = &self->plan;
    if (plan->collective < REDUCE_SCATTER) {
        self->length = gets_nothing(self) ? 0 : plan->count;
        return plan->count;
    }
    size_t total = 0;
    self->counts = job_alloc((size_t)self->ranks * sizeof *self->counts);
    for (int rank = 0; rank < self->ranks; rank++) {
        self->counts[rank] =
            plan->collective == REDUCE_SCATTER ? drawn_count(self, rank) : (int)plan->count;
        if (rank == self->rank) {
            self->first = total;
            self->length = (size_t)self->counts[rank];
        }
        total += (size_t)self->counts[rank];
    }
    return total;
}

static void set_up_reduction(struct operation *self)
{
    const struct plan *plan = &self->plan;
    self->reduction = arithmetic_reduction(plan->arithmetic, divide(self), plan->seed);
    /* A scan follows the flat tree, wherever the ranks are. */
    bool scans = plan->collective == SCAN || plan->collective == EXSCAN;
    self->group = scans ? NULL : arithmetic_groups(plan->arithmetic, plan->comm);
    self->reduction.group = self->group;
    int size = 0;
    MPI_Type_size(self->reduction.type, &size);
    self->bytes = self->reduction.count * (size_t)size;

    size_t whole = self->reduction.count * self->reduction.extent;
    bool off_root = plan->collective == REDUCE && !is_root(self);
    if (plan->call.in_place && !off_root) {
        self->send.argument.address = MPI_IN_PLACE;
        side_allocate(&self->receive, plan->call.receive, whole, gets_nothing(self));
        return;
    }
    side_allocate(&self->send, plan->call.send, whole, true);
    /* A rank that gets nothing passes NULL, a wild pointer, or a buffer that must stay as it is. */
    uint64_t choice = job_random(plan->seed, (uint64_t)self->rank, 5) % 3;
    if (self->length > 0 || whole == 0 || choice == 0) {
        size_t bytes = gets_nothing(self) ? whole : self->length * self->reduction.extent;
        side_allocate(&self->receive, plan->call.receive, bytes, self->length == 0);
    } else if (choice == 1) {
        self->receive.argument.address = (void *)(uintptr_t)0xbad0;
    }
}

static void write_input(const struct operation *self)
{
    if (reduces(self)) {
        const struct side *source = self->send.image ? &self->send : &self->receive;
        self->reduction.input(&self->reduction, self->rank, source->image);
    } else {
        movement_write_input(&self->plan, &self->send, &self->receive);
    }
}

/* The number of ranks, from rank 0 on, whose input is in this rank's result. */
static int contributors(const struct operation *self)
{
    if (self->plan.collective == SCAN) {
        return self->rank + 1;
    }
    return self->plan.collective == EXSCAN ? self->rank : self->ranks;
}

static void write_result(const struct operation *self)
{
    const struct reduction *reduction = &self->reduction;
    if (!reduces(self)) {
        movement_write_result(&self->plan, &self->receive);
    } else if (self->length > 0) {
        char *result = tree_result(reduction, contributors(self));
        for (size_t i = 0; i < self->length * reduction->extent; i++) {
            if (!reduction->is_gap || !reduction->is_gap(reduction, i % reduction->extent)) {
                self->receive.image[i] = result[self->first * reduction->extent + i];
            }
        }
        free(result);
    }
}

static void fill(struct operation *self)
{
    struct side *sides[] = {&self->send, &self->receive};
    for (size_t i = 0; i < LENGTH(sides); i++) {
        /* No two buffers have the same gaps, so a gap that travels is noticed. */
        if (sides[i]->image) {
            memset(sides[i]->image, 1 + 2 * self->rank + (int)i, sides[i]->buffer.bytes);
        }
    }
    write_input(self);
    side_store(&self->send);
    side_store(&self->receive);
    write_result(self);
}

/* The planned form of a call. The three have the same arguments, up to the communicator. */
#define ANY_FORM(name, nonblocking, ...)                   \
    (self->plan.form == BLOCKING ? MPI_##name(__VA_ARGS__) \
     : self->plan.form == NONBLOCKING                      \
         ? MPI_##nonblocking(__VA_ARGS__, &self->request)  \
         : PERSISTENT_FORM(name)(__VA_ARGS__, MPI_INFO_NULL, &self->request))

#define ONE_COUNT(side) (side).argument.address, (side).argument.count, (side).argument.type
#define COUNTS(side) \
    (side).argument.address, (side).counts, (side).displacements, (side).argument.type
#define COUNTS_AND_TYPES(side) \
    (side).argument.address, (side).counts, (side).displacements, (side).types

static int call_reduction(struct operation *self)
{
    void *in = self->send.argument.address, *out = self->receive.argument.address;
    const int count = (int)self->plan.count;
    MPI_Datatype type = self->reduction.type;
    MPI_Op op = self->reduction.op;
    MPI_Comm comm = self->plan.comm;
    switch (self->plan.collective) {
    case ALLREDUCE:
        return ANY_FORM(Allreduce, Iallreduce, in, out, count, type, op, comm);
    case REDUCE:
        return ANY_FORM(Reduce, Ireduce, in, out, count, type, op, self->plan.root, comm);
    case SCAN:
        return ANY_FORM(Scan, Iscan, in, out, count, type, op, comm);
    case EXSCAN:
        return ANY_FORM(Exscan, Iexscan, in, out, count, type, op, comm);
    case REDUCE_SCATTER:
        return ANY_FORM(Reduce_scatter, Ireduce_scatter, in, out, self->counts, type, op, comm);
    default:
        return ANY_FORM(Reduce_scatter_block, Ireduce_scatter_block, in, out, count, type, op,
                        comm);
    }
}

/* Makes a blocking call, starts a nonblocking one, or makes the request of a persistent one. */
static int call_mpi(struct operation *self)
{
    const struct side in = self->send, out = self->receive;
    const int root = self->plan.root;
    MPI_Comm comm = self->plan.comm;
    switch (self->plan.collective) {
    case ALLGATHER:
        return ANY_FORM(Allgather, Iallgather, ONE_COUNT(in), ONE_COUNT(out), comm);
    case ALLGATHERV:
        return ANY_FORM(Allgatherv, Iallgatherv, ONE_COUNT(in), COUNTS(out), comm);
    case GATHER:
        return ANY_FORM(Gather, Igather, ONE_COUNT(in), ONE_COUNT(out), root, comm);
    case GATHERV:
        return ANY_FORM(Gatherv, Igatherv, ONE_COUNT(in), COUNTS(out), root, comm);
    case SCATTER:
        return ANY_FORM(Scatter, Iscatter, ONE_COUNT(in), ONE_COUNT(out), root, comm);
    case SCATTERV:
        return ANY_FORM(Scatterv, Iscatterv, COUNTS(in), ONE_COUNT(out), root, comm);
    case ALLTOALL:
        return ANY_FORM(Alltoall, Ialltoall, ONE_COUNT(in), ONE_COUNT(out), comm);
    case ALLTOALLV:
        return ANY_FORM(Alltoallv, Ialltoallv, COUNTS(in), COUNTS(out), comm);
    case ALLTOALLW:
        return ANY_FORM(Alltoallw, Ialltoallw, COUNTS_AND_TYPES(in), COUNTS_AND_TYPES(out), comm);
    case BCAST:
        return ANY_FORM(Bcast, Ibcast, ONE_COUNT(out), root, comm);
    case BARRIER:
        return ANY_FORM(Barrier, Ibarrier, comm);
    default:
        return call_reduction(self);
    }
}

struct operation *operation_new(struct plan plan)
{
    struct operation *self = job_alloc(sizeof *self);
    MPI_Comm_rank(plan.comm, &self->rank);
    MPI_Comm_size(plan.comm, &self->ranks);
    plan.root %= self->ranks;
    self->plan = plan;
    self->request = MPI_REQUEST_NULL;
    if (reduces(self)) {
        set_up_reduction(self);
    } else if (plan.collective != BARRIER) {
        movement_set_up(&plan, &self->send, &self->receive);
        self->bytes = movement_bytes(&plan, &self->send, &self->receive);
    }
    describe(self);
    fill(self);
    if (plan.form == PERSISTENT) {
        int status = call_mpi(self);
        REQUIRE(status == MPI_SUCCESS, "making the request gave error %d", status);
    }
    return self;
}

void operation_refill(struct operation *self)
{
    self->plan.seed = job_random(self->plan.seed, 0, 8);
    self->reduction.seed = self->plan.seed;
    fill(self);
}

static void prepare_start(struct operation *self)
{
    describe(self);
    count_start(self);
    if (job_number("verbose", 0)) {
        job_print_description();
        side_print(&self->send, "send");
        side_print(&self->receive, "receive");
        fflush(stdout);
    }
    if (self->plan.collective == BARRIER) {
        self->barrier = barrier_enter(&self->plan);
    }
}

int operation_try_start(struct operation *self)
{
    prepare_start(self);
    int status = self->plan.form == PERSISTENT ? MPI_Start(&self->request) : call_mpi(self);
    if (self->barrier && self->plan.form == BLOCKING) {
        barrier_leave(self->barrier);
    }
    return status;
}

void operation_start(struct operation *self)
{
    int status = operation_try_start(self);
    REQUIRE(status == MPI_SUCCESS, "the call gave error %d", status);
}

void operation_start_all(struct operation **operations, size_t count)
{
    MPI_Request *requests = (MPI_Request *)job_alloc(count * sizeof(MPI_Request));
    for (size_t i = 0; i < count; i++) {
        requests[i] = operations[i]->request;
        prepare_start(operations[i]);
    }
    MPI_Startall((int)count, requests);
    for (size_t i = 0; i < count; i++) {
        operations[i]->request = requests[i];
    }
    free((void *)requests);
}

MPI_Request *operation_request(struct operation *self)
{
    return &self->request;
}

void operation_finish(struct operation *self)
{
    describe(self);
    int status = MPI_Wait(&self->request, MPI_STATUS_IGNORE);
    REQUIRE(status == MPI_SUCCESS, "MPI_Wait gave error %d", status);
    REQUIRE((self->request != MPI_REQUEST_NULL) == (self->plan.form == PERSISTENT),
            "only a persistent request outlives its completion");
    if (self->barrier) {
        barrier_finish(self->barrier);
        self->barrier = NULL;
    }
    side_expect(&self->receive, "result");
    side_expect(&self->send, "send buffer");
}

static void free_arguments(struct operation *self)
{
    if (self->dropped) {
        return;
    }
    self->dropped = true;
    if (reduces(self) && arithmetic_has_derived_type(self->plan.arithmetic)) {
        MPI_Type_free(&self->reduction.type);
    }
    if (reduces(self) && arithmetic_has_user_op(self->plan.arithmetic)) {
        MPI_Op_free(&self->reduction.op);
    }
    side_free_types(&self->send);
    side_free_types(&self->receive);
}

static void must_not_run(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)left, (void)right, (void)count, (void)type;
    job_fail(__FILE__, __LINE__, "a call used an op that took the place of its own");
}

void operation_drop_arguments(struct operation *self)
{
    free_arguments(self);
    if (self->counts) {
        memset(self->counts, -1, (size_t)self->ranks * sizeof *self->counts);
    }
    MPI_Op op = MPI_OP_NULL;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Op_create(must_not_run, 1, &op);
    MPI_Type_vector(3, 1, 1000, MPI_CHAR, &type);
    MPI_Type_commit(&type);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
}

void operation_free(struct operation *self)
{
    if (self->request != MPI_REQUEST_NULL) {
        MPI_Request_free(&self->request);
    }
    free_arguments(self);
    barrier_free(self->barrier);
    side_free(&self->send);
    side_free(&self->receive);
    free(self->counts);
    free(self->group);
    free(self);
}

void operation_run(struct plan plan)
{
    struct operation *operation = operation_new(plan);
    operation_start(operation);
    operation_finish(operation);
    operation_free(operation);
}
