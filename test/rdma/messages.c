/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Point-to-point and one-sided traffic that checks itself. Ranks send round a ring.
 *
 *   sizes=N,...  the bytes in the messages of `sizes`, `threads` and `warm`
 *   rounds=N     the messages each way in `flood` (default 10000)
 */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "allocations.h"
#include "payload.h"
#include "support/buffer.h"
#include "support/job.h"

#define WORLD MPI_COMM_WORLD

static int next(void)
{
    return (job_rank + 1) % job_size;
}

static int previous(void)
{
    return (job_rank + job_size - 1) % job_size;
}

static size_t size_count(void)
{
    return job_list_length("sizes", "1");
}

static size_t size_at(size_t index)
{
    return strtoul(job_list_item("sizes", "1", index), NULL, 10);
}

/* One message out and one in, at odd addresses that differ between ranks even where the heaps do
 * not. Either rank may be MPI_PROC_NULL. */
static void exchange(int to, int from, size_t bytes, uint64_t seed, int tag)
{
    job_describe("%zu bytes to rank %d and from rank %d", bytes, to, from);
    const size_t skew = 8 * (size_t)job_rank;
    struct buffer out = buffer_new((struct place){.offset = skew + seed % 7}, bytes, NULL);
    struct buffer in = buffer_new((struct place){.offset = skew + seed % 5}, bytes, NULL);
    payload_fill(out.data, bytes, seed, job_rank);
    MPI_Request request;
    (seed % 3 ? MPI_Isend : MPI_Issend)(out.data, (int)bytes, MPI_BYTE, to, tag, WORLD, &request);
    MPI_Recv(in.data, (int)bytes, MPI_BYTE, from, tag, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (from != MPI_PROC_NULL) {
        void *found = buffer_fetch(&in);
        payload_expect(found, bytes, seed, from);
        free(found);
    }
    buffer_free(&out);
    buffer_free(&in);
}

static void sizes(void)
{
    for (size_t i = 0; i < size_count(); i++) {
        exchange(next(), previous(), size_at(i), i, 0);
    }
}

/* Every size around the inline limit, wherever the headers put it. */
static void tiny(void)
{
    for (size_t bytes = 0; bytes < 270; bytes++) {
        exchange(next(), previous(), bytes, bytes, 0);
    }
}

/* Must run first. Rank 0 calls on 1, and 3 on 2; in all other pairs both start at once. */
static void first_contact(void)
{
    REQUIRE(job_size == 4, "this needs four ranks");
    int partner = job_rank ^ 1;
    int calls = job_rank == 0 || job_rank == 3;
    exchange(calls ? partner : MPI_PROC_NULL, calls ? MPI_PROC_NULL : partner, 100, 1, 0);
    exchange(partner, partner, 9000, 2, 0);
    size_t pinned = job_memory("VmPin");
    for (int distance = 3; distance > 1; distance--) {
        /* All ranks share a clock, and have no other way to meet without connecting. */
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        usleep((useconds_t)(200000 - now.tv_nsec / 1000 % 200000));
        exchange(job_rank ^ distance, job_rank ^ distance, 100, 4, 0);
    }
    printf("two more peers: pinned_before=%zu pinned=%zu\n", pinned, job_memory("VmPin"));
}

/* A datatype of `count` ints, and where in an array of 3 * count each of them lies. */
struct shape {
    MPI_Datatype type;
    int *places;
};

enum {
    CONTIGUOUS,
    VECTOR,
    BACKWARDS,
    RECORDS,
    SHAPES
};

static MPI_Datatype backwards_type(int count, int *places)
{
    int *lengths = job_alloc(2 * (size_t)count * sizeof(int));
    int *starts = lengths + count;
    int blocks = 0;
    for (int done = 0, top = 3 * count; done < count; blocks++) {
        int length = 1 + (int)(job_random(1, 0, (uint64_t)blocks) % 40);
        lengths[blocks] = length < count - done ? length : count - done;
        starts[blocks] = top -= lengths[blocks] + blocks % 3;
        for (int i = 0; i < lengths[blocks]; i++) {
            places[done++] = top + i;
        }
    }
    MPI_Datatype type;
    MPI_Type_indexed(blocks, lengths, starts, MPI_INT, &type);
    free(lengths);
    return type;
}

static struct shape shape_new(int kind, int count)
{
    struct shape shape = {.places = job_alloc((size_t)count * sizeof(int))};
    for (int i = 0; i < count; i++) {
        const int places[SHAPES] = {
            [CONTIGUOUS] = i, [VECTOR] = i / 3 * 5 + i % 3, [RECORDS] = i / 3 * 4 + (i + 2) % 3};
        shape.places[i] = places[kind];
    }
    if (kind == CONTIGUOUS) {
        MPI_Type_contiguous(count, MPI_INT, &shape.type);
    } else if (kind == VECTOR) {
        MPI_Type_vector(count / 3, 3, 5, MPI_INT, &shape.type);
    } else if (kind == BACKWARDS) {
        shape.type = backwards_type(count, shape.places);
    } else {
        MPI_Datatype record;
        MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){2 * sizeof(int), 0},
                               (MPI_Datatype[]){MPI_INT, MPI_INT}, &record);
        MPI_Type_create_hvector(count / 3, 1, 4 * sizeof(int), record, &shape.type);
        MPI_Type_free(&record);
    }
    MPI_Type_commit(&shape.type);
    return shape;
}

