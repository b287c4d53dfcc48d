/* SPDX-License-Identifier: BSD-3-Clause */
/* Properties of groups, lanes, levels and cuts. */
#include <stdlib.h>

#include "mca/coll/xhd/algorithm/levels.h"
#include "mca/coll/xhd/algorithm/placement.h"
#include "mca/coll/xhd/algorithm/span.h"
#include "test/unit/unit.h"

#define MOST 200

/* Runs of ranks on one host, which may come back later. */
static int random_hosts(uint64_t *seed, int *hosts)
{
    const int ranks = 1 + random_below(seed, MOST), run = 1 + random_below(seed, 24);
    const int host_count = 1 + random_below(seed, ranks < 6 ? ranks : 6);

    for (int rank = 0; rank < ranks; rank++) {
        hosts[rank] = rank % run == 0 ? random_below(seed, host_count) : hosts[rank - 1];
    }
    return ranks;
}

static void check_group(const xhd_placement_t *where, int group, const int *hosts, int limit)
{
    const int *ranks = &where->listed[where->start[group]];
    const int size = xhd_group_size(where, group);

    assert_in_range(size, 1, xhd_min(limit, where->lanes));
    assert_true(group == 0 || xhd_group_rank(where, group - 1, 0) < ranks[0]);
    assert_int_equal(xhd_first_lane(size, size, where->lanes), where->lanes);
    for (int rank = 0; rank < size; rank++) {
        const int end = xhd_first_lane(rank + 1, size, where->lanes);

        assert_int_equal(xhd_placement_group_of(where, ranks[rank]), group);
        assert_int_equal(hosts[ranks[rank]], hosts[ranks[0]]);
        assert_true(rank == 0 || ranks[rank - 1] < ranks[rank]);
        assert_true(xhd_first_lane(rank, size, where->lanes) < end);
        for (int lane = xhd_first_lane(rank, size, where->lanes); lane < end; lane++) {
            assert_int_equal(xhd_lane_owner(where, group, lane), ranks[rank]);
        }
    }
}

TEST(groups_share_a_host_and_own_every_lane)
{
    uint64_t seed = 1;

    for (int trial = 0; trial < 2000; trial++) {
        int hosts[MOST], times_listed[MOST] = {0};
        const int ranks = random_hosts(&seed, hosts), rank = random_below(&seed, ranks);
        const int limit = 1 + random_below(&seed, 40);
        bool in_order = true;
        xhd_placement_t where;

        assert_true(
            xhd_placement_init(&where, (xhd_layout_t){ranks, 0, hosts}, rank, limit, trial % 2));
        assert_int_equal(where.start[where.groups], ranks);
        assert_int_equal(where.own.ranks[where.own.rank], rank);
        for (int i = 0; i < ranks; i++) {
            assert_int_equal(++times_listed[where.listed[i]], 1);
            in_order &= where.listed[i] == i;
        }
        assert_int_equal(where.consecutive, in_order);
        for (int group = 0; group < where.groups; group++) {
            check_group(&where, group, hosts, limit);
        }
        xhd_placement_free(&where);
    }
}

TEST(reproducible_groups_give_the_flat_tree)
{
    uint64_t seed = 2;
    int grouped = 0;

    for (int trial = 0; trial < 2000; trial++) {
        int hosts[MOST];
        const int ranks = random_hosts(&seed, hosts);
        uint64_t flat[MOST] = {0}, listed[MOST] = {0}, partials[MOST] = {0};
        xhd_placement_t where;

        assert_true(xhd_placement_init(&where, (xhd_layout_t){ranks, 0, hosts}, 0,
                                       1 + random_below(&seed, 300), true));
        for (int i = 0; i < ranks; i++) {
            flat[i] = contribution(i);
            listed[i] = contribution(where.listed[i]);
        }
        for (int group = 0; group < where.groups; group++) {
            partials[group] =
                tree_of(&listed[where.start[group]], where.start[group + 1] - where.start[group]);
        }
        assert_int_equal(tree_of(partials, where.groups), tree_of(flat, ranks));
        grouped += where.groups > 1 && where.lanes > 1;
        xhd_placement_free(&where);
    }
    assert_true(grouped > 200);
}

