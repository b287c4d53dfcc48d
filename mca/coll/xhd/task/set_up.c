/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tasks that give a communicator shared memory and xgdr. All ranks take the same steps, and
 * agree over the PML after each, so that they all go on or all fall back.
 *
 * A step's function starts what the next step waits for, and names that step, which therefore
 * stands above it in this file.
 */
#include <limits.h>
#include <stdlib.h>

#include "mca/coll/xhd/channel/agreement.h"
#include "mca/coll/xhd/channel/xgdr.h"
#include "mca/coll/xhd/task/task.h"
#include "mca/common/xhd/hosts.h"
#include "mca/common/xhd/shim.h"

#define NOBODY INT_MAX

typedef struct {
    int objector; /* the lowest rank that cannot go on, or NOBODY */
    xhd_reason_t why_not;
} verdict_t;

typedef struct set_up {
    xhd_comm_t *comm;
    void (*next)(struct set_up *set_up); /* NULL once there is nothing to do */
    xhd_agreement_t agreement;
    int outstanding;

    verdict_t verdicts[2]; /* as the agreement knows it, and as it receives it */
    xhd_shared_key_t keys[2];
    xhd_node_memory_t memory;
    xhd_channel_t *xgdr; /* while it is on trial */
    xhd_reason_t reason; /* why this rank has no segment, or prefers xgdr */
} set_up_t;

typedef void step_t(set_up_t *set_up);

static void merge_verdicts(void *known, const void *received)
{
    if (((const verdict_t *)received)->objector < ((verdict_t *)known)->objector) {
        *(verdict_t *)known = *(const verdict_t *)received;
    }
}

static void agree(set_up_t *set_up, bool can_go_on, const xhd_reason_t *why_not, step_t *next)
{
    const xhd_comm_t *comm = set_up->comm;

    set_up->verdicts[0] = (verdict_t){.objector = can_go_on ? NOBODY : comm->rank};
    if (!can_go_on) {
        strncpy(set_up->verdicts[0].why_not.text, why_not->text, sizeof why_not->text);
    }
    set_up->agreement = (xhd_agreement_t){{comm->size, comm->rank, NULL},
                                          &set_up->verdicts[0],
                                          &set_up->verdicts[1],
                                          sizeof(verdict_t),
                                          .merge = merge_verdicts};
    set_up->next = next;
}

/* The world rank of one that cannot go on, or -1. */
static int objector(const set_up_t *set_up)
{
    const int rank = set_up->verdicts[0].objector;

    return rank != NOBODY ? xhd_world_rank_of(set_up->comm->sequence.comm, rank) : -1;
}

static bool progress(xhd_task_t *task)
{
    set_up_t *set_up = task->state;
    const int64_t distance = set_up->agreement.distance;
    const bool moved = set_up->xgdr != NULL && xhd_channel_advance(set_up->xgdr);

    if (set_up->outstanding > 0 ||
        !xhd_agreement_advance(&set_up->agreement, &set_up->comm->pml.super)) {
        return moved || set_up->agreement.distance != distance;
    }
    step_t *step = set_up->next;

    set_up->next = NULL;
    step(set_up);
    task->finished = set_up->next == NULL;
    return true;
}

/* ---- Shared memory ---- */

static void adopt_memory(set_up_t *set_up)
{
    xhd_comm_t *comm = set_up->comm;

    comm->has[set_up->memory] = objector(set_up) < 0;
    if (objector(set_up) >= 0) {
        xhd_node_drop(&comm->node, set_up->memory);
        xhd_note("shm is not used%s because of rank %d: %s",
                 set_up->memory == XHD_RINGS ? " for long vectors" : "", objector(set_up),
                 set_up->verdicts[0].why_not.text);
    }
    xhd_comm_set_limits(comm);
}

static bool plan_levels(xhd_comm_t *comm, xhd_reason_t *why_not)
{
    const xhd_group_t *group = &comm->node.group;
    int *domains = NULL;

    if (group->size > XHD_LEVEL_WIDTH) {
        if ((domains = calloc(group->size, XHD_DOMAIN_COUNT * sizeof *domains)) == NULL) {
            xhd_explain(why_not, "out of memory");
            return false;
        }
        xhd_domains_of(comm->sequence.comm, group->ranks, group->size, domains);
    }
    comm->node.levels = xhd_levels_plan(domains, group->size);
    free(domains);
    return true;
}

/* If there is no key, the group's first rank objects, and has the lowest rank of those who do. */
static void attach_memory(set_up_t *set_up)
{
    xhd_node_t *node = &set_up->comm->node;
    bool attached = set_up->keys[0].cookie != 0;

    if (attached && node->group.rank > 0) {
        attached = xhd_shared_attach(&node->memory[set_up->memory], set_up->keys, &set_up->reason);
    }
    if (attached && set_up->memory == XHD_REGIONS) {
        attached = plan_levels(set_up->comm, &set_up->reason);
    }
    if (attached) {
        xhd_node_use(node, set_up->memory);
    }
    agree(set_up, attached || node->group.size == 1, &set_up->reason, adopt_memory);
}

static void merge_keys(void *known, const void *received)
{
    if (((const xhd_shared_key_t *)received)->cookie != 0) {
        *(xhd_shared_key_t *)known = *(const xhd_shared_key_t *)received;
    }
}

static bool create_memory(xhd_task_t *task, xhd_node_memory_t memory)
{
    set_up_t *set_up = task->state;
    xhd_node_t *node = &task->request->comm->node;
    xhd_shared_t *shared = &node->memory[memory];

    shared->rank = node->group.rank;
    shared->ranks = node->group.size;
    shared->ranks_on_node = xhd_ranks_on_host();
    if (node->group.rank == 0 && node->group.size > 1) {
        xhd_shared_create(shared, set_up->keys, &set_up->reason);
    }
    set_up->comm = task->request->comm;
    set_up->memory = memory;
    set_up->agreement = (xhd_agreement_t){node->group, &set_up->keys[0], &set_up->keys[1],
                                          sizeof(xhd_shared_key_t), .merge = merge_keys};
    set_up->next = attach_memory;
    return true;
}

