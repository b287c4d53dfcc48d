/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where a call reduces. Links look the same from the host and from a GPU, so a rank without an
 * on-node stage decides alone. A ring is in one place for the whole group, which therefore polls.
 */
#include "mca/coll/xhd/engine/call.h"
#include "mca/coll/xhd/node/poll.h"
#include "mca/common/xhd/shim.h"

static size_t room_bytes(const xhd_call_t *call)
{
    return xhd_round_up(call->team->settings->segment_size, XHD_CUT_ALIGNMENT);
}

size_t xhd_arena_slot_bytes(const xhd_call_t *call)
{
    const size_t staged = call->arguments->flow != XHD_TO_ALL ? XHD_PIPELINE_DEPTH : 0;
    const size_t ring = call->team->settings->device_buffer_size - XHD_ARENA_HEADER -
                        (call->path.links ? 2 + staged : 0) * room_bytes(call);

    return ring / XHD_RING_SLOTS / XHD_CUT_ALIGNMENT * XHD_CUT_ALIGNMENT;
}

char *xhd_arena_room(const xhd_call_t *call, int index)
{
    return xhd_arena_memory(call->arena) + XHD_RING_SLOTS * xhd_arena_slot_bytes(call) +
           index * room_bytes(call);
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
    if (call->reducer.op != NULL && call->reducer.device_kernel == NULL) {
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

static bool is_long_enough(const xhd_call_t *call, int taking_turns, bool directly)
{
    return call->arguments->bytes >=
           xhd_device_threshold(call->team->settings, taking_turns, directly);
}

static bool is_on_one_gpu(const xhd_call_t *call)
{
    const xhd_gpu_t *gpu = xhd_leading_side(call)->view->gpu;

    return gpu != NULL && xhd_view_is_dense_on(call->send.view, gpu) &&
           xhd_view_is_dense_on(call->receive.view, gpu);
}

static bool equip(xhd_call_t *call, xhd_reason_t *why_not)
{
    static const xhd_reason_t elsewhere = {"its two buffers are not on one GPU"};
    const xhd_side_t *side = xhd_leading_side(call);

    if (!is_on_one_gpu(call)) {
        *why_not = elsewhere;
        return false;
    }
    call->arena =
        xhd_arena_borrow(side->view->gpu, call->team->settings->device_buffer_size, why_not);
    return call->arena != NULL && xhd_device_kernels_work(side->view->gpu, side->view->queue,
                                                          xhd_arena_memory(call->arena), why_not);
}

/* Peers write to an arena only once a ring runs on the GPUs, so it can go back at once. */
static bool settle_on_host(xhd_call_t *call)
{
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
    note_objection(call, xhd_world_rank(), why_not->text);
    return settle_on_host(call);
}

bool xhd_place_propose(xhd_call_t *call)
{
    xhd_reason_t why_not;

    if (call->team->size == 1) {
        call->worker.queue = is_on_one_gpu(call) ? xhd_leading_side(call)->view->queue : NULL;
        return true;
    }
    if (!is_long_enough(call, 1, false)) {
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
        call->worker.queue = xhd_leading_side(call)->view->queue;
        return true;
    }
    const xhd_arena_pass_t *pass =
        xhd_arena_export(call->arena, xhd_leading_side(call)->view->queue, &why_not);
    if (pass == NULL) {
        return object(call, XHD_OFFER, &why_not);
    }
    xhd_poll_say_yes(
        &call->team->node, XHD_OFFER,
        &(xhd_pledge_t){.offer = {*pass, *xhd_gpu_identity(xhd_leading_side(call)->view->gpu)}});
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
                : xhd_arena_import(&xhd_poll_ballot(node, XHD_OFFER, member)->pledge.offer.arena,
                                   xhd_leading_side(call)->view->queue, why_not);
        if (node->device_slots[member] == NULL) {
            return false;
        }
    }
    return true;
}

/* The most members that take turns on any one GPU, by their offers. */
static int most_taking_turns(const xhd_node_t *node)
{
    int most = 1;

    for (int member = 0; member + most < node->group.size; member++) {
        const xhd_gpu_identity_t *gpu = &xhd_poll_ballot(node, XHD_OFFER, member)->pledge.offer.gpu;
        int sharing = 1;

        for (int other = member + 1; other < node->group.size && gpu->time_sliced; other++) {
            sharing += memcmp(xhd_poll_ballot(node, XHD_OFFER, other)->pledge.offer.gpu.uuid,
                              gpu->uuid, sizeof gpu->uuid) == 0;
        }
        most = sharing > most ? sharing : most;
    }
    return most;
}

static bool goes_directly(const xhd_call_t *call, int taking_turns)
{
    const int members = call->team->node.group.size;

    return call->team->settings->cuda_direct && !call->path.links &&
           call->arguments->flow == XHD_TO_ALL && members <= XHD_DIRECT_MEMBERS &&
           taking_turns == members;
}

static bool after_offers(xhd_call_t *call)
{
    xhd_node_t *node = &call->team->node;
    const int taking_turns = most_taking_turns(node);
    xhd_reason_t why_not;

    if (!is_long_enough(call, taking_turns, goes_directly(call, taking_turns))) {
        return settle_on_host(call);
    }
    if (!map_arenas(call, &why_not)) {
        return object(call, XHD_CONFIRM, &why_not);
    }
    xhd_poll_say_yes(node, XHD_CONFIRM, NULL);
    call->state = XHD_AWAITING_CONFIRMATIONS;
    return false;
}

static bool after_confirmations(xhd_call_t *call)
{
    xhd_node_t *node = &call->team->node;

    call->worker.queue = xhd_leading_side(call)->view->queue;
    if (!goes_directly(call, most_taking_turns(node))) {
        return true;
    }
    xhd_direct_begin(&call->direct, node, &call->worker, xhd_operand_start(call->send.operand),
                     xhd_operand_start(call->receive.operand), call->arguments->bytes);
    call->state = XHD_AWAITING_DIRECT;
    return false;
}

static bool await_direct(xhd_call_t *call)
{
    const xhd_answer_t done = xhd_direct_advance(&call->direct);

    if (done == XHD_YES) {
        call->path.node = XHD_DIRECTLY;
    } else if (done == XHD_NO && !is_long_enough(call, call->team->node.group.size, false)) {
        call->worker.queue = NULL;
        settle_on_host(call);
    }
    return done != XHD_UNDECIDED;
}

bool xhd_place_decide(xhd_call_t *call)
{
    xhd_node_t *node = &call->team->node;
    const xhd_question_t question = call->state == XHD_AWAITING_OFFERS ? XHD_OFFER : XHD_CONFIRM;
    int objector;

    if (call->team->status != OMPI_SUCCESS) {
        return question == XHD_OFFER ||
               xhd_direct_withdraw(call->state == XHD_AWAITING_DIRECT ? &call->direct : NULL, node);
    }
    if (call->state == XHD_AWAITING_DIRECT) {
        return await_direct(call);
    }
    const xhd_answer_t answer = xhd_poll_count(node, question, &objector);

    if (answer == XHD_NO) {
        note_objection(call, xhd_world_rank_of(call->team->comm, node->group.names[objector]),
                       xhd_poll_ballot(node, question, objector)->why_not.text);
        return settle_on_host(call);
    }
    return answer == XHD_YES && (question == XHD_OFFER ? after_offers : after_confirmations)(call);
}

void xhd_place_foresee(xhd_call_t *call, int taking_turns)
{
    const bool polls = call->path.node == XHD_BY_RING;
    const bool directly = polls && goes_directly(call, taking_turns);

    call->path.device_buffers = true;
    call->path.on_device =
        call->team->size == 1 || (is_long_enough(call, polls ? taking_turns : 1, directly) &&
                                  shared_objection(call) == NULL);
    if (call->path.on_device && directly) {
        call->path.node = XHD_DIRECTLY;
    }
}