static void exchange_shaped(struct shape sent, struct shape received, int count, uint64_t seed)
{
    size_t bytes = 3 * (size_t)count * sizeof(int);
    int *out = job_alloc(bytes);
    int *in = job_alloc(bytes);
    int *expected = job_alloc(bytes);
    payload_fill(out, bytes, seed, job_rank);
    MPI_Sendrecv(out, 1, sent.type, next(), 0, in, 1, received.type, previous(), 0, WORLD,
                 MPI_STATUS_IGNORE);
    payload_fill(out, bytes, seed, previous());
    for (int i = 0; i < count; i++) {
        expected[received.places[i]] = out[sent.places[i]];
    }
    bytes_expect(in, expected, bytes, "elements or gaps");
    free(out);
    free(in);
    free(expected);
}

static void types(void)
{
    for (int count = 6; count < 20000; count *= 50) {
        struct shape shapes[SHAPES];
        for (int kind = 0; kind < SHAPES; kind++) {
            shapes[kind] = shape_new(kind, count);
        }
        for (int pair = 0; pair < SHAPES * SHAPES; pair++) {
            job_describe("%d ints, from shape %d to %d", count, pair / SHAPES, pair % SHAPES);
            exchange_shaped(shapes[pair / SHAPES], shapes[pair % SHAPES], count, (uint64_t)pair);
        }
        for (int kind = 0; kind < SHAPES; kind++) {
            MPI_Type_free(&shapes[kind].type);
            free(shapes[kind].places);
        }
    }
}

static int flood_bytes(int index)
{
    return index % 3 == 0 ? 0 : index % 500 == 1 ? 40000 : index % 200;
}

/* Every send is started before the first receive. */
static void flood(void)
{
    int rounds = (int)job_number("rounds", 10000);
    MPI_Request *requests = job_alloc((size_t)rounds * sizeof(MPI_Request));
    char **messages = job_alloc((size_t)rounds * sizeof *messages);
    for (int i = 0; i < rounds; i++) {
        messages[i] = job_alloc((size_t)flood_bytes(i));
        payload_fill(messages[i], (size_t)flood_bytes(i), (uint64_t)i, job_rank);
        MPI_Isend(messages[i], flood_bytes(i), MPI_BYTE, next(), i, WORLD, &requests[i]);
    }
    payload_let_arrive();
    static char in[40000];
    for (int i = 0; i < rounds; i++) {
        MPI_Status status;
        int bytes = 0;
        MPI_Recv(in, sizeof in, MPI_BYTE, previous(), MPI_ANY_TAG, WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        REQUIRE(status.MPI_TAG == i && bytes == flood_bytes(i), "message %d came as number %d",
                status.MPI_TAG, i);
        payload_expect(in, (size_t)bytes, (uint64_t)i, previous());
    }
    MPI_Waitall(rounds, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < rounds; i++) {
        free(messages[i]);
    }
    free((void *)messages);
    free((void *)requests);
}

static void *exchange_on_thread(void *tag)
{
    for (uint64_t i = 0; i < 2 * size_count(); i++) {
        int mine = *(int *)tag;
        exchange(next(), previous(), size_at(i + (size_t)mine), 100 * i + (uint64_t)mine, mine);
    }
    return NULL;
}

static void threads(void)
{
    int tags[] = {1, 2, 3, 4};
    pthread_t started[LENGTH(tags)];
    for (size_t i = 0; i < LENGTH(tags); i++) {
        REQUIRE(pthread_create(&started[i], NULL, exchange_on_thread, &tags[i]) == 0, "no thread");
    }
    for (size_t i = 0; i < LENGTH(tags); i++) {
        pthread_join(started[i], NULL);
    }
}

/* Ping-pong, so that each pass needs as many of everything as the first. */
static void warm(void)
{
    enum {
        MOST = 1 << 20
    };
    REQUIRE(job_size == 2, "this needs two ranks");
    size_t before = allocations_so_far();
    char *data = job_alloc(MOST);
    REQUIRE(allocations_so_far() > before, "allocations are not being counted");
    for (int pass = 0; pass < 10; pass++) {
        before = pass <= 4 ? allocations_so_far() : before;
        for (size_t i = 0; i < 2 * size_count(); i++) {
            int bytes = (int)(size_at(i / 2) % MOST);
            if ((int)(i % 2) == job_rank) {
                MPI_Send(data, bytes, MPI_BYTE, next(), 0, WORLD);
            } else {
                MPI_Recv(data, bytes, MPI_BYTE, next(), 0, WORLD, MPI_STATUS_IGNORE);
            }
        }
    }
    size_t made = allocations_so_far() - before;
    printf("once warm: allocations=%zu\n", made);
    free(data);
}

enum {
    MAPPED_INTS = 16384,
    MAPPED_BYTES = MAPPED_INTS * sizeof(int)
};

static int *map_at(void *place)
{
    void *mapped = mmap(place, MAPPED_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED_NOREPLACE : 0), -1, 0);
    REQUIRE(mapped != MAP_FAILED, "cannot map memory at %p", place);
    return mapped;
}