static bool needs_regions(const xhd_request_t *request)
{
    return request->warms_up && request->comm->placement.lanes > 1;
}

static bool create_regions(xhd_task_t *task)
{
    return create_memory(task, XHD_REGIONS);
}

xhd_task_class_t xhd_task_set_up_regions = {.sets_up = true,
                                            .state_bytes = sizeof(set_up_t),
                                            .is_needed = needs_regions,
                                            .start = create_regions,
                                            .progress = progress};

static bool needs_rings(const xhd_request_t *request)
{
    return xhd_comm_lacks_rings(request->comm, &request->arguments);
}

static bool create_rings(xhd_task_t *task)
{
    task->request->comm->has_tried_rings = true;
    return create_memory(task, XHD_RINGS);
}

xhd_task_class_t xhd_task_set_up_rings = {.sets_up = true,
                                          .state_bytes = sizeof(set_up_t),
                                          .is_needed = needs_rings,
                                          .start = create_rings,
                                          .progress = progress};

/* ---- xgdr ---- */

static bool all_have_xgdr(const set_up_t *set_up)
{
    const char *why_not = set_up->verdicts[0].why_not.text;

    if (objector(set_up) >= 0 && set_up->comm->settings->link == XHD_LINK_XGDR) {
        xhd_fail(&set_up->comm->sequence, MPI_ERR_OTHER,
                 "cannot run: coll_xhd_link is xgdr, which rank %d cannot use: %s. With auto, the "
                 "PML takes over",
                 objector(set_up), why_not);
    } else if (objector(set_up) >= 0) {
        xhd_note("xgdr is not used because of rank %d: %s", objector(set_up), why_not);
    }
    return objector(set_up) < 0;
}

static void agree_on_trial(set_up_t *set_up, step_t *next)
{
    xhd_reason_t why_not;

    agree(set_up, xhd_xgdr_has_passed(set_up->xgdr, &why_not), &why_not, next);
}

static void adopt_xgdr(set_up_t *set_up)
{
    if (all_have_xgdr(set_up)) {
        xhd_xgdr_end_trial(set_up->xgdr);
        set_up->comm->channel = set_up->xgdr;
        set_up->xgdr = NULL;
        if (set_up->comm->settings->link != XHD_LINK_XGDR) {
            xhd_note("xgdr is used: %s", set_up->reason.text);
        }
    }
}

static void judge_probes(set_up_t *set_up)
{
    agree_on_trial(set_up, adopt_xgdr);
}

static void probe(set_up_t *set_up)
{
    if (all_have_xgdr(set_up)) {
        xhd_xgdr_probe(set_up->xgdr, &set_up->outstanding);
        set_up->next = judge_probes;
    }
}

static void judge_queues(set_up_t *set_up)
{
    agree_on_trial(set_up, probe);
}

/* The trial is with a logarithmic number of peers. Queues to any others open at first use. */
static void open_queues(set_up_t *set_up)
{
    const xhd_placement_t *placement = &set_up->comm->placement;
    const xhd_algorithm_args_t args = {XHD_TO_ALL, placement->groups, .rank = placement->group};
    const int first = xhd_first_lane(placement->own.rank, placement->own.size, placement->lanes);
    const int end = xhd_first_lane(placement->own.rank + 1, placement->own.size, placement->lanes);
    xhd_round_t round;

    if (!all_have_xgdr(set_up)) {
        return;
    }
    for (int index = 0, rounds = 1; index < rounds; index++) {
        rounds = xhd_binary_blocks(&args, index, &round);
        for (int i = 0; i < round.length; i++) {
            for (int lane = first; xhd_is_transfer(&round.actions[i]) && lane < end; lane++) {
                xhd_xgdr_open_queue(set_up->xgdr,
                                    xhd_lane_owner(placement, round.actions[i].peer, lane),
                                    &set_up->outstanding);
            }
        }
    }
    set_up->next = judge_queues;
}

static bool may_use_xgdr(const xhd_request_t *request)
{
    return request->warms_up && request->comm->placement.groups > 1 &&
           request->comm->settings->link != XHD_LINK_PML;
}

static bool open_xgdr(xhd_task_t *task)
{
    set_up_t *set_up = task->state;
    xhd_comm_t *comm = set_up->comm = task->request->comm;
    xhd_reason_t why_not;

    if (comm->settings->link != XHD_LINK_XGDR && !xhd_xgdr_is_preferred(&set_up->reason)) {
        why_not = set_up->reason;
    } else {
        set_up->xgdr = xhd_xgdr_open(&comm->pml.super, &why_not);
    }
    agree(set_up, set_up->xgdr != NULL, &why_not, open_queues);
    return true;
}

static bool abort_xgdr(xhd_task_t *task)
{
    const set_up_t *set_up = task->state;

    if (set_up->xgdr != NULL) {
        xhd_channel_advance(set_up->xgdr);
    }
    return set_up->outstanding == 0;
}

static void close_xgdr(xhd_task_t *task)
{
    xhd_xgdr_close(((set_up_t *)task->state)->xgdr);
}

xhd_task_class_t xhd_task_set_up_xgdr = {.sets_up = true,
                                         .state_bytes = sizeof(set_up_t),
                                         .is_needed = may_use_xgdr,
                                         .start = open_xgdr,
                                         .progress = progress,
                                         .abort = abort_xgdr,
                                         .finalize = close_xgdr};
