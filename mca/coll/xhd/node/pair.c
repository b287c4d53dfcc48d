/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/pair.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mca/coll/xhd/view/layout.h"

/* For one system call. A piece that is reduced should stay in the second level of cache. */
#define COPIED_PIECE ((size_t)2 << 20)
#define REDUCED_PIECE ((size_t)128 << 10)

/* What the root reduces in the time that the other's two system calls take by themselves. */
#define UNAIDED_REDUCTION ((size_t)32 << 10)

_Static_assert(REDUCED_PIECE <= XHD_RING_SLOTS * XHD_PERSISTENT_SLOT_BYTES, "it lies in the ring");

static int other(const xhd_pair_t *pair)
{
    return 1 - pair->mine.member;
}

static xhd_span_t share_of(const xhd_pair_t *pair)
{
    const size_t bytes = pair->mine.bytes;

    if (pair->mine.root == XHD_BLOCKS) {
        return (xhd_span_t){other(pair) * (bytes / 2), bytes / 2};
    }
    /* In a reduction the root only fetches, and the other must deliver as well. */
    const size_t helped =
        pair->mine.reduces ? (bytes - xhd_min(bytes, UNAIDED_REDUCTION)) / 8 * 3 : bytes / 2;
    const size_t cut = helped - helped % pair->grain;

    return pair->mine.member == pair->mine.root ? (xhd_span_t){cut, bytes - cut}
                                                : (xhd_span_t){0, cut};
}

void xhd_pair_begin(xhd_pair_t *pair, xhd_node_t *node, const xhd_reducer_t *reducer, size_t grain,
                    xhd_buffers_t buffers)
{
    *pair = (xhd_pair_t){.node = node, .reducer = reducer, .grain = grain, .mine = buffers};
    pair->mine.reduces = reducer->op != NULL;
    pair->mine.member = node->group.rank;
    pair->mine.process = getpid();
    pair->mine.original = &pair->mine;
    pair->left = share_of(pair);
    xhd_poll_say_yes(node, XHD_INVITE, &(xhd_pledge_t){.invitation = pair->mine});
}

void xhd_pair_decline(xhd_node_t *node)
{
    xhd_poll_say_no(node, XHD_INVITE, &(xhd_reason_t){""});
}

static bool transfer(const xhd_pair_t *pair, bool writing, void *here, void *there, size_t bytes,
                     xhd_reason_t *why_not)
{
    const struct iovec local = {here, bytes}, remote = {there, bytes};
    const ssize_t done = (writing ? process_vm_writev : process_vm_readv)(pair->theirs.process,
                                                                          &local, 1, &remote, 1, 0);

    if (done != (ssize_t)bytes) {
        xhd_explain(why_not, "process_vm_%sv: %s", writing ? "write" : "read",
                    strerror(done < 0 ? errno : EFAULT));
    }
    return done == (ssize_t)bytes;
}

/* The self-test: in another PID namespace, that number would name a stranger. */
static bool recognise(const xhd_pair_t *pair, xhd_reason_t *why_not)
{
    xhd_buffers_t seen;

    if (!transfer(pair, false, &seen, pair->theirs.original, sizeof seen, why_not)) {
        return false;
    }
    if (memcmp(&seen, &pair->theirs, sizeof seen) != 0) {
        xhd_explain(why_not, "they are in different PID namespaces");
        return false;
    }
    pair->node->reach = XHD_REACH_PROVEN;
    return true;
}

static bool accept(xhd_pair_t *pair, xhd_reason_t *why_not)
{
    const xhd_buffers_t *mine = &pair->mine, *theirs = &pair->theirs;

    pair->theirs = xhd_poll_ballot(pair->node, XHD_INVITE, other(pair))->pledge.invitation;

    if (theirs->bytes != mine->bytes || theirs->root != mine->root ||
        theirs->reduces != mine->reduces) {
        xhd_explain(why_not, "they were called with different arguments");
        return false;
    }
    return pair->node->reach == XHD_REACH_PROVEN || recognise(pair, why_not);
}

static char *at(char *start, xhd_span_t piece)
{
    return xhd_displace(start, (ptrdiff_t)piece.offset);
}

static bool spread(const xhd_pair_t *pair, xhd_span_t piece, xhd_reason_t *why_not)
{
    const xhd_buffers_t *mine = &pair->mine, *theirs = &pair->theirs;

    if (mine->member == mine->root) {
        return transfer(pair, true, at(mine->input, piece), at(theirs->output, piece), piece.bytes,
                        why_not);
    }
    if (mine->root == XHD_BLOCKS && mine->input != mine->output) {
        const xhd_span_t own = {(piece.offset + mine->bytes / 2) % mine->bytes, piece.bytes};

        memcpy(at(mine->output, own), at(mine->input, own), own.bytes);
    }
    return transfer(pair, false, at(mine->output, piece), at(theirs->input, piece), piece.bytes,
                    why_not);
}

