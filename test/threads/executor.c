/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The executor and its tasks with threads for ranks, for ThreadSanitizer. That follows C11's memory
 * orders and not this CPU's, so a flag that is too weak for arm64 shows here as a race. Each rank
 * makes the same seeded calls at a pace of its own.
 *
 *     executor SCENARIO RANKS RANKS_PER_HOST ROUNDS [without_release | progress_thread]
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "test/threads/calls.h"
#include "test/threads/stand_ins.h"

enum {
    MOST_PENDING = 5,
    TAG = -100
};

typedef struct {
    pthread_t thread;
    int rank;
    unsigned common_seed, own_seed;
} rank_t;

typedef struct {
    communicator_t handles[MOST_RANKS];
    xhd_comm_common_t common[MOST_RANKS];
    xhd_executor_t executors[MOST_RANKS];
    xhd_start_order_t orders[MOST_RANKS];
} comm_t;

/* Sizes are small, so that short vectors already take every path. */
static xhd_settings_t settings = {.device_threshold = XHD_AUTO,
                                  .node_size = XHD_MAX_GROUP,
                                  .segment_size = 4096,
                                  .node_short_size = 1024,
                                  .node_chunk_size = 256,
                                  .single_copy_size = 512,
                                  .streaming_size = INT64_MAX,
                                  .link = XHD_LINK_PML,
                                  .link_short_size = 512,
                                  .link_chunk_size = 1 << 20,
                                  .cold_calls = 2,
                                  .kernels = &plain_kernels};

static int size, per_host, rounds;
static comm_t *comms;
static atomic_bool all_are_done;
static pthread_barrier_t barrier;

static void make_comm(comm_t *comm, int ranks, bool is_persistent, uint64_t calls_so_far)
{
    for (int rank = 0; rank < ranks; rank++) {
        communicator_t *handle = &comm->handles[rank];

        handle->super.c_my_rank = rank;
        handle->super.c_local_group = &handle->group;
        handle->group.grp_proc_count = ranks;
        handle->per_host = per_host;
        pthread_mutex_init(&handle->lock, NULL);
        comm->common[rank] = (xhd_comm_common_t){&handle->super, TAG, MPI_SUCCESS};
        xhd_executor_init(&comm->executors[rank], &comm->common[rank], &settings,
                          is_persistent ? &comm->orders[rank] : NULL);
        comm->executors[rank].comm.sequence.calls = calls_so_far;
        comm->executors[rank].comm.sequence.stamp = calls_so_far << XHD_DIGEST_BITS;
    }
}

static int own_choice(rank_t *self, int among)
{
    return rand_r(&self->own_seed) % among;
}

static void dawdle(rank_t *self)
{
    for (int pause = own_choice(self, 8); pause > 4; pause--) {
        sched_yield();
    }
}

static void prepare_next(rank_t *self, call_t *call, const xhd_executor_t *executor)
{
    dawdle(self);
    prepare_call(call, draw_shape(&self->common_seed, executor->comm.size), &executor->comm);
}

/* The progress thread runs only while no other is in Open MPI's progress. */
static void leave_mpi(void)
{
    if (settings.progress != XHD_PROGRESS_OFF) {
        usleep(500);
    }
}

/* Half of the time, only other threads' progress can complete the request. */
static bool await_call(rank_t *self, call_t *call)
{
    for (const bool helps = own_choice(self, 2); !is_done(call); sched_yield()) {
        leave_mpi();
        if (helps) {
            opal_progress();
        }
    }
    return finish_call(call);
}

/* No lock is taken within a node, so nothing but the shared memory's flags orders its ranks. */
static void blocking(rank_t *self)
{
    xhd_executor_t *executor = &comms->executors[self->rank];
    call_t call;

    for (int round = 0; round < rounds; round++) {
        prepare_next(self, &call, executor);
        run_call(&call, executor);
        require(finish_call(&call), "a correct call fails");
    }
}

/* Each rank decides for itself which calls block, so the short path meets the tasks. */
static void mix_calls(rank_t *self, xhd_executor_t *executor)
{
    call_t calls[MOST_PENDING];

    for (int round = 0; round < rounds; round++) {
        const int count = 1 + rand_r(&self->common_seed) % MOST_PENDING;

        for (int i = 0; i < count; i++) {
            prepare_next(self, &calls[i], executor);
            (own_choice(self, 3) > 0 ? start_call : run_call)(&calls[i], executor);
        }
        for (int i = 0; i < count; i++) {
            require(await_call(self, &calls[i]), "a correct call fails");
        }
    }
}

static void nonblocking(rank_t *self)
{
    mix_calls(self, &comms->executors[self->rank]);
}

/* All threads share one communicator of one rank, as they may MPI_COMM_SELF. */
static void alone(rank_t *self)
{
    mix_calls(self, comms->executors);
}

