/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two ranks that read and write each other's buffers through the kernel. Data that flows one way is
 * then copied once, and both share the copying; through a ring each would copy all of it.
 *
 * Each lends its buffers, does its share, and says whether that went well. No input is written, so
 * after any no the call can start again in the ring. A rank leaves only once both have answered.
 */
#include "mca/coll/xhd/task/task.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mca/coll/xhd/node/agreement.h"

/* For one system call. A piece that is reduced should stay in the second level of cache. */
#define COPIED_PIECE ((size_t)2 << 20)
#define REDUCED_PIECE ((size_t)128 << 10)

/* What the root reduces in the time that the other's two system calls take by themselves. */
#define UNAIDED_REDUCTION ((size_t)32 << 10)

/* In an allgather both ranks have work either way. The kernel's slower copy then pays only for
 * longer blocks, and only while they stay in the cache. */
#define ALLGATHER_FACTOR 16
#define LONGEST_ALLGATHER ((size_t)8 << 20)

_Static_assert(REDUCED_PIECE <= XHD_RING_SLOTS * XHD_PERSISTENT_SLOT_BYTES, "it lies in the ring");

/* It has no padding. */
typedef struct {
    char *input, *output; /* where the vector starts, or would start */
    void *original;       /* of this record, in its writer's private memory */
    xhd_stamp_t stamp;
    int64_t process;
} loan_t;

typedef struct {
    loan_t mine, theirs;
    xhd_span_t left; /* of this rank's share */
    enum {
        AWAITING_LOAN,
        COPYING,
        AWAITING_ANSWER
    } state;
} single_copy_t;

/* By what both ranks share. */
static bool is_needed(const xhd_request_t *request)
{
    const xhd_comm_t *comm = request->comm;
    const size_t bytes = request->arguments.bytes, least = comm->settings->single_copy_size;

    if (comm->size != 2 || request->reducer.queue != NULL || least == 0 ||
        comm->node.is_single_copy_refused) {
        return false;
    }
    if (request->parts.root >= 0) {
        return bytes >= least;
    }
    return request->arguments.flow == XHD_FROM_OWNERS && bytes >= ALLGATHER_FACTOR * least &&
           bytes <= LONGEST_ALLGATHER;
}

static xhd_span_t share_of(const xhd_request_t *request)
{
    const size_t bytes = request->arguments.bytes;

    if (request->parts.root == XHD_BLOCKS) {
        return (xhd_span_t){(1 - request->comm->rank) * (bytes / 2), bytes / 2};
    }
    /* In a reduction the root only fetches, and the other must deliver as well. */
    const size_t helped = request->reducer.op != NULL
                              ? (bytes - xhd_min(bytes, UNAIDED_REDUCTION)) / 8 * 3
                              : bytes / 2;
    const size_t cut = helped - helped % request->grain;

    return request->comm->rank == request->parts.root ? (xhd_span_t){cut, bytes - cut}
                                                      : (xhd_span_t){0, cut};
}

static bool is_plain(const xhd_side_t *side)
{
    return side->span.bytes == 0 || xhd_view_is_dense_on(&side->view, NULL);
}

static char *vector_start(const xhd_side_t *side)
{
    return xhd_displace(xhd_operand_start(&side->view.operand), -(ptrdiff_t)side->span.offset);
}

/* Valgrind does not see what another process writes, and would report the result as uninitialised.
 */
static bool is_under_valgrind;

static __attribute__((constructor)) void look_for_valgrind(void)
{
    const char *preloaded = getenv("LD_PRELOAD");

    is_under_valgrind = preloaded != NULL && strstr(preloaded, "vgpreload_memcheck") != NULL;
}

