/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: unequal_blocks longer|shorter
 *
 * In a v or w form, one rank's receive is longer or shorter than the block that is sent to it. A
 * longer one gets the block, and keeps the rest. A shorter one gives MPI_ERR_TRUNCATE, after which
 * the communicator fails on all ranks. Neither may write between the blocks.
 */
#include "call.h"

enum {
    MOST_RANKS = 8,
    USUAL = 5, /* ints in each of the other blocks */
    GAP = 64,
    UNTOUCHED = -1
};

struct trial {
    enum collective collective;
    int source, destination; /* of the odd block */
    int sent, room;
    bool warm, blocking;
};

struct side {
    int *buffer;
    int length;
    int counts[MOST_RANKS], displacements[MOST_RANKS];
};

static int value(int source, int destination, int index)
{
    return (index * MOST_RANKS + source) * MOST_RANKS + destination;
}

static int root_of(const struct trial *trial)
{
    return trial->collective == GATHERV ? trial->destination : trial->source;
}

static int count_of(const struct trial *trial, int source, int destination, bool sends)
{
    if ((trial->collective == GATHERV && destination != root_of(trial)) ||
        (trial->collective == SCATTERV && source != root_of(trial))) {
        return 0;
    }
    if (source != trial->source || destination != trial->destination) {
        return USUAL;
    }
    return sends ? trial->sent : trial->room;
}

/* The gaps are as long as the odd block, so that all of an overrun would land in one. */
static struct side new_side(const struct trial *trial, bool sends)
{
    const int rank = rank_in(MPI_COMM_WORLD);
    struct side side = {.length = GAP};

    for (int peer = 0; peer < size_of(MPI_COMM_WORLD); peer++) {
        side.counts[peer] = count_of(trial, sends ? rank : peer, sends ? peer : rank, sends);
        side.displacements[peer] = side.length;
        side.length += side.counts[peer] + GAP + (peer == trial->source ? trial->sent : 0);
    }
    side.buffer = allocate(side.length, sizeof(int));
    memset(side.buffer, UNTOUCHED, side.length * sizeof(int));
    for (int peer = 0; sends && peer < size_of(MPI_COMM_WORLD); peer++) {
        for (int i = 0; i < side.counts[peer]; i++) {
            side.buffer[side.displacements[peer] + i] = value(rank, peer, i);
        }
    }
    return side;
}

#define EITHER(blocking_form, nonblocking_form, ...)    \
    (trial->blocking ? blocking_form(__VA_ARGS__, comm) \
                     : nonblocking_form(__VA_ARGS__, comm, &request))

