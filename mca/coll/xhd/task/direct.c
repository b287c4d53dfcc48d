/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An allreduce by ranks that all take turns on one GPU. Each turn costs a context switch, about
 * 0.1 ms on an H100, and a ring needs several from every rank. So the first rank maps the others'
 * buffers and reduces for all, with one kernel that touches each byte once.
 *
 * The mappings are closed before anyone returns: a kept one would keep memory that the program has
 * freed.
 */
#include "mca/coll/xhd/node/agreement.h"
#include "mca/coll/xhd/reduce/device.h"
#include "mca/coll/xhd/reduce/device_args.h"
#include "mca/coll/xhd/task/choose_reducer.h"
#include "mca/coll/xhd/task/task.h"

enum {
    INPUT,
    OUTPUT
};

typedef struct {
    xhd_buffer_pass_t buffers[2];
} loan_t;

_Static_assert(sizeof(loan_t) <= XHD_VOTE_BYTES, "it comes with a vote");

/* Only the first rank has any use for it. */
typedef struct {
    enum {
        AWAITING_RANKS,
        AWAITING_KERNEL,
        FINISHED
    } state;
    xhd_mark_t mark;
    char *buffers[2][XHD_KERNEL_SOURCES];
} direct_t;

static bool is_needed(const xhd_request_t *request)
{
    return request->reducer.queue != NULL && xhd_goes_direct(request, request->taking_turns);
}

static loan_t *loan_of(const xhd_node_t *node, int rank)
{
    return xhd_vote_details(node, XHD_LENDS_BUFFERS, rank);
}

static bool start(xhd_task_t *task)
{
    const xhd_request_t *request = task->request;
    const xhd_node_t *node = &request->comm->node;
    const int me = node->group.rank;
    direct_t *direct = task->state;
    xhd_reason_t why_not;

    direct->buffers[INPUT][me] = xhd_operand_start(&request->send.view.operand);
    direct->buffers[OUTPUT][me] = xhd_operand_start(&request->receive.view.operand);
    for (int side = INPUT; me > 0 && side <= OUTPUT; side++) {
        if (!xhd_buffer_export(request->reducer.queue, direct->buffers[side][me],
                               &loan_of(node, me)->buffers[side], &why_not)) {
            xhd_vote_no(node, XHD_LENDS_BUFFERS, &why_not);
            return true;
        }
    }
    xhd_vote(node, XHD_LENDS_BUFFERS, true);
    return true;
}

static bool map(xhd_task_t *task, xhd_reason_t *why_not)
{
    const xhd_node_t *node = &task->request->comm->node;
    direct_t *direct = task->state;

    for (int rank = 1; rank < node->group.size; rank++) {
        for (int side = INPUT; side <= OUTPUT; side++) {
            direct->buffers[side][rank] = xhd_buffer_open(
                task->request->reducer.queue, &loan_of(node, rank)->buffers[side], why_not);
            if (direct->buffers[side][rank] == NULL) {
                return false;
            }
        }
    }
    return true;
}

static void unmap(xhd_task_t *task)
{
    const xhd_node_t *node = &task->request->comm->node;
    direct_t *direct = task->state;

    for (int rank = 1; rank < node->group.size; rank++) {
        for (int side = INPUT; side <= OUTPUT; side++) {
            if (direct->buffers[side][rank] != NULL) {
                xhd_buffer_close(task->request->reducer.queue, &loan_of(node, rank)->buffers[side],
                                 direct->buffers[side][rank]);
            }
        }
    }
    xhd_node_end_access(node);
    direct->state = FINISHED;
}

static void launch_or_decline(xhd_task_t *task)
{
    const xhd_request_t *request = task->request;
    xhd_node_t *node = &request->comm->node;
    direct_t *direct = task->state;
    xhd_reason_t why_not = {"a rank has failed"};
    int objector;
    const xhd_answer_t lent = xhd_node_have_all_posted(node)
                                  ? xhd_count_votes(node, XHD_LENDS_BUFFERS, &objector)
                                  : XHD_UNDECIDED;

    if (lent == XHD_YES && xhd_node_begin_access(node) && map(task, &why_not)) {
        xhd_reduce_for_all(request->reducer.device_kernel, direct->buffers[INPUT],
                           direct->buffers[OUTPUT], node->group.size, request->arguments.bytes,
                           request->reducer.queue);
        direct->mark = xhd_queue_mark(request->reducer.queue);
        direct->state = AWAITING_KERNEL;
    } else if (lent != XHD_UNDECIDED) {
        unmap(task);
        xhd_vote_no(node, XHD_HAS_FINISHED,
                    lent == XHD_NO ? xhd_vote_details(node, XHD_LENDS_BUFFERS, objector)
                                   : &why_not);
    }
}

static bool progress(xhd_task_t *task)
{
    xhd_request_t *request = task->request;
    const xhd_node_t *node = &request->comm->node;
    direct_t *direct = task->state;

    if (node->group.rank == 0 && direct->state == AWAITING_RANKS) {
        launch_or_decline(task);
    }
    if (direct->state == AWAITING_KERNEL &&
        xhd_queue_reached(request->reducer.queue, direct->mark)) {
        unmap(task);
        xhd_vote(node, XHD_HAS_FINISHED, true);
    }
    const xhd_answer_t answer = xhd_vote_of(node, XHD_HAS_FINISHED, 0);

    if (answer == XHD_YES) {
        request->path.node = XHD_DIRECT;
        xhd_request_skip_the_rest(request);
    } else if (answer == XHD_NO) {
        xhd_note("ranks that share a GPU do not reduce directly: %s",
                 ((const xhd_reason_t *)xhd_vote_details(node, XHD_HAS_FINISHED, 0))->text);
        if (request->arguments.bytes <
            xhd_device_threshold(request->comm->settings, request->taking_turns, false)) {
            xhd_reduce_on_host_after_all(request);
        }
    }
    task->finished = answer != XHD_UNDECIDED;
    return task->finished;
}

static bool abort_direct(xhd_task_t *task)
{
    const direct_t *direct = task->state;
    xhd_reason_t ignored;

    if (direct->state == AWAITING_KERNEL) {
        xhd_queue_finish(task->request->reducer.queue, &ignored);
        unmap(task);
    }
    return xhd_node_access_has_ended(&task->request->comm->node, 0);
}

xhd_task_class_t xhd_task_direct = {.state_bytes = sizeof(direct_t),
                                    .is_needed = is_needed,
                                    .start = start,
                                    .progress = progress,
                                    .abort = abort_direct};
