/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Each buffer has an image on the host. The image is filled as the call must find the buffer, is
 * copied there, and is then changed to what the call must leave.
 */
#include "operation.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "barrier.h"
#include "job.h"
#include "shape.h"

#if OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#endif

struct side {
    struct buffer buffer;
    char *image;               /* NULL if this rank passes no such buffer */
    const struct shape *shape; /* NULL in a reduction */
    struct argument argument;
};

struct operation {
    struct plan plan;
    int rank, ranks;
    struct side send, receive;
    MPI_Request request;
    size_t bytes; /* of data in the whole vector */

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

static void count_start(const struct operation *self)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, print_at_finalize);
    bool needs_peers = self->plan.collective == BCAST || self->plan.collective == BARRIER;
    if ((self->bytes > 0 || self->plan.collective == BARRIER) &&
        (!needs_peers || self->ranks > 1)) {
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
        return "none";
    }
    return side->shape ? shape_name(side->shape) : arithmetic_name(self->plan.arithmetic);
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

static void allocate(struct side *side, struct place place, size_t bytes, bool read_only)
{
    place.sealable = read_only;
    side->buffer = buffer_new(place, bytes, NULL);
    side->image = job_alloc(bytes);
    side->argument.address = side->buffer.data;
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

/* Sets this rank's part of the result, and returns the elements in the whole vector. */
static size_t divide(struct operation *self)
{
    const struct plan *plan = &self->plan;
    if (plan->collective == ALLREDUCE || plan->collective == REDUCE) {
        self->length = plan->collective == ALLREDUCE || is_root(self) ? plan->count : 0;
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
    self->group = arithmetic_groups(plan->arithmetic, plan->comm);
    self->reduction.group = self->group;
    int size = 0;
    MPI_Type_size(self->reduction.type, &size);
    self->bytes = self->reduction.count * (size_t)size;

    size_t whole = self->reduction.count * self->reduction.extent;
    bool off_root = plan->collective == REDUCE && !is_root(self);
    if (plan->call.in_place && !off_root) {
        self->send.argument.address = MPI_IN_PLACE;
        allocate(&self->receive, plan->call.receive, whole, false);
        return;
    }
    allocate(&self->send, plan->call.send, whole, true);
    /* A rank that gets nothing passes NULL, a wild pointer, or a buffer that must stay as it is. */
    uint64_t choice = job_random(plan->seed, (uint64_t)self->rank, 5) % 3;
    if (self->length > 0 || whole == 0 || choice == 0) {
        size_t bytes = off_root ? whole : self->length * self->reduction.extent;
        allocate(&self->receive, plan->call.receive, bytes, self->length == 0);
    } else if (choice == 1) {
        self->receive.argument.address = (void *)(uintptr_t)0xbad0;
    }
}

static void set_up_side(struct operation *self, struct side *side, int blocks, bool read_only)
{
    const struct plan *plan = &self->plan;
    bool sends = side == &self->send;
    uint64_t choice = job_random(plan->seed, (uint64_t)self->rank, sends ? 6 : 7);
    side->shape = plan->structs ? shape_of_structs(choice) : shape_of_floats();
    allocate(side, sends ? plan->call.send : plan->call.receive,
             (size_t)blocks * shape_span(side->shape, plan->count), read_only);
    side->argument = shape_argument(side->shape, plan->count, side->buffer.data);
}

static void set_up_movement(struct operation *self)
{
    enum collective collective = self->plan.collective;
    int blocks = collective == BCAST ? 1 : self->ranks;
    self->send.argument = (struct argument){MPI_IN_PLACE, 0, MPI_DATATYPE_NULL};
    if (collective != BCAST && !self->plan.call.in_place) {
        set_up_side(self, &self->send, collective == ALLTOALL ? blocks : 1, true);
    }
    set_up_side(self, &self->receive, blocks, collective == BCAST && is_root(self));
    self->bytes = (size_t)blocks * shape_size(self->receive.shape, self->plan.count);
}

/* Blocks have equal data only if they have the same source. */
static void write_block(const struct operation *self, const struct side *side, int source,
                        int block)
{
    size_t count = self->plan.count;
    char *at = side->image + (size_t)block * shape_span(side->shape, count);
    shape_write(side->shape, count, self->plan.seed, source, at);
}

static void write_input(const struct operation *self)
{
    const struct side *source = self->send.image ? &self->send : &self->receive;
    if (reduces(self)) {
        self->reduction.input(&self->reduction, self->rank, source->image);
    } else if (self->plan.collective == ALLGATHER) {
        write_block(self, source, self->rank, self->send.image ? 0 : self->rank);
    } else if (self->plan.collective == ALLTOALL) {
        for (int rank = 0; rank < self->ranks; rank++) {
            write_block(self, source, self->rank * self->ranks + rank, rank);
        }
    } else if (self->plan.collective == BCAST && is_root(self)) {
        write_block(self, source, self->rank, 0);
    }
}

static void write_result(const struct operation *self)
{
    const struct reduction *reduction = &self->reduction;
    if (self->plan.collective == BCAST) {
        write_block(self, &self->receive, self->plan.root, 0);
    } else if (self->plan.collective == ALLGATHER) {
        for (int rank = 0; rank < self->ranks; rank++) {
            write_block(self, &self->receive, rank, rank);
        }
    } else if (self->plan.collective == ALLTOALL) {
        for (int rank = 0; rank < self->ranks; rank++) {
            write_block(self, &self->receive, rank * self->ranks + self->rank, rank);
        }
    } else if (self->length > 0) {
        char *result = tree_result(reduction, self->ranks);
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
    for (size_t i = 0; i < LENGTH(sides); i++) {
        if (sides[i]->image) {
            buffer_seal(&sides[i]->buffer, false);
            buffer_write(&sides[i]->buffer, 0, sides[i]->image, sides[i]->buffer.bytes);
            buffer_seal(&sides[i]->buffer, true);
        }
    }
    write_result(self);
}

struct operation *operation_new(struct plan plan)
{
    struct operation *self = job_alloc(sizeof *self);
    MPI_Comm_rank(plan.comm, &self->rank);
    MPI_Comm_size(plan.comm, &self->ranks);
    plan.root %= self->ranks;
    self->plan = plan;
    self->request = MPI_REQUEST_NULL;
    if (plan.collective != BARRIER) {
        (reduces(self) ? set_up_reduction : set_up_movement)(self);
    }
    describe(self);
    fill(self);
    if (plan.form == PERSISTENT) {
        int status = MPI_Allreduce_init(self->send.argument.address, self->receive.argument.address,
                                        (int)plan.count, self->reduction.type, self->reduction.op,
                                        plan.comm, MPI_INFO_NULL, &self->request);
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

/* The blocking or the nonblocking form of a call, whose arguments are the same. */
#define EITHER(self, blocking, nonblocking, ...)    \
    ((self)->plan.form == BLOCKING                  \
         ? blocking(__VA_ARGS__, (self)->plan.comm) \
         : nonblocking(__VA_ARGS__, (self)->plan.comm, &(self)->request))

int operation_try_start(struct operation *self)
{
    const struct argument in = self->send.argument, out = self->receive.argument;
    const int count = (int)self->plan.count, root = self->plan.root;
    MPI_Datatype type = self->reduction.type;
    MPI_Op op = self->reduction.op;
    int status = MPI_SUCCESS;
    describe(self);
    count_start(self);
    if (self->plan.form == PERSISTENT) {
        return MPI_Start(&self->request);
    }
    switch (self->plan.collective) {
    case ALLREDUCE:
        return EITHER(self, MPI_Allreduce, MPI_Iallreduce, in.address, out.address, count, type,
                      op);
    case REDUCE:
        return EITHER(self, MPI_Reduce, MPI_Ireduce, in.address, out.address, count, type, op,
                      root);
    case REDUCE_SCATTER:
        return EITHER(self, MPI_Reduce_scatter, MPI_Ireduce_scatter, in.address, out.address,
                      self->counts, type, op);
    case REDUCE_SCATTER_BLOCK:
        return EITHER(self, MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, in.address,
                      out.address, count, type, op);
    case ALLGATHER:
        return EITHER(self, MPI_Allgather, MPI_Iallgather, in.address, in.count, in.type,
                      out.address, out.count, out.type);
    case ALLTOALL:
        return EITHER(self, MPI_Alltoall, MPI_Ialltoall, in.address, in.count, in.type, out.address,
                      out.count, out.type);
    case BARRIER:
        self->barrier = barrier_start(&self->plan, &self->request, &status);
        return status;
    default:
        return EITHER(self, MPI_Bcast, MPI_Ibcast, out.address, out.count, out.type, root);
    }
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
        count_start(operations[i]);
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
    if (self->receive.image) {
        buffer_expect(&self->receive.buffer, self->receive.image, "result");
    }
    if (self->send.image) {
        buffer_expect(&self->send.buffer, self->send.image, "send buffer");
    }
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
    if (self->receive.shape && self->plan.structs) {
        MPI_Type_free(&self->receive.argument.type);
        if (self->send.image) {
            MPI_Type_free(&self->send.argument.type);
        }
    }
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
    buffer_free(&self->send.buffer);
    buffer_free(&self->receive.buffer);
    free(self->send.image);
    free(self->receive.image);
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