/* Each rank starts the requests in an order of its own. Their ids lie around the wrap. */
static void persistent(rank_t *self)
{
    xhd_executor_t *executor = &comms->executors[self->rank];
    call_t calls[MOST_PENDING];

    for (int round = 0; round < rounds; round++) {
        const int first = own_choice(self, MOST_PENDING), step = 1 + own_choice(self, 4);

        for (int i = 0; i < MOST_PENDING; i++) {
            prepare_next(self, &calls[i], executor);
            calls[i].request.id = (uint32_t)i - 2;
        }
        for (int i = 0; i < MOST_PENDING; i++) {
            dawdle(self);
            start_call(&calls[(first + i * step) % MOST_PENDING], executor);
        }
        for (int i = 0; i < MOST_PENDING; i++) {
            require(await_call(self, &calls[i]), "a correct call fails");
        }
    }
}

/* One rank makes another call than the rest, or has found an error in its arguments. Without shared
 * memory a rank that only waits for a broadcast shows its stamp to nobody, so it must be the root.
 */
static void prepare_wrong_call(rank_t *self, call_t *call, call_shape_t right,
                               const xhd_comm_t *comm)
{
    const int fault = own_choice(self, 4);
    const bool shares_memory = per_host >= size && comm->has[XHD_REGIONS];
    call_shape_t shape = right;

    shape.is_irregular = false;
    if (fault == 0 && has_root(shape.row)) {
        shape.root = (shape.root + 1 + own_choice(self, size - 1)) % size;
    } else if (fault == 1) {
        shape.row = (shape.row + 1 + own_choice(self, XHD_ROW_COUNT - 1)) % XHD_ROW_COUNT;
        shape.count = shape.row == XHD_ROW_BARRIER ? 1 : shape.count;
    }

    /* Without shared memory, no message can show a mismatch among ranks that all only wait. */
    if (fault == 1 && !shares_memory &&
        (shape.row == XHD_ROW_SCAN || shape.row == XHD_ROW_EXSCAN)) {
        shape.row = XHD_ROW_ALLTOALL;
    }
    if (fault < 2 && has_root(shape.row) && !shares_memory) {
        const int neighbour = (self->rank ^ 1) < size ? self->rank ^ 1 : self->rank - 1;
        const bool root_sends = shape.row == XHD_ROW_BCAST || shape.row == XHD_ROW_SCATTER;

        shape.root = root_sends ? self->rank : neighbour;
    }
    if (fault < 3 && shape.row == right.row && shape.root == right.root) {
        shape.count += own_choice(self, 2) ? 1 : 300;
    }
    prepare_call(call, shape, comm);
    call->request.arguments.error = fault == 3 ? MPI_ERR_COUNT : MPI_SUCCESS;
}

/* No call may hang or give a wrong value, and the barrier at the end must fail on every rank. */
static void mismatch_once(rank_t *self, xhd_executor_t *executor)
{
    const int wrong = rand_r(&self->common_seed) % 6, culprit = rand_r(&self->common_seed) % size;
    const int last = wrong + 1 + rand_r(&self->common_seed) % 3;
    call_t call;

    for (int i = 0; i <= last; i++) {
        const call_shape_t shape = i < last ? draw_shape(&self->common_seed, size)
                                            : (call_shape_t){XHD_ROW_BARRIER, .count = 1};

        dawdle(self);
        if (i == wrong && self->rank == culprit) {
            prepare_wrong_call(self, &call, shape, &executor->comm);
        } else {
            prepare_call(&call, shape, &executor->comm);
        }
        (own_choice(self, 2) ? start_call : run_call)(&call, executor);

        const bool succeeded = await_call(self, &call);

        require(succeeded || i >= wrong, "a call before the wrong one fails");
        require(!succeeded || i < last, "a mismatch goes unnoticed");
    }
}

static void mismatch(rank_t *self)
{
    for (int round = 0; round < rounds; round++) {
        mismatch_once(self, &comms[round].executors[self->rank]);
    }
}

/* Under coll_xhd_check_args every rank refuses a call in which one has another count, even a count
 * of 0 that it has found to be wrong itself. The calls after it succeed. */
static void checked(rank_t *self)
{
    xhd_executor_t *executor = &comms->executors[self->rank];
    call_t call;

    for (int round = 0; round < rounds; round++) {
        call_shape_t shape = draw_shape(&self->common_seed, size);
        const int culprit = rand_r(&self->common_seed) % (2 * size);

        shape.is_irregular &= culprit >= size; /* whose counts may differ */
        if (culprit == self->rank) {
            shape.count = own_choice(self, 2) ? 0 : shape.count + 1;
        }
        prepare_call(&call, shape, &executor->comm);
        call.request.arguments.error = shape.count == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS;
        (own_choice(self, 2) ? start_call : run_call)(&call, executor);
        require(await_call(self, &call) == (culprit >= size), "the wrong calls are refused");
    }
}

/* On each communicator one allocation fails, wherever it is. No call may hang or give a wrong
 * value. */
static void out_of_memory(rank_t *self)
{
    for (int round = 0; round < rounds; round++) {
        xhd_executor_t *executor = &comms[round].executors[self->rank];
        call_t call;

        pthread_barrier_wait(&barrier);
        if (self->rank == 0) {
            allocations_left = 1 + own_choice(self, 30 * size);
        }
        pthread_barrier_wait(&barrier);
        for (int i = 0; i < 6; i++) {
            prepare_next(self, &call, executor);
            (own_choice(self, 2) ? start_call : run_call)(&call, executor);
            await_call(self, &call);
        }
    }
}

