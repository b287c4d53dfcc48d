/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/node/direct.h"

enum {
    INPUT,
    OUTPUT
};

static void expose(xhd_direct_t *direct)
{
    const int me = direct->node->group.rank;
    xhd_pledge_t pledge = {.exposed.bytes = direct->bytes};
    xhd_reason_t why_not;

    for (int side = INPUT; side <= OUTPUT; side++) {
        if (!xhd_buffer_export(direct->worker->queue, direct->buffers[side][me],
                               &pledge.exposed.buffers[side], &why_not)) {
            xhd_poll_say_no(direct->node, XHD_EXPOSE, &why_not);
            return;
        }
    }
    xhd_poll_say_yes(direct->node, XHD_EXPOSE, &pledge);
}

void xhd_direct_begin(xhd_direct_t *direct, xhd_node_t *node, const xhd_worker_t *worker,
                      char *input, char *output, size_t bytes)
{
    *direct = (xhd_direct_t){.node = node, .worker = worker, .bytes = bytes};
    direct->buffers[INPUT][node->group.rank] = input;
    direct->buffers[OUTPUT][node->group.rank] = output;
    if (node->group.rank == 0) {
        xhd_poll_say_yes(node, XHD_EXPOSE, NULL);
        direct->state = XHD_AWAITING_MEMBERS;
    } else {
        expose(direct);
        direct->state = XHD_AWAITING_FIRST;
    }
}

static const xhd_buffer_pass_t *pass_of(const xhd_direct_t *direct, int side, int member)
{
    return &xhd_poll_ballot(direct->node, XHD_EXPOSE, member)->pledge.exposed.buffers[side];
}

static bool map(xhd_direct_t *direct, xhd_reason_t *why_not)
{
    for (int member = 1; member < direct->node->group.size; member++) {
        if (xhd_poll_ballot(direct->node, XHD_EXPOSE, member)->pledge.exposed.bytes !=
            direct->bytes) {
            xhd_explain(why_not, "the ranks were called with different counts or datatypes");
            return false;
        }
        for (int side = INPUT; side <= OUTPUT; side++) {
            direct->buffers[side][member] =
                xhd_buffer_open(direct->worker->queue, pass_of(direct, side, member), why_not);
            if (direct->buffers[side][member] == NULL) {
                return false;
            }
        }
    }
    return true;
}

static void unmap(xhd_direct_t *direct)
{
    for (int member = 1; member < direct->node->group.size; member++) {
        for (int side = INPUT; side <= OUTPUT; side++) {
            if (direct->buffers[side][member] != NULL) {
                xhd_buffer_close(direct->worker->queue, pass_of(direct, side, member),
                                 direct->buffers[side][member]);
                direct->buffers[side][member] = NULL;
            }
        }
    }
}

static void launch_or_decline(xhd_direct_t *direct)
{
    xhd_node_t *node = direct->node;
    xhd_reason_t why_not;
    int objector;
    const xhd_answer_t exposed = xhd_poll_count(node, XHD_EXPOSE, &objector);

    if (exposed == XHD_UNDECIDED) {
        return;
    }
    if (exposed == XHD_YES && map(direct, &why_not)) {
        xhd_reduce_for_all(direct->worker->reducer->device_kernel, direct->buffers[INPUT],
                           direct->buffers[OUTPUT], node->group.size, direct->bytes,
                           direct->worker->queue);
        direct->mark = xhd_queue_mark(direct->worker->queue);
        direct->state = XHD_AWAITING_KERNEL;
        return;
    }
    unmap(direct);
    xhd_poll_say_no(node, XHD_CONCLUDE,
                    exposed == XHD_NO ? &xhd_poll_ballot(node, XHD_EXPOSE, objector)->why_not
                                      : &why_not);
    direct->state = XHD_AWAITING_FIRST;
}

xhd_answer_t xhd_direct_advance(xhd_direct_t *direct)
{
    xhd_queue_t *queue = direct->worker->queue;

    if (direct->state == XHD_AWAITING_MEMBERS) {
        launch_or_decline(direct);
    }
    if (direct->state == XHD_AWAITING_KERNEL && xhd_queue_reached(queue, direct->mark)) {
        unmap(direct);
        xhd_poll_say_yes(direct->node, XHD_CONCLUDE, NULL);
        direct->state = XHD_AWAITING_FIRST;
    }
    const xhd_answer_t answer = direct->state == XHD_AWAITING_FIRST
                                    ? xhd_poll_answer(direct->node, XHD_CONCLUDE, 0)
                                    : XHD_UNDECIDED;
    if (answer == XHD_NO) {
        xhd_note("ranks that share a GPU do not reduce directly: %s",
                 xhd_poll_ballot(direct->node, XHD_CONCLUDE, 0)->why_not.text);
    }
    return answer;
}

bool xhd_direct_withdraw(xhd_direct_t *direct, xhd_node_t *node)
{
    xhd_reason_t ignored;

    if (xhd_poll_answer(node, XHD_CONCLUDE, 0) != XHD_UNDECIDED) {
        return true;
    }
    if (node->group.rank > 0) {
        return direct == NULL;
    }
    if (direct != NULL && direct->state == XHD_AWAITING_KERNEL) {
        xhd_queue_finish(direct->worker->queue, &ignored);
        unmap(direct);
    }
    xhd_poll_say_no(node, XHD_CONCLUDE, &(xhd_reason_t){"the first of them has failed"});
    return true;
}
