/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where a call reduces. Links look the same from the host and from a GPU, so a rank without an
 * on-node stage decides alone. A ring is in one place for the whole group, which therefore polls.
 */
#include "mca/coll/xhd/engine/call.h"
#include "mca/coll/xhd/node/poll.h"
#include "mca/coll/xhd/reduce/layout.h"
#include "mca/common/xhd/shim.h"

static size_t relay_buffer_bytes(const xhd_call_t *call)
{
    return call->path.links ? xhd_round_up(call->team->settings->segment_size, XHD_CUT_ALIGNMENT)
                            : 0;
}

size_t xhd_arena_slot_bytes(const xhd_call_t *call)
{
    const size_t ring =
        call->team->settings->device_buffer_size - XHD_ARENA_HEADER - 2 * relay_buffer_bytes(call);

    return ring / XHD_RING_SLOTS / XHD_CUT_ALIGNMENT * XHD_CUT_ALIGNMENT;
}

char *xhd_arena_relay_buffer(const xhd_call_t *call, int index)
{
    return xhd_arena_memory(call->arena) + XHD_RING_SLOTS * xhd_arena_slot_bytes(call) +
           index * relay_buffer_bytes(call);
}

static void note_objection(const xhd_call_t *call, int rank, const char *why_not)
{
    if (call->path.device_buffers) {
        xhd_note("device buffers are reduced on the host because of rank %d: %s", rank, why_not);
    }
}

/* What stands against the GPU on every rank alike, or NULL. */
static const char *shared_objection(const xhd_call_t *call)
{
    if (call->reducer->device_kernel == NULL) {
        return "the op and datatype have no device kernel";
    }
    if (call->path.node != XHD_BY_RING) {
        return NULL;
    }
    if (!call->team->settings->cuda_ipc) {
        return "coll_xhd_cuda_ipc is off";
    }
    return xhd_arena_slot_bytes(call) < call->grain * call->team->node.group.size
               ? "coll_xhd_device_buffer_size is too small for so many ranks"
               : NULL;
}

static bool is_on_one_gpu(const xhd_call_t *call)
{
    return call->send.gpu != NULL && call->send.gpu == call->receive.gpu &&
           xhd_is_dense(call->reducer->type, call->count);
}

static bool equip(xhd_call_t *call, xhd_reason_t *why_not)
{
    static const xhd_reason_t elsewhere = {"its two buffers are not on one GPU"};
    const xhd_side_t *side = &call->send;

    if (!is_on_one_gpu(call)) {
        *why_not = elsewhere;
        return false;
    }
    call->arena = xhd_arena_borrow(side->gpu, call->team->settings->device_buffer_size, why_not);
    return call->arena != NULL &&
           xhd_device_kernels_work(side->gpu, side->queue, xhd_arena_memory(call->arena), why_not);
}

/* Peers touch an arena only after every member has confirmed, so it can go back at once. */
static bool settle_on_host(xhd_call_t *call, int objector, const xhd_reason_t *why_not)
{
    note_objection(call, objector, why_not->text);
    if (call->arena != NULL) {
        xhd_arena_return(call->arena);
        call->arena = NULL;
    }
    return true;
}

static bool object(xhd_call_t *call, xhd_question_t question, const xhd_reason_t *why_not)
{
    if (call->path.node == XHD_BY_RING) {
        xhd_poll_say_no(&call->team->node, question, why_not);
    }
    return settle_on_host(call, call->path.device_buffers ? xhd_world_rank() : 0, why_not);
}

bool xhd_place_propose(xhd_call_t *call)
{
    xhd_reason_t why_not;

    if (call->team->size == 1) {
        call->worker.queue = is_on_one_gpu(call) ? call->send.queue : NULL;
        return true;
    }
    if (call->bytes < (size_t)call->team->settings->device_threshold) {
        return true;
    }
    const char *objection = shared_objection(call);
    if (objection != NULL) {
        if (call->path.device_buffers) {
            xhd_note("device buffers are reduced on the host: %s", objection);
        }
        return true;
    }
    if (!equip(call, &why_not)) {
        return object(call, XHD_OFFER, &why_not);
    }
    if (call->path.node != XHD_BY_RING) {
        call->worker.queue = call->send.queue;
        return true;
    }
    const xhd_arena_pass_t *pass = xhd_arena_export(call->arena, call->send.queue, &why_not);
    if (pass == NULL) {
        return object(call, XHD_OFFER, &why_not);
    }
    xhd_poll_say_yes(&call->team->node, XHD_OFFER, pass);
    call->state = XHD_AWAITING_OFFERS;
    return false;
}

static bool map_arenas(xhd_call_t *call, xhd_reason_t *why_not)
{
    xhd_node_t *node = &call->team->node;

    for (int member = 0; member < node->group.size; member++) {
        node->device_slots[member] =
            member == node->group.rank
                ? xhd_arena_memory(call->arena)
                : xhd_arena_import(&xhd_poll_ballot(node, XHD_OFFER, member)->pass,
                                   call->send.queue, why_not);
        if (node->device_slots[member] == NULL) {
            return false;
        }
    }
    return true;
}

bool xhd_place_decide(xhd_call_t *call)
{
    xhd_node_t *node = &call->team->node;
    const xhd_question_t question = call->state == XHD_AWAITING_OFFERS ? XHD_OFFER : XHD_CONFIRM;
    xhd_reason_t why_not;
    int objector;

    switch (xhd_poll_count(node, question, &objector)) {
    case XHD_UNDECIDED:
        return false;
    case XHD_NO:
        return settle_on_host(call,
                              xhd_world_rank_of(call->team->comm, node->group.names[objector]),
                              &xhd_poll_ballot(node, question, objector)->why_not);
    case XHD_YES:
        break;
    }
    if (question == XHD_CONFIRM) {
        call->worker.queue = call->send.queue;
        return true;
    }
    if (!map_arenas(call, &why_not)) {
        return object(call, XHD_CONFIRM, &why_not);
    }
    xhd_poll_say_yes(node, XHD_CONFIRM, NULL);
    call->state = XHD_AWAITING_CONFIRMATIONS;
    return false;
}
