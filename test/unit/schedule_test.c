/* SPDX-License-Identifier: BSD-3-Clause */
/* Properties of the schedules: the tree, no deadlock, and bounds on traffic, peers and hops. */
#include <stdlib.h>

#include "mca/coll/xhd/schedule/placement.h"
#include "test/unit/simulator.h"
#include "test/unit/unit.h"

#define EVERY_SIZE_TO 256
#define SAMPLED_POINTS 6

static const xhd_party_t alone = {.size = 1};

static xhd_schedule_t *plan_flat(int ranks, xhd_flow_t flow, xhd_algorithm_t algorithm)
{
    xhd_schedule_t *schedules = calloc(ranks, sizeof *schedules);

    for (int rank = 0; rank < ranks; rank++) {
        assert_true(xhd_schedule_plan(&schedules[rank], flow, algorithm,
                                      (xhd_party_t){.size = ranks, .rank = rank}, alone));
    }
    return schedules;
}

static void free_all(xhd_schedule_t *schedules, int ranks)
{
    for (int rank = 0; rank < ranks; rank++) {
        xhd_schedule_free(&schedules[rank]);
    }
    free(schedules);
}

static uint64_t tree_of_ranks(const int *names, int count)
{
    uint64_t *values = calloc(count, sizeof *values);

    for (int i = 0; i < count; i++) {
        values[i] = contribution(names != NULL ? names[i] : i);
    }
    const uint64_t result = tree_of(values, count);
    free(values);
    return result;
}

/* Up to EVERY_SIZE_TO ranks, a point in every piece that any rank can hold. */
static const char *run(const xhd_schedule_t *schedules, int ranks, uint64_t expected, bool in_place,
                       cost_t *cost)
{
    uint32_t points[EVERY_SIZE_TO] = {0, XHD_WHOLE - 1};
    const int count = ranks <= EVERY_SIZE_TO ? ranks : SAMPLED_POINTS;

    for (int i = ranks <= EVERY_SIZE_TO ? 0 : 2; i < count; i++) {
        points[i] = ranks <= EVERY_SIZE_TO ? (uint64_t)XHD_WHOLE * i / count + 1
                                           : scramble(ranks + i) % XHD_WHOLE;
    }
    return simulate(
        &(simulation_t){ranks, schedules, in_place, points, count, expected, XHD_TO_ALL, NULL},
        cost);
}

static void check_size(int ranks, bool in_place)
{
    const int log_floor = 31 - __builtin_clz(ranks);

    for (xhd_algorithm_t algorithm = 0; algorithm < XHD_ALGORITHM_COUNT; algorithm++) {
        const bool halving = algorithm == XHD_HALVING_DOUBLING;
        xhd_schedule_t *schedules = plan_flat(ranks, XHD_TO_ALL, algorithm);
        cost_t cost;
        const char *fault = run(schedules, ranks, tree_of_ranks(NULL, ranks), in_place, &cost);

        free_all(schedules, ranks);
        if (fault != NULL || (halving && cost.vectors_sent > 2.1) || cost.peers > 33 + log_floor ||
            cost.hops > (halving ? 2 * log_floor : log_floor + 1) || cost.hops < log_floor) {
            fail_msg("%d ranks, algorithm %d: %s; %.3f vectors, %d peers, %d hops", ranks,
                     algorithm, fault != NULL ? fault : "out of bounds", cost.vectors_sent,
                     cost.peers, cost.hops);
        }
    }
}

TEST(every_small_size)
{
    for (int ranks = 2; ranks <= EVERY_SIZE_TO; ranks++) {
        check_size(ranks, false);
        check_size(ranks, true);
    }
}

TEST(sampled_large_sizes)
{
    /* Tiny blocks beside huge ones, chains of capped hand-overs, and every block at once. */
    static const int awkward[] = {1025, 2050, 4161, 8191, 16384 + 256 + 4, 32769, 65535, 65536};
    uint64_t seed = 1;

    for (size_t i = 0; i < LENGTH(awkward); i++) {
        check_size(awkward[i], i % 2);
    }
    for (int i = 0; i < 24; i++) {
        check_size(EVERY_SIZE_TO + 1 + random_below(&seed, i < 4 ? 65280 : 4000), i % 2);
    }
}

