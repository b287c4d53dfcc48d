/* SPDX-License-Identifier: BSD-3-Clause */
/* Follows every block along its route: it arrives, and only by messages that both ends expect. */
#include <stdlib.h>

#include "mca/coll/xhd/algorithm/route.h"
#include "test/unit/unit.h"

#define MOST_RANKS 300

enum {
    SENT = 1,
    EXPECTED = 2
};

static unsigned char messages[MOST_RANKS][MOST_RANKS];
static int holders[MOST_RANKS][MOST_RANKS];

/* Returns the most messages that a rank sends. */
static int list_messages(const xhd_route_t *route, int round)
{
    const int size = route->placement->size;
    int *peers = calloc(xhd_route_most_peers(route), sizeof *peers), most = 0;

    for (int i = 0; i < size * size; i++) {
        messages[i / size][i % size] = 0;
    }
    for (int i = 0; i < 2 * size; i++) {
        const int rank = i / 2, sending = i % 2;
        const int count = xhd_route_peers(route, round, rank, sending, peers);

        assert_in_range(count, 0, xhd_route_most_peers(route));
        for (int peer = 0; peer < count; peer++) {
            *(sending ? &messages[rank][peers[peer]] : &messages[peers[peer]][rank]) +=
                sending ? SENT : EXPECTED;
        }
        most = sending && count > most ? count : most;
    }
    free(peers);
    return most;
}

static bool has_block(const xhd_route_t *route, int sender, int receiver)
{
    return xhd_placement_group_of(route->placement, sender) !=
               xhd_placement_group_of(route->placement, receiver) &&
           (route->root < 0 || route->root == (route->gathers ? receiver : sender));
}

typedef struct {
    int between_groups, by_one_rank;
} traffic_t;

static traffic_t follow(const xhd_placement_t *placement, int root, bool gathers)
{
    const xhd_route_t route = xhd_route_of(placement, root, gathers);
    const int size = placement->size, rounds = xhd_route_rounds(&route);
    traffic_t traffic = {0};

    for (int round = 0; round < rounds; round++) {
        traffic.by_one_rank += list_messages(&route, round);
        for (int i = 0; i < size * size; i++) {
            const int from = i / size, to = i % size;

            assert_true(messages[from][to] == 0 || messages[from][to] == SENT + EXPECTED);
            traffic.between_groups +=
                messages[from][to] != 0 &&
                xhd_placement_group_of(placement, from) != xhd_placement_group_of(placement, to);
            if (has_block(&route, from, to)) {
                const int before = round > 0 ? holders[from][to] : from;
                const int after = holders[from][to] = xhd_route_holder(&route, round, from, to);

                assert_true(before == after || messages[before][after] != 0);
                assert_true(round + 1 < rounds || after == to);
            }
        }
    }
    return traffic;
}

static void check(xhd_layout_t layout)
{
    xhd_placement_t placement;

    assert_true(xhd_placement_init(&placement, layout, 0, XHD_MAX_GROUP, false));

    const int groups = placement.groups;

    if (groups > 1) {
        const int messages_of_alltoall = follow(&placement, -1, false).between_groups;

        assert_in_range(messages_of_alltoall, groups, groups * (groups - 1));
        for (int gathers = 0; gathers < 2; gathers++) {
            const int root = (int)(scramble(layout.size + groups) % layout.size);

            assert_int_equal(follow(&placement, root, gathers).between_groups, groups - 1);
        }
    }
    xhd_placement_free(&placement);
}

TEST(two_equal_groups_exchange_at_most_one_message)
{
    for (int size = 2; size <= MOST_RANKS; size += size < 40 ? 1 : 37) {
        for (int per_host = 1; per_host <= 9; per_host++) {
            check((xhd_layout_t){size, per_host, NULL});
        }
    }
}

TEST(so_do_uneven_groups_of_scattered_ranks)
{
    int hosts[MOST_RANKS];

    for (int seed = 0; seed < 200; seed++) {
        const int size = 2 + (int)(scramble(seed) % (seed < 190 ? 40 : MOST_RANKS - 1));
        const int count = 1 + (int)(scramble(seed + 1000) % size);

        for (int rank = 0; rank < size; rank++) {
            hosts[rank] = (int)(scramble(seed * MOST_RANKS + rank) % count);
        }
        check((xhd_layout_t){size, 0, hosts});
    }
}

TEST(many_groups_take_few_messages_each)
{
    const xhd_placement_t placement = xhd_placement_flat(MOST_RANKS, 0);

    /* 299 distances have three octal digits. */
    assert_in_range(follow(&placement, -1, false).by_one_rank, 1, 3 * 8);
    assert_in_range(follow(&placement, 7, false).by_one_rank, 1, 3 * 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_equal_groups_exchange_at_most_one_message),
        cmocka_unit_test(so_do_uneven_groups_of_scattered_ranks),
        cmocka_unit_test(many_groups_take_few_messages_each),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