/* In a reduction the last of five nodes only sends, to two that wait for rank 3. That rank joins
 * once the last has come to a halt, and prints how many calls it has made by then. */
static void late_rank(rank_t *self)
{
    static atomic_int made_by_last;
    xhd_executor_t *executor = &comms->executors[self->rank];
    call_t call;

    if (self->rank == 3) {
        for (int seen = -1; seen < made_by_last || seen < 1; usleep(300 * 1000)) {
            seen = made_by_last;
        }
        printf("late: lead=%d\n", made_by_last);
    }
    for (int round = 0; round < rounds; round++) {
        prepare_call(&call, (call_shape_t){XHD_ROW_REDUCE, .count = 1}, &executor->comm);
        run_call(&call, executor);
        require(finish_call(&call), "a correct call fails");
        made_by_last += self->rank == size - 1;
    }
}

/* Below MPI_THREAD_MULTIPLE, xhd's locks are real only while calls are handed over. One thread acts
 * for all ranks here, and some rounds hand over none. */
static void single_thread(rank_t *self)
{
    call_t calls[MOST_RANKS];

    for (int round = 0; round < rounds; round++) {
        const call_shape_t shape = draw_shape(&self->common_seed, size);
        const bool is_nonblocking = own_choice(self, 4) > 0;

        for (int rank = 0; rank < size; rank++) {
            prepare_call(&calls[rank], shape, &comms->executors[rank].comm);
            calls[rank].request.arguments.is_nonblocking = is_nonblocking;
            start_call(&calls[rank], &comms->executors[rank]);
        }
        for (int rank = 0; rank < size; rank++) {
            for (; !is_done(&calls[rank]); opal_progress()) {
                usleep(own_choice(self, 300));
            }
            require(finish_call(&calls[rank]), "a correct call fails");
        }
    }
}

static const struct {
    const char *name;
    void (*run)(rank_t *self);
} scenarios[] = {{"blocking", blocking},
                 {"nonblocking", nonblocking},
                 {"alone", alone},
                 {"persistent", persistent},
                 {"mismatch", mismatch},
                 {"checked", checked},
                 {"out_of_memory", out_of_memory},
                 {"late_rank", late_rank},
                 {"single_thread", single_thread}};

static void (*scenario)(rank_t *self);

static void *run_rank(void *self)
{
    scenario(self);
    return NULL;
}

static void *make_progress(__attribute__((unused)) void *unused)
{
    while (!atomic_load_explicit(&all_are_done, memory_order_relaxed)) {
        opal_progress();
        leave_mpi();
    }
    return NULL;
}

/* A lasting communicator starts shortly before the stamps' call number wraps. */
static void make_comms(int count)
{
    const uint64_t wrap = UINT64_C(1) << (64 - XHD_DIGEST_BITS);

    comms = allocate(count, sizeof *comms);
    for (int i = 0; i < count; i++) {
        make_comm(&comms[i], scenario == alone ? 1 : size, scenario == persistent,
                  count == 1 ? wrap - rounds / 2 : i % 2 * (wrap - 3));
    }
}

int main(int argc, char **argv)
{
    rank_t ranks[MOST_RANKS];
    pthread_t progress;

    require(argc >= 5, "give a scenario, the ranks, the ranks per host and the rounds");
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        scenario = strcmp(argv[1], scenarios[i].name) == 0 ? scenarios[i].run : scenario;
    }
    size = (int)strtol(argv[2], NULL, 10);
    per_host = (int)strtol(argv[3], NULL, 10);
    rounds = (int)strtol(argv[4], NULL, 10);
    without_release = argc > 5 && strcmp(argv[5], "without_release") == 0;
    settings.progress = argc > 5 && !without_release ? XHD_PROGRESS_THREAD : XHD_PROGRESS_OFF;
    require(scenario != NULL, "there is no such scenario");
    require(size > 1 && size <= MOST_RANKS && per_host > 0 && rounds > 0, "a number is wrong");
    settings.check_args = scenario == checked;
    start_stand_ins();
    make_comms(scenario == mismatch || scenario == out_of_memory ? rounds : 1);
    pthread_barrier_init(&barrier, NULL, size);

    const int threads = scenario == single_thread ? 1 : size;

    opal_uses_threads = threads > 1;
    all_are_done = scenario == blocking || threads == 1;
    require(pthread_create(&progress, NULL, make_progress, NULL) == 0, "cannot make a thread");
    for (int i = 0; i < threads; i++) {
        ranks[i] = (rank_t){.rank = i, .common_seed = rounds, .own_seed = rounds + 1 + i};
        require(pthread_create(&ranks[i].thread, NULL, run_rank, &ranks[i]) == 0,
                "cannot make a thread");
    }
    for (int i = 0; i < threads; i++) {
        pthread_join(ranks[i].thread, NULL);
    }
    all_are_done = true;
    pthread_join(progress, NULL);
    xhd_executors_stop();
    print_paths();
    return EXIT_SUCCESS;
}