/* Returns the error class. */
static int make_call(const struct trial *trial, const struct side *in, const struct side *out,
                     MPI_Comm comm)
{
    const int root = root_of(trial);
    int in_bytes[MOST_RANKS], out_bytes[MOST_RANKS], error = MPI_SUCCESS, class = MPI_SUCCESS;
    MPI_Datatype types[MOST_RANKS];
    MPI_Request request = MPI_REQUEST_NULL;

    for (int peer = 0; peer < MOST_RANKS; peer++) {
        in_bytes[peer] = in->displacements[peer] * (int)sizeof(int);
        out_bytes[peer] = out->displacements[peer] * (int)sizeof(int);
        types[peer] = MPI_INT;
    }
    if (trial->collective == GATHERV) {
        error = EITHER(MPI_Gatherv, MPI_Igatherv, in->buffer + in->displacements[root],
                       in->counts[root], MPI_INT, out->buffer, out->counts, out->displacements,
                       MPI_INT, root);
    } else if (trial->collective == SCATTERV) {
        error =
            EITHER(MPI_Scatterv, MPI_Iscatterv, in->buffer, in->counts, in->displacements, MPI_INT,
                   out->buffer + out->displacements[root], out->counts[root], MPI_INT, root);
    } else if (trial->collective == ALLTOALLV) {
        error = EITHER(MPI_Alltoallv, MPI_Ialltoallv, in->buffer, in->counts, in->displacements,
                       MPI_INT, out->buffer, out->counts, out->displacements, MPI_INT);
    } else {
        error = EITHER(MPI_Alltoallw, MPI_Ialltoallw, in->buffer, in->counts, in_bytes, types,
                       out->buffer, out->counts, out_bytes, types);
    }
    if (error == MPI_SUCCESS) {
        error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Error_class(error, &class);
    return class;
}

/* After an error, the blocks may hold anything. */
static void check_buffer(const struct trial *trial, struct side *out, bool succeeded)
{
    const int rank = rank_in(MPI_COMM_WORLD);

    for (int peer = 0; peer < size_of(MPI_COMM_WORLD); peer++) {
        int *block = out->buffer + out->displacements[peer];
        const int written = succeeded ? count_of(trial, peer, rank, true) : out->counts[peer];

        for (int i = 0; i < written; i++) {
            REQUIRE(!succeeded || block[i] == value(peer, rank, i),
                    "element %d of rank %d's block is %d", i, peer, block[i]);
            block[i] = UNTOUCHED;
        }
    }
    for (int i = 0; i < out->length; i++) {
        REQUIRE(out->buffer[i] == UNTOUCHED, "element %d is in no block, but was written", i);
    }
}

static void run(const struct trial *trial)
{
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    struct side in = new_side(trial, true), out = new_side(trial, false);
    const bool fits = trial->sent <= trial->room;

    if (rank_in(comm) == 0) {
        printf("%s, %s: rank %d sends to rank %d, which has room for %d\n",
               describe((struct arguments){trial->collective, trial->sent, root_of(trial), SUM,
                                           trial->blocking ? BLOCKING : NONBLOCKING}),
               trial->warm ? "warm" : "cold", trial->source, trial->destination, trial->room);
        fflush(stdout);
    }
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (trial->warm) {
        warm_up(comm);
    }
    const int class = make_call(trial, &in, &out, comm);
    if (fits || rank_in(comm) == trial->destination) {
        REQUIRE(class == (fits ? MPI_SUCCESS : MPI_ERR_TRUNCATE), "error class %d", class);
    }
    const int later =
        call_try((struct arguments){.collective = ALLREDUCE, .count = SHORT}, 1, comm);
    REQUIRE((later == MPI_SUCCESS) == fits, "the next call gave error class %d", later);

    /* Only now, so that a write that comes after the call has returned shows too. */
    check_buffer(trial, &out, class == MPI_SUCCESS);
    free(in.buffer);
    free(out.buffer);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    static const enum collective collectives[] = {GATHERV, SCATTERV, ALLTOALLV, ALLTOALLW};
    static const int lengths[][2] = {{0, SHORT},      {SHORT, 40},     {0, LONG},
                                     {SHORT, LONG},   {900, 1100},     {LONG, LONG + 1},
                                     {SHORT, 300000}, {200000, 300000}};
    uint64_t state = 1;

    MPI_Init(&argc, &argv);
    const int ranks = size_of(MPI_COMM_WORLD);
    REQUIRE(argc == 2 && ranks <= MOST_RANKS, "usage: unequal_blocks longer|shorter");
    const bool is_longer = strcmp(argv[1], "longer") == 0;
    for (int i = 0; i < LENGTH(collectives) * LENGTH(lengths) * 3; i++) {
        const int *pair = lengths[i / 3 % LENGTH(lengths)];
        struct trial trial = {.collective = collectives[i / 3 / LENGTH(lengths)],
                              .sent = pair[!is_longer],
                              .room = pair[is_longer],
                              .warm = i % 3 > 0};

        trial.source = random_below(&state, ranks);
        /* In an alltoall, Open MPI itself refuses an unequal block from a rank to itself. */
        const bool may_be_own =
            i % 3 == 1 && trial.collective != ALLTOALLV && trial.collective != ALLTOALLW;
        trial.destination = (trial.source + 1 + random_below(&state, ranks - !may_be_own)) % ranks;
        trial.blocking = random_below(&state, 2);
        run(&trial);
    }
    return MPI_Finalize();
}
