/* SPDX-License-Identifier: BSD-3-Clause
 *
 * A block's length, signature and data follow from the seed and its two ranks, so both work them
 * out alike. Its layout in memory is each rank's own choice.
 */
#include "movement.h"

#include "job.h"

enum blocks {
    NONE,
    ONE, /* to or from the root, or to all */
    EACH /* one for each rank */
};

static const struct pattern {
    enum blocks root_sends, others_send, root_receives, others_receive;
    enum listing listing; /* of a side with a block for each rank */
    bool to_all;          /* all ranks get the same block from a source */
} patterns[COLLECTIVE_COUNT] = {
    [ALLGATHER] = {ONE, ONE, EACH, EACH, ONE_COUNT, true},
    [ALLGATHERV] = {ONE, ONE, EACH, EACH, COUNTS, true},
    [GATHER] = {ONE, ONE, EACH, NONE, ONE_COUNT, false},
    [GATHERV] = {ONE, ONE, EACH, NONE, COUNTS, false},
    [SCATTER] = {EACH, NONE, ONE, ONE, ONE_COUNT, false},
    [SCATTERV] = {EACH, NONE, ONE, ONE, COUNTS, false},
    [ALLTOALL] = {EACH, EACH, EACH, EACH, ONE_COUNT, false},
    [ALLTOALLV] = {EACH, EACH, EACH, EACH, COUNTS, false},
    [ALLTOALLW] = {EACH, EACH, EACH, EACH, COUNTS_AND_TYPES, false},
    [BCAST] = {NONE, NONE, ONE, ONE, ONE_COUNT, true},
};

enum lengths {
    EQUAL,
    ONE_RANK_IDLE,
    ONE_BLOCK_ONLY,
    UNEVEN,
    SHORT_AND_LONG,
};

static int rank_of(const struct plan *plan)
{
    int rank = 0;
    MPI_Comm_rank(plan->comm, &rank);
    return rank;
}

static int ranks_of(const struct plan *plan)
{
    int ranks = 0;
    MPI_Comm_size(plan->comm, &ranks);
    return ranks;
}

static bool is_alltoall(const struct plan *plan)
{
    const struct pattern *pattern = &patterns[plan->collective];
    return pattern->others_send == EACH;
}

/* Two ranks, counted from the root. */
struct pair {
    int first, second;
};

/* Blocks of one pair have one signature. In place, that must hold for both directions. */
static struct pair pair_of(const struct plan *plan, const struct block *block)
{
    const int ranks = ranks_of(plan);
    const int source = (block->source - plan->root + ranks) % ranks;
    const int destination = (block->destination - plan->root + ranks) % ranks;
    if (patterns[plan->collective].to_all) {
        return (struct pair){source, 0};
    }
    const bool one_way = is_alltoall(plan) && !plan->call.in_place;
    return one_way || source > destination ? (struct pair){source, destination}
                                           : (struct pair){destination, source};
}

static uint64_t bits_of(const struct plan *plan, struct pair pair)
{
    return job_random(~plan->seed, (uint64_t)pair.first, (uint64_t)pair.second);
}

static size_t drawn_records(const struct plan *plan, struct pair pair)
{
    static const enum lengths choices[] = {
        EQUAL,  ONE_RANK_IDLE,  ONE_BLOCK_ONLY, UNEVEN,
        UNEVEN, SHORT_AND_LONG, SHORT_AND_LONG, SHORT_AND_LONG,
    };
    const enum lengths lengths = choices[job_random(plan->seed, 0, 4) % LENGTH(choices)];
    const int ranks = ranks_of(plan), idle = (int)(job_random(plan->seed, 0, 9) % (uint64_t)ranks);
    const uint64_t bits = bits_of(plan, pair);
    if (lengths == ONE_RANK_IDLE &&
        (pair.first == idle || (pair.second == idle && is_alltoall(plan)))) {
        return 0;
    }
    if (lengths == EQUAL || (pair.first == 1 % ranks && pair.second == 0)) {
        return plan->count;
    }
    if (lengths == ONE_BLOCK_ONLY || bits % 5 == 0) {
        return 0;
    }
    if (lengths == SHORT_AND_LONG) {
        return plan->count >> bits / 5 % (uint64_t)(64 - __builtin_clzll(plan->count | 1));
    }
    return bits / 5 % (2 * plan->count + 1);
}

