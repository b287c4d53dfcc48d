/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Point-to-point messages, and System V segments. MPI's own shared windows would not do, as
 * making one takes collective calls.
 */
#include "world.h"

#include <mpi.h>
#include <sched.h>
#include <stdint.h>
#include <string.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <time.h>

enum {
    TAG_BARRIER = 1,
    TAG_VALUE,
    POLLS_BEFORE_YIELDING = 1 << 15,
    POLLS_PER_PROGRESS = 64,
};

typedef struct {
    char host[MPI_MAX_PROCESSOR_NAME];
    int id;
    uint64_t cookie;
} segment_t;

static void send_to(int rank, const void *value, size_t bytes)
{
    MPI_Send(value, (int)bytes, MPI_BYTE, rank, TAG_VALUE, MPI_COMM_WORLD);
}

static void receive_from(int rank, void *value, size_t bytes)
{
    MPI_Recv(value, (int)bytes, MPI_BYTE, rank, TAG_VALUE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* From rank 0, down a binary tree. */
static void spread(const world_t *world, void *value, size_t bytes)
{
    if (world->rank > 0) {
        receive_from((world->rank - 1) / 2, value, bytes);
    }
    for (int child = 2 * world->rank + 1; child <= 2 * world->rank + 2; child++) {
        if (child < world->ranks) {
            send_to(child, value, bytes);
        }
    }
}

/* Up the same tree and down again. `theirs` is scratch of the same size as `own`. */
static void pool(const world_t *world, void *own, void *theirs, size_t bytes,
                 void (*merge)(void *own, const void *theirs))
{
    for (int child = 2 * world->rank + 1; child <= 2 * world->rank + 2; child++) {
        if (child < world->ranks) {
            receive_from(child, theirs, bytes);
            merge(own, theirs);
        }
    }
    if (world->rank > 0) {
        send_to((world->rank - 1) / 2, own, bytes);
    }
    spread(world, own, bytes);
}

static void merge_summaries(void *own, const void *theirs)
{
    summary_t *all = own;
    const summary_t *part = theirs;
    all->sum += part->sum;
    all->least = part->least < all->least ? part->least : all->least;
    all->most = part->most > all->most ? part->most : all->most;
}

summary_t world_summarize(const world_t *world, double own)
{
    summary_t summary = {own, own, own};
    pool(world, &summary, &(summary_t){0}, sizeof summary, merge_summaries);
    return summary;
}

double world_decide(const world_t *world, double value)
{
    spread(world, &value, sizeof value);
    return value;
}

static void merge_cores(void *own, const void *theirs)
{
    CPU_OR((cpu_set_t *)own, (cpu_set_t *)own, (const cpu_set_t *)theirs);
}

static bool is_crowded(const world_t *world)
{
    cpu_set_t cores = {0};
    (void)sched_getaffinity(0, sizeof cores, &cores);
    pool(world, &cores, &(cpu_set_t){0}, sizeof cores, merge_cores);
    return world->ranks > CPU_COUNT(&cores);
}

/* A segment's first page holds its cookie. */
static uint64_t *attach(int id)
{
    void *address = shmat(id, NULL, 0);
    return (intptr_t)address == -1 ? NULL : address;
}

/* The segment is removed at once, and so goes with the last rank however the job ends. */
static uint64_t *create(segment_t *segment, size_t bytes)
{
    segment->id = shmget(IPC_PRIVATE, SHARED_ALIGNMENT + bytes, IPC_CREAT | 0600);
    uint64_t *cookie = attach(segment->id);
    (void)shmctl(segment->id, IPC_RMID, NULL);
    if (cookie && getentropy(cookie, sizeof *cookie) == 0) {
        segment->cookie = *cookie;
    }
    return cookie;
}

void *world_share(const world_t *world, size_t bytes)
{
    segment_t own = {0};
    int length = 0;
    MPI_Get_processor_name(own.host, &length);
    segment_t segment = own;
    uint64_t *cookie = world->rank == 0 ? create(&segment, bytes) : NULL;
    spread(world, &segment, sizeof segment);
    if (world->rank > 0 && strcmp(segment.host, own.host) == 0) {
        cookie = attach(segment.id);
    }
    void *memory = cookie ? (char *)cookie + SHARED_ALIGNMENT : NULL;
    /* In another IPC namespace the same id can name another segment. */
    bool mapped = cookie && segment.cookie != 0 && *cookie == segment.cookie;
    if (world_summarize(world, mapped).least == 0) {
        world_unshare(memory);
        return NULL;
    }
    return memory;
}

void world_unshare(void *memory)
{
    if (memory) {
        (void)shmdt((char *)memory - SHARED_ALIGNMENT);
    }
}

world_t world_join(void)
{
    world_t world = {0};
    MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world.ranks);
    world.crowded = is_crowded(&world);
    world.shared = world_share(&world, sizeof *world.shared);
    return world;
}

void world_leave(world_t *world)
{
    world_unshare(world->shared);
    world->shared = NULL;
}

double world_time(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void barrier_by_counter(world_t *world)
{
    atomic_long *arrivals = &world->shared->arrivals.value;
    long complete = ++world->barriers * world->ranks;
    atomic_fetch_add(arrivals, 1);
    for (long polls = 1; atomic_load(arrivals) < complete; polls++) {
        if (!world->crowded && polls < POLLS_BEFORE_YIELDING) {
            continue;
        }
        /* The library may still hold a message of the last call, for which a peer is waiting. */
        if (polls % POLLS_PER_PROGRESS == 0) {
            int found = 0;
            MPI_Iprobe(MPI_ANY_SOURCE, TAG_BARRIER, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        }
        sched_yield();
    }
}

static void barrier_by_messages(const world_t *world)
{
    for (int step = 1; step < world->ranks; step *= 2) {
        MPI_Sendrecv(NULL, 0, MPI_BYTE, (world->rank + step) % world->ranks, TAG_BARRIER, NULL, 0,
                     MPI_BYTE, (world->rank - step + world->ranks) % world->ranks, TAG_BARRIER,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

void world_barrier(world_t *world)
{
    if (world->shared) {
        barrier_by_counter(world);
    } else {
        barrier_by_messages(world);
    }
}