/* Up to 16 ranks, each owns a point in every piece; beyond, the owners and points are drawn. */
static void check_owners(int ranks, xhd_flow_t flow, xhd_algorithm_t algorithm, uint64_t *seed)
{
    enum {
        PIECES = 16
    };
    const bool all = ranks <= PIECES;
    const int count = all ? ranks * PIECES : 4 * PIECES;
    xhd_schedule_t *schedules = plan_flat(ranks, flow, algorithm);
    uint32_t points[PIECES * PIECES];
    int owners[PIECES * PIECES];
    cost_t cost;

    for (int i = 0; i < count; i++) {
        points[i] = XHD_WHOLE / PIECES * (i % PIECES) + random_below(seed, XHD_WHOLE / PIECES);
        owners[i] = all ? i / PIECES : i < 4 ? ranks - 1 : (int)random_below(seed, ranks);
    }
    const char *fault = simulate(&(simulation_t){ranks, schedules, ranks % 3 == 0, points, count,
                                                 tree_of_ranks(NULL, ranks), flow, owners},
                                 &cost);

    free_all(schedules, ranks);
    if (fault != NULL || cost.peers > 33 + 31 - __builtin_clz(ranks)) {
        fail_msg("%d ranks, flow %d, algorithm %d: %s; %d peers", ranks, flow, algorithm,
                 fault != NULL ? fault : "out of bounds", cost.peers);
    }
}

TEST(parts_reach_their_owners_and_leave_them)
{
    static const int large[] = {1025, 2050, 4161, 8191};
    uint64_t seed = 3;

    for (size_t i = 2; i <= EVERY_SIZE_TO + LENGTH(large); i++) {
        for (xhd_algorithm_t algorithm = 0; algorithm < XHD_ALGORITHM_COUNT; algorithm++) {
            const int ranks = i <= EVERY_SIZE_TO ? (int)i : large[i - EVERY_SIZE_TO - 1];

            check_owners(ranks, XHD_TO_OWNERS, algorithm, &seed);
            check_owners(ranks, XHD_FROM_OWNERS, algorithm, &seed);
        }
    }
}

TEST(links_alone_keep_the_tree_of_groups)
{
    enum {
        MOST = 70
    };
    uint64_t seed = 2;

    for (int trial = 0; trial < 300; trial++) {
        const int ranks = 2 + random_below(&seed, MOST - 1), limit = 1 + random_below(&seed, 12);
        const int host_count = 1 + random_below(&seed, ranks);
        xhd_schedule_t *schedules = calloc(ranks, sizeof *schedules);
        uint64_t partials[MOST] = {0}, expected = 0;
        int hosts[MOST];
        cost_t cost;

        for (int rank = 0; rank < ranks; rank++) {
            hosts[rank] = random_below(&seed, host_count);
        }
        for (int rank = 0; rank < ranks; rank++) {
            xhd_placement_t where;

            assert_true(
                xhd_placement_init(&where, (xhd_layout_t){ranks, 0, hosts}, rank, limit, false));
            assert_true(xhd_schedule_plan(
                &schedules[rank], XHD_TO_ALL, trial % 2, xhd_placement_group(&where),
                (xhd_party_t){where.groups, where.group, .leading = &where}));
            for (int group = 0; group < where.groups; group++) {
                partials[group] = tree_of_ranks(&where.listed[where.start[group]],
                                                where.start[group + 1] - where.start[group]);
            }
            expected = tree_of(partials, where.groups);
            xhd_placement_free(&where);
        }
        assert_null(run(schedules, ranks, expected, trial % 4 < 2, &cost));
        free_all(schedules, ranks);
    }
}

/* The simulator is only worth something if any one damaged action upsets it. */
TEST(damage_is_noticed)
{
    enum {
        RANKS = 7
    };
    xhd_schedule_t *schedules = plan_flat(RANKS, XHD_TO_ALL, XHD_HALVING_DOUBLING);
    cost_t cost;

    for (int rank = 0; rank < RANKS; rank++) {
        for (int i = 0; i < schedules[rank].length; i++) {
            xhd_action_t *action = &schedules[rank].actions[i];
            const xhd_action_t whole = *action;

            if (action->verb == XHD_WAIT) {
                continue;
            }
            action->peer = (whole.peer + 1) % RANKS;
            if (action->verb == XHD_REDUCE) {
                action->buffer = whole.right;
                action->right = whole.buffer;
            }
            assert_non_null(run(schedules, RANKS, tree_of_ranks(NULL, RANKS), false, &cost));
            *action = whole;
        }
    }
    free_all(schedules, RANKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_small_size),
        cmocka_unit_test(sampled_large_sizes),
        cmocka_unit_test(parts_reach_their_owners_and_leave_them),
        cmocka_unit_test(links_alone_keep_the_tree_of_groups),
        cmocka_unit_test(damage_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
