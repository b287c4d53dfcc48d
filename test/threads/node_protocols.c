/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The on-node protocols with threads for ranks, for ThreadSanitizer. It follows C11's memory orders
 * and not this CPU's, so a flag that is too weak for arm64 shows here as a race. Each member makes
 * the same seeded calls at a pace of its own. Arguments: the members, and the calls.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "mca/coll/xhd/node/agreement.h"
#include "mca/coll/xhd/node/collectives.h"

enum {
    MOST_MEMBERS = 16,
    MOST_WORDS = 2048,
    SLOT_BYTES = 4096
};

typedef enum {
    SUM,
    SUM_BY_FIRST, /* as before and after links */
    SUM_AT_ROOT,
    BROADCAST,
    KINDS
} kind_t;

typedef struct {
    pthread_t thread;
    xhd_sequence_t sequence;
    xhd_node_t node;
    xhd_ring_t ring;
    uint32_t input[MOST_WORDS], output[MOST_WORDS];
} member_t;

static member_t members[MOST_MEMBERS];
static int member_count, call_count;

/* ---- Plain loops in place of the kernels, and no GPU ---- */

static void copy(char *to, const char *from, size_t bytes, bool streaming)
{
    (void)streaming;
    memmove(to, from, bytes);
}

void xhd_reduce_on_host(const xhd_reducer_t *reducer, const xhd_reduction_t *job, bool streaming)
{
    (void)reducer, (void)streaming;
    for (size_t i = 0; i < job->bytes / sizeof(uint32_t); i++) {
        uint32_t sum = 0;
        for (int source = 0; source < job->count; source++) {
            sum += ((const uint32_t *)job->sources[source])[i];
        }
        ((uint32_t *)job->target)[i] = sum;
        if (job->echo) {
            ((uint32_t *)job->echo)[i] = sum;
        }
    }
}

void xhd_reduce_on_device(const xhd_kernel_t *kernel, const xhd_reduction_t *job,
                          xhd_queue_t *queue)
{
    (void)kernel, (void)job, (void)queue;
    abort();
}

void xhd_note(const char *format, ...)
{
    (void)format;
}

void xhd_explain(xhd_reason_t *reason, const char *format, ...)
{
    (void)reason, (void)format;
}

void xhd_fail_for_mismatch(xhd_sequence_t *sequence, int rank)
{
    (void)sequence, (void)rank;
    abort();
}

void xhd_fail_after_peer(xhd_sequence_t *sequence, int rank, xhd_status_t status)
{
    (void)sequence, (void)rank, (void)status;
    abort();
}

bool xhd_is_dead(const xhd_sequence_t *sequence, int rank)
{
    (void)sequence, (void)rank;
    return false;
}

static const xhd_host_kernels_t kernels = {.copy = copy, .take = copy};
static const xhd_reducer_t reducer = {.host = &kernels};

/* ---- Calls ---- */

#define AWAIT(condition)   \
    while (!(condition)) { \
        sched_yield();     \
    }

static uint32_t word_of(int member, int call, size_t index)
{
    return (uint32_t)(member + 1) * 2654435761U ^ (uint32_t)call * 40503U ^ (uint32_t)index;
}

static void require(bool condition, const char *what, int call)
{
    if (!condition) {
        fprintf(stderr, "call %d: %s\n", call, what);
        exit(EXIT_FAILURE);
    }
}

static void by_mailbox(xhd_node_t *node, kind_t kind, const xhd_segment_t *segment)
{
    xhd_mailbox_t mailbox = {node, &reducer, .first_only = kind == SUM_BY_FIRST};
    AWAIT((kind == BROADCAST ? xhd_mailbox_allgather : xhd_mailbox_reduce)(&mailbox, segment))
    AWAIT(kind != SUM_BY_FIRST || xhd_mailbox_bcast_result(&mailbox, segment))
}

static void run_job(xhd_ring_t *ring, const xhd_ring_job_t *job, const xhd_segment_t *segment)
{
    size_t finished = 0;
    xhd_ring_push(ring, job, segment, false, &finished);
    while (finished == 0) {
        if (!xhd_ring_advance(ring)) {
            sched_yield();
        }
    }
}

static void by_ring(member_t *self, kind_t kind, xhd_segment_t segment)
{
    xhd_ring_t *ring = &self->ring;
    xhd_ring_begin(ring, &self->node, &reducer,
                   (xhd_ring_shape_t){SLOT_BYTES, 256, xhd_grain(4), member_count});
    if (kind == SUM_BY_FIRST) {
        run_job(ring, &xhd_ring_reduce_scatter, &segment);
        segment.input = segment.output;
        run_job(ring, &xhd_ring_allgather, &segment);
    } else {
        run_job(ring, kind == BROADCAST ? &xhd_ring_bcast : &xhd_ring_allreduce, &segment);
    }
}