static bool start(xhd_task_t *task)
{
    const xhd_request_t *request = task->request;
    const xhd_node_t *node = &request->comm->node;
    single_copy_t *copy = task->state;

    copy->mine = (loan_t){vector_start(&request->send), vector_start(&request->receive),
                          &copy->mine, node->sequence->stamp, getpid()};
    copy->left = share_of(request);

    /* A reduction in place could not start again after a failed copy. */
    const bool in_place = request->receive.span.bytes > 0 && copy->mine.input == copy->mine.output;
    const bool lends =
        !is_under_valgrind && is_plain(&request->send) && is_plain(&request->receive) &&
        (request->reducer.op == NULL || (!in_place && request->reducer.host_kernel != NULL));

    *(loan_t *)xhd_vote_details(node, XHD_LENDS_BUFFERS, node->group.rank) = copy->mine;
    xhd_vote(node, XHD_LENDS_BUFFERS, lends);
    task->finished = !lends;
    return true;
}

static char *at(char *start, xhd_span_t piece)
{
    return xhd_displace(start, (ptrdiff_t)piece.offset);
}

static bool transfer(const single_copy_t *copy, bool writing, void *here, void *there, size_t bytes,
                     xhd_reason_t *why_not)
{
    const struct iovec local = {here, bytes}, remote = {there, bytes};
    const ssize_t done = (writing ? process_vm_writev : process_vm_readv)(
        (pid_t)copy->theirs.process, &local, 1, &remote, 1, 0);

    if (done != (ssize_t)bytes) {
        xhd_explain(why_not, "process_vm_%sv: %s", writing ? "write" : "read",
                    strerror(done < 0 ? errno : EFAULT));
    }
    return done == (ssize_t)bytes;
}

/* The self-test: in another PID namespace, the peer's number would name a stranger. */
static bool recognise_peer(const single_copy_t *copy, xhd_node_t *node, xhd_reason_t *why_not)
{
    loan_t seen;

    if (!node->is_single_copy_proven &&
        transfer(copy, false, &seen, copy->theirs.original, sizeof seen, why_not)) {
        node->is_single_copy_proven = memcmp(&seen, &copy->theirs, sizeof seen) == 0;
        xhd_explain(why_not, "they are in different PID namespaces");
    }
    return node->is_single_copy_proven;
}

static void answer(xhd_task_t *task, const xhd_reason_t *why_not)
{
    const xhd_node_t *node = &task->request->comm->node;

    if (why_not == NULL) {
        xhd_vote(node, XHD_HAS_FINISHED, true);
    } else {
        xhd_vote_no(node, XHD_HAS_FINISHED, why_not);
    }
    ((single_copy_t *)task->state)->state = AWAITING_ANSWER;
}

static bool copy_piece(xhd_task_t *task, xhd_span_t piece, xhd_reason_t *why_not)
{
    const xhd_request_t *request = task->request;
    const single_copy_t *copy = task->state;
    const loan_t *mine = &copy->mine, *theirs = &copy->theirs;
    const size_t bytes = request->arguments.bytes;

    if (request->comm->rank == request->parts.root) {
        return transfer(copy, true, at(mine->input, piece), at(theirs->output, piece), piece.bytes,
                        why_not);
    }
    if (request->parts.root == XHD_BLOCKS && mine->input != mine->output) {
        const xhd_span_t own = {(piece.offset + bytes / 2) % bytes, piece.bytes};

        memcpy(at(mine->output, own), at(mine->input, own), own.bytes);
    }
    return transfer(copy, false, at(mine->output, piece), at(theirs->input, piece), piece.bytes,
                    why_not);
}

/* The ring is idle, since the root has left its last call and awaits the other's answer. */
static bool reduce_piece(xhd_task_t *task, xhd_span_t piece, xhd_reason_t *why_not)
{
    const xhd_request_t *request = task->request;
    const single_copy_t *copy = task->state;
    const int me = request->comm->rank;
    const bool is_root = me == request->parts.root;
    char *room = is_root ? at(copy->mine.output, piece) : request->comm->node.host_slots[me];
    char *sources[2] = {room, room};

    if (!transfer(copy, false, room, at(copy->theirs.input, piece), piece.bytes, why_not)) {
        return false;
    }
    if (is_root && copy->left.bytes == 0) {
        answer(task, NULL); /* the other need not wait for the rest */
    }
    sources[me] = at(copy->mine.input, piece);
    xhd_reduce_on_host(
        &request->reducer,
        &(xhd_reduction_t){
            .sources = sources, .count = 2, .precious = me, .target = room, .bytes = piece.bytes},
        false);
    return is_root ||
           transfer(copy, true, room, at(copy->theirs.output, piece), piece.bytes, why_not);
}