static struct block block_of(const struct plan *plan, int source, int destination,
                             enum listing listing, uint64_t choice)
{
    struct block block = {.source = source, .destination = destination, .records = plan->count};
    const struct pair pair = pair_of(plan, &block);
    enum record record = plan->record;
    /* Under a v form, blocks are made of whole elements, and an element may be several records. */
    const size_t grain = record == STRUCTS ? 1 + job_random(plan->seed, 0, 10) % 3 : 1;
    if (patterns[plan->collective].listing != ONE_COUNT) {
        block.records = (drawn_records(plan, pair) + grain - 1) / grain * grain;
    }
    if (listing == COUNTS_AND_TYPES && record == STRUCTS) {
        const enum record mixed[] = {FLOATS, BYTES, STRUCTS, STRUCTS};
        record = mixed[(bits_of(plan, pair) >> 48) % LENGTH(mixed)];
    }
    block.shape = shape_of(record, choice);
    block.records_per_element = listing == COUNTS ? grain : block.records;
    return block;
}

static size_t bytes_of(const struct side *side)
{
    size_t bytes = 0;
    for (int i = 0; i < side->block_count; i++) {
        bytes += shape_size(side->blocks[i].shape, side->blocks[i].records);
    }
    return bytes;
}

static void set_up_side(const struct plan *plan, struct side *side, enum blocks blocks, bool sends)
{
    const int rank = rank_of(plan);
    const uint64_t seed = job_random(plan->seed, (uint64_t)rank, sends ? 6 : 7);
    const enum listing listing = blocks == EACH ? patterns[plan->collective].listing : ONE_COUNT;
    side->block_count = blocks == EACH ? ranks_of(plan) : 1;
    side->blocks = job_alloc((size_t)side->block_count * sizeof *side->blocks);
    for (int i = 0; i < side->block_count; i++) {
        const int peer = blocks == EACH ? i : plan->root;
        const uint64_t choice = listing == COUNTS_AND_TYPES ? job_random(seed, 3, i) : seed;
        side->blocks[i] = block_of(plan, sends ? rank : peer, sends ? peer : rank, listing, choice);
    }
    const bool read_only = sends || (plan->collective == BCAST && rank == plan->root);
    side_lay_out(side, listing, sends ? plan->call.send : plan->call.receive, read_only, seed);

    /* A program may well pass NULL for a buffer with nothing in it. */
    const bool varies = patterns[plan->collective].listing != ONE_COUNT;
    if (varies && bytes_of(side) == 0 && job_random(seed, 0, 4) % 2) {
        side->argument.address = NULL;
    }
}

static struct argument ignored(const struct plan *plan)
{
    const struct argument choices[] = {{NULL, 0, MPI_DATATYPE_NULL},
                                       {NULL, -1, MPI_DATATYPE_NULL},
                                       {(void *)(uintptr_t)0xbad0, 77, MPI_DOUBLE}};
    return choices[job_random(plan->seed, (uint64_t)rank_of(plan), 5) % LENGTH(choices)];
}

void movement_set_up(const struct plan *plan, struct side *send, struct side *receive)
{
    const struct pattern *pattern = &patterns[plan->collective];
    const bool is_root = rank_of(plan) == plan->root;
    enum blocks sent = is_root ? pattern->root_sends : pattern->others_send;
    enum blocks received = is_root ? pattern->root_receives : pattern->others_receive;
    send->argument = receive->argument = ignored(plan);
    if (plan->call.in_place && received == EACH) {
        send->argument = (struct argument){MPI_IN_PLACE, 0, MPI_DATATYPE_NULL};
        sent = NONE;
    } else if (plan->call.in_place && sent == EACH) {
        receive->argument.address = MPI_IN_PLACE;
        received = NONE;
    }
    if (sent != NONE) {
        set_up_side(plan, send, sent, true);
    }
    if (received != NONE) {
        set_up_side(plan, receive, received, false);
    }
}

static void write_block(const struct plan *plan, const struct side *side, int index, int source,
                        int destination)
{
    const int id = source * ranks_of(plan) + (patterns[plan->collective].to_all ? 0 : destination);
    side_write_block(side, &side->blocks[index], plan->seed, id);
}

void movement_write_input(const struct plan *plan, const struct side *send,
                          const struct side *receive)
{
    const int rank = rank_of(plan);
    for (int i = 0; i < send->block_count; i++) {
        write_block(plan, send, i, rank, send->blocks[i].destination);
    }
    for (int i = 0; !send->blocks && i < receive->block_count; i++) {
        if (is_alltoall(plan) || receive->blocks[i].source == rank) {
            write_block(plan, receive, i, rank, i);
        }
    }
}

void movement_write_result(const struct plan *plan, const struct side *receive)
{
    for (int i = 0; i < receive->block_count; i++) {
        write_block(plan, receive, i, receive->blocks[i].source, receive->blocks[i].destination);
    }
}

size_t movement_bytes(const struct plan *plan, const struct side *send, const struct side *receive)
{
    const size_t most = bytes_of(send) > bytes_of(receive) ? bytes_of(send) : bytes_of(receive);
    const bool has_equal_shares = plan->collective == GATHER || plan->collective == SCATTER;
    return has_equal_shares && rank_of(plan) != plan->root ? most * ranks_of(plan) : most;
}
