/* SPDX-License-Identifier: BSD-3-Clause */
#include "mca/coll/xhd/algorithm/route.h"

#include <stdint.h>

#include "mca/coll/xhd/algorithm/span.h"

/* Up to this many messages at once take less time than a second hop. */
#define WIDEST_HOP 16
#define RADIX 8

typedef struct {
    int own, count;
    int *ranks;
} peers_t;

xhd_route_t xhd_route_of(const xhd_placement_t *placement, int root, bool gathers)
{
    const int values =
        root >= 0 ? placement->groups : (int)xhd_divide_up(placement->groups - 1, placement->lanes);
    xhd_route_t route = {placement, root, gathers, values <= WIDEST_HOP ? values : RADIX, 1};

    for (int64_t reach = route.radix; reach < values; reach *= route.radix) {
        route.hops++;
    }
    return route;
}

int xhd_route_rounds(const xhd_route_t *route)
{
    return route->hops + (route->root >= 0 ? 1 : 2);
}

int xhd_route_most_peers(const xhd_route_t *route)
{
    return route->radix * route->placement->lanes;
}

static int64_t power(const xhd_route_t *route, int exponent)
{
    return exponent > 0 ? route->radix * power(route, exponent - 1) : 1;
}

static int group_at(const xhd_placement_t *placement, int group, int64_t distance)
{
    return (int)((group + distance + placement->groups) % placement->groups);
}

static int distance_between(const xhd_placement_t *placement, int from_rank, int to_rank)
{
    return group_at(placement, xhd_placement_group_of(placement, to_rank),
                    -xhd_placement_group_of(placement, from_rank));
}

static void add(peers_t *peers, int rank)
{
    int known = 0;

    while (known < peers->count && peers->ranks[known] != rank) {
        known++;
    }
    if (rank != peers->own && known == peers->count) {
        peers->ranks[peers->count++] = rank;
    }
}

static void add_own_group(peers_t *peers, const xhd_placement_t *placement)
{
    const int group = xhd_placement_group_of(placement, peers->own);

    for (int rank = 0; rank < xhd_group_size(placement, group); rank++) {
        add(peers, xhd_group_rank(placement, group, rank));
    }
}

/* ---- Alltoall. The distance 1 + lane + lanes * n takes a hop for each digit of n. ---- */

static int holder_in_alltoall(const xhd_route_t *route, int round, int sender, int receiver)
{
    const xhd_placement_t *placement = route->placement;
    const int distance = distance_between(placement, sender, receiver), lanes = placement->lanes;
    const int lane = (distance - 1) % lanes;
    const int64_t covered =
        round > 0 ? 1 + lane + lanes * ((distance - 1) / lanes % power(route, round)) : 0;

    if (round > route->hops) {
        return receiver;
    }
    return xhd_lane_owner(
        placement, group_at(placement, xhd_placement_group_of(placement, sender), covered), lane);
}

static void add_peers_of_lane(const xhd_route_t *route, int hop, int lane, bool sending,
                              peers_t *peers)
{
    const xhd_placement_t *placement = route->placement;
    const int group = xhd_placement_group_of(placement, peers->own);
    const int64_t unit = placement->lanes * power(route, hop);

    for (int digit = hop > 0; digit < route->radix && 1 + lane + digit * unit < placement->groups;
         digit++) {
        const int64_t distance = digit * unit + (hop == 0 ? 1 + lane : 0);

        add(peers,
            xhd_lane_owner(placement, group_at(placement, group, sending ? distance : -distance),
                           lane));
    }
}

static void add_peers_in_alltoall(const xhd_route_t *route, int round, bool sending, peers_t *peers)
{
    const xhd_placement_t *placement = route->placement;
    const int group = xhd_placement_group_of(placement, peers->own);

    for (int lane = 0; lane < placement->lanes && lane < placement->groups - 1; lane++) {
        const int owner = xhd_lane_owner(placement, group, lane);

        if (round > 0 && round <= route->hops) {
            if (owner == peers->own) {
                add_peers_of_lane(route, round - 1, lane, sending, peers);
            }
        } else if (sending == (round == 0)) {
            add(peers, owner);
        } else if (owner == peers->own) {
            add_own_group(peers, placement);
            return;
        }
    }
}

/* ---- Gather and scatter. Groups are numbered by their distance from the root's. ---- */

static int leader(const xhd_route_t *route, int64_t distance)
{
    const xhd_placement_t *placement = route->placement;
    const int group = group_at(placement, xhd_placement_group_of(placement, route->root), distance);

    return distance == 0 ? route->root : xhd_group_rank(placement, group, 0);
}

/* The rank that holds the block of `rank` after so many rounds of a gather. */
static int ancestor(const xhd_route_t *route, int rank, int rounds)
{
    const int distance = distance_between(route->placement, route->root, rank);

    return rounds > 0 ? leader(route, distance - distance % power(route, rounds - 1)) : rank;
}

static void add_peers_in_tree(const xhd_route_t *route, int level, bool towards_root,
                              peers_t *peers)
{
    const xhd_placement_t *placement = route->placement;
    const int distance = distance_between(placement, route->root, peers->own);

    if (ancestor(route, peers->own, level + !towards_root) != peers->own ||
        (level == 0 && distance == 0)) {
        return;
    }
    if (towards_root) {
        add(peers, ancestor(route, peers->own, level + 1));
    } else if (level == 0) {
        add_own_group(peers, placement);
    } else {
        const int64_t unit = power(route, level - 1);

        for (int digit = 1; digit < route->radix && distance + digit * unit < placement->groups;
             digit++) {
            add(peers, leader(route, distance + digit * unit));
        }
    }
}

int xhd_route_holder(const xhd_route_t *route, int round, int sender, int receiver)
{
    if (route->root < 0) {
        return holder_in_alltoall(route, round, sender, receiver);
    }
    return route->gathers ? ancestor(route, sender, round + 1)
                          : ancestor(route, receiver, route->hops - round);
}

int xhd_route_peers(const xhd_route_t *route, int round, int rank, bool sending, int *peers)
{
    peers_t found = {rank, 0, peers};

    if (route->root < 0) {
        add_peers_in_alltoall(route, round, sending, &found);
    } else {
        add_peers_in_tree(route, route->gathers ? round : route->hops - round,
                          sending == route->gathers, &found);
    }
    return found.count;
}
