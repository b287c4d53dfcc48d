/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/algorithm/chunks.h"

/* More in a lane would add nothing to the overlap. */
#define MAX_CHUNKS 64

/* With a root, the links idle while the first chunk and the last are on their way. */
#define CHUNKS_WITH_ROOT 16

/* Up to this many ranks, one hop with a message for each beats a hop for each power of two. */
#define FEW_RANKS 8

#define FEWEST_SEGMENTS 4
#define MOST_GROWTH 4
#define LONGEST_GROWN ((size_t)8 << 20)

size_t xhd_longest_segment(size_t segment_size)
{
    return xhd_max(segment_size, xhd_min(MOST_GROWTH * segment_size, LONGEST_GROWN));
}

/*
 * Over RDMA each rank may have a link of its own, which it keeps busy only with a window of its
 * rate times the latency of all rounds. An allreduce can afford that, since it stages no segment on
 * a GPU. There must still be enough segments to overlap the work within the nodes.
 */
size_t xhd_segment_limit(const xhd_problem_t *problem)
{
    const size_t longest = xhd_longest_segment(problem->segment_size);
    const size_t growth = xhd_divide_up((size_t)problem->size * problem->lanes, FEW_RANKS);
    const size_t usual = xhd_min(problem->segment_size * growth, longest);
    const size_t lane =
        xhd_min(problem->segment_size * (31 - __builtin_clz(problem->size)), longest);

    if (!problem->is_allreduce_over_rdma) {
        return usual;
    }
    return xhd_max(usual, xhd_min(lane * xhd_min(problem->lanes, FEW_RANKS),
                                  problem->bytes / FEWEST_SEGMENTS));
}

static size_t lane_bytes(const xhd_problem_t *problem)
{
    return xhd_min(problem->bytes, xhd_segment_limit(problem)) / problem->lanes;
}

/* Recursive doubling sends a whole vector in every round. That is far more than a reduce-scatter
 * needs, but between two ranks it is no more than an allreduce does. A tree spares a hop and
 * most messages, which outweighs its root's extra bytes for longer if that has few children. */
bool xhd_is_short(const xhd_problem_t *problem, xhd_flow_t flow)
{
    size_t limit = problem->short_size * problem->lanes;

    if (flow == XHD_TO_OWNERS && !problem->has_root && problem->size <= FEW_RANKS) {
        limit /= 4;
    } else if (flow == XHD_TO_ALL && problem->size == 2) {
        limit *= 2;
    } else if (problem->has_root) {
        const size_t children = xhd_max(problem->size - 1, FEW_RANKS / 2);

        limit = xhd_max(limit, problem->short_size * 2 * FEW_RANKS / children);
    }
    return problem->bytes <= limit;
}

/* A short vector takes about as long to send as its message takes to start. */
bool xhd_is_worth_pairing(const xhd_problem_t *problem, int ranks)
{
    return ranks <= XHD_MOST_PAIRED &&
           lane_bytes(problem) / problem->size >=
               xhd_max(problem->grain, ranks <= FEW_RANKS ? 0 : problem->short_size);
}

int xhd_chunks_per_segment(const xhd_problem_t *problem, bool is_pairwise)
{
    const size_t lane = lane_bytes(problem), all_lanes = problem->bytes / problem->lanes;
    const size_t shortest_piece = xhd_max(2 * problem->short_size, problem->grain);
    size_t chunk = problem->chunk_size;

    if (is_pairwise && problem->has_root) {
        chunk = xhd_min(chunk, all_lanes / CHUNKS_WITH_ROOT);
    }
    chunk = xhd_max(chunk, is_pairwise ? problem->size * shortest_piece : problem->grain);

    /* A window lies within two segments, so it needs two chunks in each to span their border. */
    return (int)xhd_min(xhd_max(xhd_divide_up(lane, chunk), lane < all_lanes ? 2 : 1),
                        xhd_min(xhd_max(lane / problem->grain, 1), MAX_CHUNKS));
}

/* The flows to different peers may drift apart by a window, and a link idles at the end while the
 * slowest catches up. With a root it idles too while the last rounds lag behind the first. */
int xhd_window(const xhd_problem_t *problem, int chunks_per_segment, int rounds)
{
    const size_t most = 2 * (size_t)(problem->has_root ? rounds : problem->size);

    return (int)xhd_min(chunks_per_segment, xhd_min(most, XHD_MAX_WINDOW));
}

static size_t room_for(int buffer, xhd_range_t range, size_t bytes, size_t grain)
{
    if (buffer >= XHD_PIECE) {
        return (buffer - XHD_PIECE + 1) *
               xhd_longest_cut(bytes, grain, range.to - range.from, XHD_WHOLE);
    }
    return buffer >= XHD_INCOMING ? (buffer - XHD_INCOMING + 1) * bytes : 0;
}

size_t xhd_room_for_chunk(xhd_algorithm_t *algorithm, const xhd_algorithm_args_t *args,
                          size_t bytes, size_t grain, int *rounds)
{
    xhd_round_t round;
    size_t room = 0;

    for (int index = 0; index == 0 || index < *rounds; index++) {
        *rounds = algorithm(args, index, &round);
        for (const xhd_action_t *each = round.actions; each < round.actions + round.length;
             each++) {
            const int written = xhd_is_transfer(each) ? each->buffer : each->sources.target;

            room = xhd_max(room, room_for(written, each->range, bytes, grain));
        }
    }
    return xhd_round_up(room, XHD_CUT_ALIGNMENT);
}

/* A chunk's last turn then comes just before the first of the chunk that takes its place. */
int xhd_next_turn(const xhd_turn_t *places, int window, int rounds, size_t chunks)
{
    size_t earliest = SIZE_MAX;
    int next = -1;

    for (int i = 0; i < window; i++) {
        const size_t time = places[i].chunk * rounds + (size_t)places[i].round * window;

        if (places[i].chunk < chunks &&
            (time < earliest || (time == earliest && places[i].chunk < places[next].chunk))) {
            earliest = time;
            next = i;
        }
    }
    return next;
}