/* One member objects in every other vote. */
static void vote(xhd_node_t *node, int call, int objector)
{
    xhd_answer_t answer = XHD_UNDECIDED;
    int named = -1;
    *(int *)xhd_vote_details(node, XHD_HAS_ARENA, node->group.rank) = call;
    xhd_vote(node, XHD_HAS_ARENA, node->group.rank != objector);
    AWAIT((answer = xhd_count_votes(node, XHD_HAS_ARENA, &named)) != XHD_UNDECIDED)
    require(answer == XHD_NO ? named == objector : objector >= member_count, "a wrong count", call);
    for (int member = 0; answer == XHD_YES && member < member_count; member++) {
        require(*(int *)xhd_vote_details(node, XHD_HAS_ARENA, member) == call, "a stale vote",
                call);
    }
}

static void check(const member_t *self, int call, size_t words, int first, int end)
{
    for (size_t i = 0; i < words; i++) {
        uint32_t expected = 0;
        for (int member = first; member < end; member++) {
            expected += word_of(member, call, i);
        }
        require(self->output[i] == expected, "a wrong result", call);
    }
}

static void make_call(member_t *self, int call, unsigned *seed)
{
    const int me = self->node.group.rank, root = rand_r(seed) % member_count;
    const kind_t kind = rand_r(seed) % KINDS;
    const bool is_long = rand_r(seed) % 3 == 0, rooted = kind >= SUM_AT_ROOT;
    const size_t words = 1 + rand_r(seed) % (is_long ? MOST_WORDS : 30);
    const xhd_span_t whole = {0, words * sizeof(uint32_t)}, nothing = {0, 0};
    const bool gets = !rooted || (kind == BROADCAST) != (me == root);
    const xhd_segment_t segment = {.input = (char *)self->input,
                                   .output = (char *)self->output,
                                   .parts = {.root = rooted ? root : XHD_EVERYONE, .window = whole},
                                   .wanted = gets ? whole : nothing,
                                   .shared = kind == SUM_AT_ROOT && me == root ? nothing : whole};
    for (size_t i = 0; i < words; i++) {
        self->input[i] = word_of(me, call, i);
    }
    xhd_sequence_begin_call(&self->sequence, words);
    if (is_long) {
        AWAIT(xhd_node_may_post(&self->node, true))
        xhd_node_post(&self->node, true);
        vote(&self->node, call, rand_r(seed) % (2 * member_count));
        by_ring(self, kind, segment);
    } else {
        by_mailbox(&self->node, kind, &segment);
    }
    if (gets) {
        check(self, call, words, kind == BROADCAST ? root : 0,
              kind == BROADCAST ? root + 1 : member_count);
    }
}

static void *run_member(void *argument)
{
    member_t *self = argument;
    unsigned shared_seed = 1, own_seed = (unsigned)self->node.group.rank;
    for (int call = 1; call <= call_count; call++) {
        for (int pause = rand_r(&own_seed) % 8; pause > 4; pause--) {
            sched_yield();
        }
        make_call(self, call, &shared_seed);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    static xhd_region_t regions[MOST_MEMBERS];
    static _Alignas(XHD_CUT_ALIGNMENT) char rings[MOST_MEMBERS][XHD_RING_SLOTS][SLOT_BYTES];
    int names[MOST_MEMBERS];
    require(argc == 3, "give the members and the calls", 0);
    member_count = (int)strtol(argv[1], NULL, 10);
    call_count = (int)strtol(argv[2], NULL, 10);
    require(member_count > 1 && member_count <= MOST_MEMBERS, "too few or too many members", 0);

    for (int i = 0; i < member_count; i++) {
        xhd_node_t *node = &members[i].node;
        names[i] = i;
        require(xhd_node_init(node, &members[i].sequence, (xhd_group_t){member_count, i, names},
                              SLOT_BYTES),
                "no memory", 0);
        node->memory[XHD_REGIONS].base = (char *)regions;
        node->memory[XHD_RINGS].base = (char *)rings;
        node->levels =
            xhd_levels_plan((const int[XHD_DOMAIN_COUNT *MOST_MEMBERS]){0}, member_count);
        members[i].sequence.calls = 1;
        xhd_node_use(node, XHD_REGIONS);
        xhd_node_use(node, XHD_RINGS);
        members[i].sequence.calls = 0;
    }
    for (int i = 0; i < member_count; i++) {
        require(pthread_create(&members[i].thread, NULL, run_member, &members[i]) == 0, "no thread",
                0);
    }
    for (int i = 0; i < member_count; i++) {
        pthread_join(members[i].thread, NULL);
    }
    printf("done: calls=%d\n", call_count);
    return EXIT_SUCCESS;
}
