/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * For groups without shared memory: an allreduce with the bits that they would get with it. Each
 * group runs the algorithm, then the groups' first ranks run it, and each of those broadcasts the
 * result to its group along a binomial tree.
 *
 * A short reduce goes up a tree in each group and then up a tree of groups, so that only ranks with
 * children wait for anyone.
 */
#include "mca/coll/xhd/algorithm/algorithm.h"

static void broadcast(const xhd_group_t *group, int distance, xhd_round_t *round)
{
    const int peer = group->rank ^ distance;

    if (group->rank < 2 * distance && peer < group->size) {
        xhd_round_add(round, (xhd_action_t){group->rank < peer ? XHD_SEND : XHD_RECEIVE, XHD_OUTPUT,
                                            .peer = group->ranks[peer], .range = XHD_WHOLE_RANGE,
                                            .owners = XHD_ALL_RANKS});
    }
}

/* A group of several ranks has left its result in OUTPUT. */
static void across_groups(const xhd_placement_t *placement, xhd_round_t *round)
{
    const xhd_buffer_t input = placement->own.size > 1 ? XHD_OUTPUT : XHD_INPUT;

    for (xhd_action_t *each = round->actions; each < round->actions + round->length; each++) {
        each->peer = xhd_group_rank(placement, each->peer, 0);
        each->buffer = each->buffer == XHD_INPUT ? input : each->buffer;
    }
}

static int rounds_among(xhd_algorithm_t *algorithm, int ranks, xhd_round_t *round)
{
    return ranks > 1 ? algorithm(&(xhd_algorithm_args_t){XHD_TO_ALL, .size = ranks}, 0, round) : 0;
}

/* No group takes more rounds than the largest. */
static int nest(xhd_algorithm_t *algorithm, const xhd_placement_t *placement, int index,
                xhd_round_t *round)
{
    const xhd_group_t *group = &placement->own;
    const int own = rounds_among(algorithm, group->size, round);
    const int inner = rounds_among(algorithm, placement->lanes, round);
    const int outer = rounds_among(algorithm, placement->groups, round);

    round->length = 0;
    if (index < own) {
        algorithm(&(xhd_algorithm_args_t){XHD_TO_ALL, group->size, .rank = group->rank}, index,
                  round);
        for (int i = 0; i < round->length; i++) {
            round->actions[i].peer = group->ranks[round->actions[i].peer];
        }
    } else if (index >= inner + outer) {
        broadcast(group, 1 << (index - inner - outer), round);
    } else if (index >= inner && group->rank == 0) {
        algorithm(&(xhd_algorithm_args_t){XHD_TO_ALL, placement->groups, .rank = placement->group},
                  index - inner, round);
        across_groups(placement, round);
    }
    return inner + outer + (placement->lanes > 1 ? 32 - __builtin_clz(placement->lanes - 1) : 0);
}

int xhd_nested_binary_blocks(const xhd_algorithm_args_t *args, int index, xhd_round_t *round)
{
    return nest(xhd_binary_blocks, args->placement, index, round);
}

int xhd_nested_recursive_doubling(const xhd_algorithm_args_t *args, int index, xhd_round_t *round)
{
    return nest(xhd_recursive_doubling, args->placement, index, round);
}

static int index_of(const xhd_group_t *group, int rank)
{
    int index = group->size - 1;

    while (index > 0 && group->ranks[index] != rank) {
        index--;
    }
    return index;
}

static int levels_among(int ranks, int radix, xhd_round_t *round)
{
    const xhd_algorithm_args_t args = {XHD_TO_OWNERS, ranks, .radix = radix};

    return ranks > 1 ? xhd_knomial_tree(&args, 0, round) : 0;
}

/* The root leads its group, and the first rank any other. */
int xhd_nested_tree(const xhd_algorithm_args_t *args, int index, xhd_round_t *round)
{
    const xhd_placement_t *placement = args->placement;
    const xhd_group_t *group = &placement->own;
    const int radix = args->radix, leader = index_of(group, args->root);
    const int root_group = xhd_placement_group_of(placement, args->root);
    const int own = levels_among(group->size, radix, round);
    const int inner = levels_among(placement->lanes, radix, round);
    const int outer = levels_among(placement->groups, radix, round);

    round->length = 0;
    if (index < own) {
        xhd_knomial_tree(
            &(xhd_algorithm_args_t){XHD_TO_OWNERS, group->size, group->rank, NULL, leader, radix},
            index, round);
        for (int i = 0; i < round->length; i++) {
            round->actions[i].peer = group->ranks[round->actions[i].peer];
        }
    } else if (index >= inner && group->rank == leader) {
        xhd_knomial_tree(&(xhd_algorithm_args_t){XHD_TO_OWNERS, placement->groups, placement->group,
                                                 NULL, root_group, radix},
                         index - inner, round);
        across_groups(placement, round);
        for (xhd_action_t *each = round->actions; each < round->actions + round->length; each++) {
            each->peer =
                each->peer == xhd_group_rank(placement, root_group, 0) ? args->root : each->peer;
        }
    }
    return inner + outer;
}