TEST(arithmetic_places_ranks_as_the_tables_do)
{
    uint64_t seed = 5;

    for (int trial = 0; trial < 5000; trial++) {
        const int ranks = 1 + random_below(&seed, MOST), per_host = 1 + random_below(&seed, 70);
        const int rank = random_below(&seed, ranks), limit = 1 + random_below(&seed, 90);
        int hosts[MOST];
        xhd_placement_t tables, formula;

        for (int i = 0; i < ranks; i++) {
            hosts[i] = i / per_host;
        }
        assert_true(
            xhd_placement_init(&tables, (xhd_layout_t){ranks, 0, hosts}, rank, limit, trial % 2));
        assert_true(xhd_placement_init(&formula, (xhd_layout_t){ranks, per_host, NULL}, rank, limit,
                                       trial % 2));
        assert_null(formula.listed);
        assert_memory_equal(&formula.size, &tables.size, offsetof(xhd_placement_t, consecutive));
        assert_int_equal(formula.group, tables.group);
        assert_int_equal(formula.own.rank, tables.own.rank);
        assert_int_equal(formula.own.size, tables.own.size);
        assert_memory_equal(formula.own.ranks, tables.own.ranks, tables.own.size * sizeof(int));
        for (int i = 0; i < ranks; i++) {
            assert_int_equal(xhd_placement_group_of(&formula, i), tables.group_of[i]);
        }
        for (int group = 0; group <= tables.groups; group++) {
            assert_int_equal(xhd_group_start(&formula, group), tables.start[group]);
        }
        xhd_placement_free(&tables);
        xhd_placement_free(&formula);
    }
}

static xhd_levels_t levels_for(int ranks, int per_cache, int per_numa_node, int per_socket)
{
    const int sizes[XHD_DOMAIN_COUNT] = {per_cache, per_numa_node, per_socket};
    int domains[XHD_DOMAIN_COUNT * XHD_MAX_GROUP];

    for (int i = 0; i < XHD_DOMAIN_COUNT * ranks; i++) {
        domains[i] = i % ranks / sizes[i / ranks];
    }
    return xhd_levels_plan(domains, ranks);
}

TEST(levels_are_narrow_subtrees)
{
    uint64_t seed = 3;

    for (int ranks = 2; ranks <= XHD_MAX_GROUP; ranks++) {
        const int per_cache = 1 + random_below(&seed, 16);
        const xhd_levels_t levels = levels_for(ranks, per_cache, 2 * per_cache, 4 * per_cache);

        assert_in_range(levels.count, 1, ranks <= XHD_LEVEL_WIDTH ? 1 : XHD_MAX_LEVELS);
        assert_int_equal(levels.block[0], 1);
        assert_true(levels.block[levels.count - 1] < ranks);
        assert_true(levels.block[levels.count] >= ranks);
        for (int level = 1; level <= levels.count; level++) {
            assert_int_equal(__builtin_popcount(levels.block[level]), 1);
            assert_in_range(levels.block[level] / levels.block[level - 1], 2, XHD_LEVEL_WIDTH);
        }
    }
}

TEST(levels_follow_the_hardware)
{
    const xhd_levels_t levels = levels_for(256, 4, 16, 64);
    const int expected[] = {1, 4, 16, 64};

    assert_int_equal(levels.count, LENGTH(expected));
    assert_memory_equal(levels.block, expected, sizeof expected);
}

TEST(cuts_tile_a_span_on_whole_elements)
{
    uint64_t seed = 4;

    for (int trial = 0; trial < 5000; trial++) {
        const size_t element = 1 + random_below(&seed, 40), grain = xhd_grain(element);
        const xhd_span_t span = {7,
                                 element * (1 + random_below(&seed, trial % 2 ? 99 : INT32_MAX))};
        const int parts = 1 + random_below(&seed, 50);
        const size_t limit = 1 + random_below(&seed, 1 << 20);
        const size_t even = xhd_even_part(span.bytes, grain, limit);
        size_t end = span.offset;

        for (int part = 0; part < parts; part++) {
            const xhd_span_t cut = xhd_span_cut(span, grain, part, part + 1, parts);

            assert_int_equal(cut.offset, end);
            assert_int_equal(cut.bytes % element, 0);
            assert_true(cut.bytes <= xhd_longest_cut(span.bytes, grain, 1, parts));
            end += cut.bytes;
        }
        assert_int_equal(end, span.offset + span.bytes);
        assert_in_range(even, grain, xhd_max(grain, limit));
        assert_int_equal(even % grain, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_share_a_host_and_own_every_lane),
        cmocka_unit_test(reproducible_groups_give_the_flat_tree),
        cmocka_unit_test(arithmetic_places_ranks_as_the_tables_do),
        cmocka_unit_test(levels_are_narrow_subtrees),
        cmocka_unit_test(levels_follow_the_hardware),
        cmocka_unit_test(cuts_tile_a_span_on_whole_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