static void report(xhd_pair_t *pair, const xhd_reason_t *why_not)
{
    if (why_not == NULL) {
        xhd_poll_say_yes(pair->node, XHD_REPORT, NULL);
    } else {
        xhd_poll_say_no(pair->node, XHD_REPORT, why_not);
    }
    pair->state = XHD_AWAITING_REPORT;
}

/* The ring is idle, since the root has left its last call and awaits the other's report. */
static bool reduce(xhd_pair_t *pair, xhd_span_t piece, xhd_reason_t *why_not)
{
    const xhd_buffers_t *mine = &pair->mine, *theirs = &pair->theirs;
    const bool is_root = mine->member == mine->root;
    char *room = is_root ? at(mine->output, piece) : pair->node->host_slots[mine->member];
    char *sources[2] = {room, room};

    if (!transfer(pair, false, room, at(theirs->input, piece), piece.bytes, why_not)) {
        return false;
    }
    if (is_root && pair->left.bytes == 0) {
        report(pair, NULL); /* the other need not wait for the rest */
    }
    sources[mine->member] = at(mine->input, piece);
    xhd_reduce_on_host(pair->reducer,
                       &(xhd_reduction_t){.sources = sources,
                                          .count = 2,
                                          .precious = mine->member,
                                          .target = room,
                                          .bytes = piece.bytes},
                       false);
    return is_root || transfer(pair, true, room, at(theirs->output, piece), piece.bytes, why_not);
}

static void copy_next_piece(xhd_pair_t *pair)
{
    const bool reduces = pair->mine.reduces;
    const size_t most = reduces ? REDUCED_PIECE - REDUCED_PIECE % pair->grain : COPIED_PIECE;
    const xhd_span_t piece = xhd_span_part(pair->left, most, 0);
    xhd_reason_t why_not;

    pair->left = (xhd_span_t){piece.offset + piece.bytes, pair->left.bytes - piece.bytes};
    if (piece.bytes > 0 &&
        !(reduces ? reduce(pair, piece, &why_not) : spread(pair, piece, &why_not))) {
        report(pair, &why_not);
    } else if (pair->left.bytes == 0 && pair->state == XHD_COPYING) {
        report(pair, NULL);
    }
}

/* One no does not decide here, since the other member may still be writing. */
static xhd_answer_t count_reports(const xhd_pair_t *pair)
{
    int objector;

    if (xhd_poll_answer(pair->node, XHD_REPORT, other(pair)) == XHD_UNDECIDED) {
        return XHD_UNDECIDED;
    }
    if (xhd_poll_count(pair->node, XHD_REPORT, &objector) == XHD_YES) {
        return XHD_YES;
    }
    xhd_note("two ranks copy through shared memory, not from buffer to buffer: %s",
             xhd_poll_ballot(pair->node, XHD_REPORT, objector)->why_not.text);
    pair->node->reach = XHD_REACH_REFUSED;
    return XHD_NO;
}

static void take_step(xhd_pair_t *pair)
{
    xhd_reason_t why_not;

    if (pair->state == XHD_AWAITING_INVITATION && !accept(pair, &why_not)) {
        report(pair, &why_not);
        return;
    }
    pair->state = XHD_COPYING;
    copy_next_piece(pair);
}

xhd_answer_t xhd_pair_advance(xhd_pair_t *pair)
{
    xhd_node_t *node = pair->node;
    atomic_bool *reaching = &node->regions[pair->mine.member].reaching;

    if (pair->state == XHD_AWAITING_INVITATION) {
        const xhd_answer_t invited = xhd_poll_answer(node, XHD_INVITE, other(pair));

        if (invited != XHD_YES) {
            return invited;
        }
    }
    if (pair->state != XHD_AWAITING_REPORT) {
        /* By the two fences, either xhd_pair_withdraw() sees the flag or this sees the failure. */
        atomic_store_explicit(reaching, true, memory_order_relaxed);
        atomic_thread_fence(memory_order_seq_cst);
        if (xhd_node_failed_rank(node) < 0) {
            take_step(pair);
        }
        atomic_store_explicit(reaching, false, memory_order_release);
    }
    return pair->state == XHD_AWAITING_REPORT ? count_reports(pair) : XHD_UNDECIDED;
}

bool xhd_pair_withdraw(const xhd_pair_t *pair)
{
    atomic_thread_fence(memory_order_seq_cst);
    return !atomic_load_explicit(&pair->node->regions[other(pair)].reaching, memory_order_acquire);
}