/* In place, so that the NIC both reads and writes these pages. */
static void reduce_mapped(int *data, int round)
{
    job_describe("round %d on one address", round);
    for (int i = 0; i < MAPPED_INTS; i++) {
        data[i] = (i + round) * (job_rank + 1);
    }
    MPI_Allreduce(MPI_IN_PLACE, data, MAPPED_INTS, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < MAPPED_INTS; i++) {
        REQUIRE(data[i] == (i + round) * job_size * (job_size + 1) / 2, "element %d is stale", i);
    }
}

static void remap(void)
{
    int *data = map_at(NULL);
    for (int round = 0; round < 100; round++) {
        reduce_mapped(data, round);
        munmap(data, MAPPED_BYTES);
        map_at(data);
    }
    munmap(data, MAPPED_BYTES);
}

/* free() shrinks the heap, and malloc() gets new pages at the same address. A block that something
 * else has come to lie behind stays, so that the next one is at the top. */
static void trim(void)
{
    enum {
        ROUNDS = 20,
        BYTES = 8 << 20
    };
    void *kept[ROUNDS];
    int shrunk = 0;
    mallopt(M_MMAP_THRESHOLD, 2 * BYTES);
    mallopt(M_TRIM_THRESHOLD, BYTES / 8);
    for (int round = 0; round < ROUNDS; round++) {
        char *block = malloc(BYTES);
        REQUIRE(block != NULL, "out of memory");
        reduce_mapped((int *)(block + BYTES / 2), round);
        const void *top = sbrk(0);
        free(block);
        const bool has_shrunk = sbrk(0) < top;
        shrunk += has_shrunk;
        kept[round] = has_shrunk ? NULL : malloc(BYTES);
    }
    for (int round = 0; round < ROUNDS; round++) {
        free(kept[round]);
    }
    printf("heap: shrunk=%d\n", shrunk);
}

static void discard(void)
{
    int *data = map_at(NULL);
    for (int round = 0; round < 100; round++) {
        reduce_mapped(data, round);
        REQUIRE(madvise(data, MAPPED_BYTES, MADV_DONTNEED) == 0, "madvise failed");
    }
    munmap(data, MAPPED_BYTES);
}

/* The child lives while the parent writes to registered pages, and then leaves by exit(). */
static void forks(void)
{
    int *data = map_at(NULL);
    int lifeline[2];
    reduce_mapped(data, 0);
    REQUIRE(pipe(lifeline) == 0 && fflush(NULL) == 0, "no pipe");
    pid_t child = fork();
    if (child == 0) {
        char byte;
        close(lifeline[1]);
        exit((int)read(lifeline[0], &byte, 1));
    }
    reduce_mapped(data, 1);
    close(lifeline[0]);
    close(lifeline[1]);
    int status = -1;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0, "the child failed");
    reduce_mapped(data, 2);
    munmap(data, MAPPED_BYTES);
}

static void put_and_get(char *exposed, MPI_Win window, int bytes)
{
    job_describe("a put and a get of %d bytes", bytes);
    char *mine = job_alloc((size_t)bytes);
    payload_fill(mine, (size_t)bytes, (uint64_t)bytes, job_rank);
    MPI_Win_fence(0, window);
    MPI_Put(mine, bytes, MPI_BYTE, next(), 11, bytes, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    payload_expect(exposed + 11, (size_t)bytes, (uint64_t)bytes, previous());
    memset(mine, 0, (size_t)bytes);
    MPI_Get(mine, bytes, MPI_BYTE, next(), 11, bytes, MPI_BYTE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    payload_expect(mine, (size_t)bytes, (uint64_t)bytes, job_rank);
    free(mine);
}

static void one_sided(void)
{
    char *exposed = job_alloc(MAPPED_BYTES);
    MPI_Win window;
    MPI_Win_create(exposed, MAPPED_BYTES, 1, MPI_INFO_NULL, WORLD, &window);
    for (int bytes = 1; bytes < MAPPED_BYTES; bytes *= 15) {
        put_and_get(exposed, window, bytes);
    }
    const int64_t one = 1;
    int64_t count = 0;
    for (int i = 0; i < 10; i++) {
        MPI_Win_lock(i % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Fetch_and_op(&one, &count, MPI_INT64_T, 0, 0, MPI_SUM, window);
        MPI_Accumulate(&one, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Win_free(&window);
    memcpy(&count, exposed, sizeof count);
    REQUIRE(job_rank > 0 || count == 20L * job_size, "the counter is at %ld", (long)count);
    free(exposed);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"sizes", sizes},     {"tiny", tiny},   {"first_contact", first_contact},
        {"types", types},     {"flood", flood}, {"threads", threads},
        {"warm", warm},       {"remap", remap}, {"trim", trim},
        {"discard", discard}, {"fork", forks},  {"one_sided", one_sided},
    };
    return job_main(argc, argv, scenarios, LENGTH(scenarios));
}
