/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a vector is pipelined between nodes. Each lane of a segment is cut into chunks, and each
 * chunk runs the whole algorithm. A window of chunks is under way at once, evenly spread over the
 * algorithm's rounds, so some are on the wire while one is reduced or waits for a peer:
 *
 *     chunk 0   round 0 | round 1 | round 2 | round 3 |
 *     chunk 1                       round 0 | round 1 | round 2 | round 3 |
 *     chunk 2                                           round 0 | round 1 | ...
 *
 * All ranks start the rounds in one order, which is what lets a channel do without tags.
 */
#ifndef XHD_ALGORITHM_CHUNKS_H
#define XHD_ALGORITHM_CHUNKS_H

#include "mca/coll/xhd/algorithm/algorithm.h"

#define XHD_MAX_WINDOW 16

/* The defaults of coll_xhd_segment_size and coll_xhd_link_short_size. */
#define XHD_SEGMENT_KIB 2048
#define XHD_SHORT_KIB 8

/* What coll_xhd_link_chunk_size=auto means. TCP shares a link well only among flows that never
 * pause, and sends in short pieces anyway. With RDMA, each chunk must be worth its fixed costs. */
#define XHD_CHUNK_OVER_TCP ((size_t)64 << 10)
#define XHD_CHUNK_OVER_RDMA ((size_t)512 << 10)

static inline int xhd_odd_factor(int n)
{
    return n >> __builtin_ctz(n);
}

/* What all ranks know of a call. The sizes are the settings of those names. */
typedef struct {
    size_t bytes, grain;
    int size; /* the algorithm's ranks */
    int lanes;
    bool has_root;
    bool is_allreduce_over_rdma;
    size_t segment_size, chunk_size, short_size;
} xhd_problem_t;

/* The most that a segment grows to or, in an allreduce over RDMA, each of its lanes. */
size_t xhd_longest_segment(size_t segment_size);

/* A segment grows with the ranks among which it is divided, so that their pieces stay long. */
size_t xhd_segment_limit(const xhd_problem_t *problem);

/* Whether the fewest messages matter more than the fewest bytes. */
bool xhd_is_short(const xhd_problem_t *problem, xhd_flow_t flow);

/* Whether the pieces are long enough to be worth a message to each of so many ranks. */
bool xhd_is_worth_pairing(const xhd_problem_t *problem, int ranks);

/* Into how many chunks each lane of a segment is cut. */
int xhd_chunks_per_segment(const xhd_problem_t *problem, bool is_pairwise);

/* How many chunks are under way at once. */
int xhd_window(const xhd_problem_t *problem, int chunks_per_segment, int rounds);

/* The bytes that a rank needs beside INPUT and OUTPUT for a chunk of at most this length. Also
 * gives the number of rounds. */
size_t xhd_room_for_chunk(xhd_algorithm_t *algorithm, const xhd_algorithm_args_t *args,
                          size_t bytes, size_t grain, int *rounds);

/* A place in the window. Place i starts with chunk i of the vector. */
typedef struct {
    size_t chunk;
    int round; /* the next to start; one more than the algorithm has finishes the last */
} xhd_turn_t;

/* The place whose turn it is, or -1 if all `chunks` of the vector are finished. */
int xhd_next_turn(const xhd_turn_t *places, int window, int rounds, size_t chunks);

static inline void xhd_end_turn(xhd_turn_t *place, int window, int rounds)
{
    *place = place->round < rounds ? (xhd_turn_t){place->chunk, place->round + 1}
                                   : (xhd_turn_t){place->chunk + window, 0};
}

#endif