static void do_next_piece(xhd_task_t *task)
{
    const xhd_request_t *request = task->request;
    single_copy_t *copy = task->state;
    const bool reduces = request->reducer.op != NULL;
    const size_t most = reduces ? REDUCED_PIECE - REDUCED_PIECE % request->grain : COPIED_PIECE;
    const xhd_span_t piece = xhd_span_part(copy->left, most, 0);
    xhd_reason_t why_not;

    copy->left = (xhd_span_t){piece.offset + piece.bytes, copy->left.bytes - piece.bytes};
    if (!recognise_peer(copy, &request->comm->node, &why_not) ||
        (piece.bytes > 0 && !(reduces ? reduce_piece : copy_piece)(task, piece, &why_not))) {
        answer(task, &why_not);
    } else if (copy->left.bytes == 0 && copy->state == COPYING) {
        answer(task, NULL);
    }
}

static bool take_loan(xhd_task_t *task)
{
    xhd_node_t *node = &task->request->comm->node;
    single_copy_t *copy = task->state;
    const int other = 1 - node->group.rank;
    const xhd_answer_t lent = xhd_vote_of(node, XHD_LENDS_BUFFERS, other);

    task->finished = lent == XHD_NO;
    if (lent == XHD_YES) {
        copy->theirs = *(const loan_t *)xhd_vote_details(node, XHD_LENDS_BUFFERS, other);
        if (copy->theirs.stamp != copy->mine.stamp) {
            xhd_fail_for_mismatch(node->sequence, other);
        }
        node->all_posted = node->sequence->calls;
        copy->state = COPYING;
    }
    return lent != XHD_UNDECIDED;
}

/* One no does not decide here, since the other rank may still be writing. */
static bool count_answers(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    xhd_node_t *node = &request->comm->node;
    int objector;

    if (xhd_vote_of(node, XHD_HAS_FINISHED, 1 - node->group.rank) == XHD_UNDECIDED) {
        return false;
    }
    if (xhd_count_votes(node, XHD_HAS_FINISHED, &objector) == XHD_YES) {
        request->path.node = XHD_SINGLE_COPY;
        xhd_request_skip_the_rest(request);
    } else {
        xhd_note("two ranks copy through shared memory, not from buffer to buffer: %s",
                 ((const xhd_reason_t *)xhd_vote_details(node, XHD_HAS_FINISHED, objector))->text);
        node->is_single_copy_refused = true;
    }
    task->finished = 1;
    return true;
}

static bool progress(xhd_task_t *task)
{
    const xhd_node_t *node = &task->request->comm->node;
    const single_copy_t *copy = task->state;
    bool moved = copy->state == AWAITING_LOAN && take_loan(task);

    if (copy->state == COPYING) {
        if (xhd_node_begin_access(node)) {
            do_next_piece(task);
        }
        xhd_node_end_access(node);
        moved = true;
    }
    return (copy->state == AWAITING_ANSWER && count_answers(task)) || moved;
}

static bool abort_copy(xhd_task_t *task)
{
    const xhd_node_t *node = &task->request->comm->node;

    return xhd_node_access_has_ended(node, 1 - node->group.rank);
}

xhd_task_class_t xhd_task_single_copy = {.state_bytes = sizeof(single_copy_t),
                                         .is_needed = is_needed,
                                         .start = start,
                                         .progress = progress,
                                         .abort = abort_copy};
