/* SPDX-License-Identifier: BSD-3-Clause */
/* Every algorithm in the simulator: results, the tree, no deadlock, and bounds on its costs. */
#include <stdlib.h>
#include <string.h>

#include "mca/coll/xhd/algorithm/tree.h"
#include "test/unit/simulator.h"
#include "test/unit/unit.h"

#define EVERY_SIZE_TO 300
#define EVERY_PIECE_OF_EVERY_OWNER_TO 48
#define FEW 4
#define MOST_PIECES(ranks) (2 * (ranks)) /* so that each piece holds all of one stretch */
#define ROUNDING 1e-5

static const char *const flows[] = {"to all", "to owners", "from owners", "scan", "exscan"};

static int log_floor(int ranks)
{
    return __builtin_ctz(xhd_power_floor(ranks));
}

/* One number from each of `count` even stretches below `limit`. */
static samples_t draw(uint32_t *values, int count, uint64_t limit, uint64_t seed)
{
    for (int i = 0; i < count; i++) {
        const uint64_t from = limit * i / count, to = limit * (i + 1) / count;

        values[i] = from + scramble(seed * EVERY_SIZE_TO + i) % (to - from);
    }
    values[count - 1] = limit - 1;
    return (samples_t){values, count};
}

/* Up to EVERY_SIZE_TO ranks, an allreduce has a value in every piece that a rank can hold, and the
 * other flows have one for every owner. */
static const char *sample_and_simulate(simulation_t setup, bool halves, cost_t *cost)
{
    uint32_t positions[MOST_PIECES(EVERY_SIZE_TO)], owners[EVERY_SIZE_TO];
    const int ranks = setup.ranks;
    const bool is_small = ranks <= EVERY_SIZE_TO, has_owners = setup.root == XHD_BLOCKS;
    const bool every_piece = has_owners ? ranks <= EVERY_PIECE_OF_EVERY_OWNER_TO : is_small;
    const int pieces = every_piece ? MOST_PIECES(ranks) : has_owners ? 2 : FEW;

    setup.positions = draw(positions, halves ? pieces : 1, XHD_WHOLE, ranks);
    setup.owners = draw(owners, !has_owners ? 1 : is_small ? ranks : FEW, ranks, ranks);
    if (setup.root >= 0) {
        owners[0] = setup.root;
        setup.owners.count = 1;
    }
    return simulate(&setup, cost);
}

static uint64_t flat_tree(int ranks)
{
    uint64_t *values = calloc(ranks, sizeof *values);

    for (int rank = 0; rank < ranks; rank++) {
        values[rank] = contribution(rank);
    }
    const uint64_t result = tree_of(values, ranks);

    free(values);
    return result;
}

static void check(const char *name, simulation_t setup, bool halves, cost_t most)
{
    cost_t cost;
    const char *fault = sample_and_simulate(setup, halves, &cost);

    if (fault != NULL || cost.sent > most.sent + ROUNDING ||
        cost.received > most.received + ROUNDING || cost.peers > most.peers ||
        cost.hops > most.hops || (most.messages > 0 && cost.messages > most.messages)) {
        fail_msg("%s, %s, %d ranks%s: %s; sends %.3f and receives %.3f vectors, %d peers, %d hops",
                 name, flows[setup.flow], setup.ranks, setup.in_place ? ", in place" : "",
                 fault != NULL ? fault : "out of bounds", cost.sent, cost.received, cost.peers,
                 cost.hops);
    }
}

/* A power of two meets the lower bound of an allreduce. Binary blocks add a little to it. */
static cost_t bounds_of_halving(int ranks)
{
    const int steps = log_floor(ranks);
    const double least = 2.0 * (ranks - 1) / ranks;

    return ranks == 1 << steps ? (cost_t){least, least, steps, 2 * steps, 0}
                               : (cost_t){2.1, 2.1, 33 + steps, 2 * steps, 0};
}

/* With binary blocks, a rank may pass the carry on in each round, and then serve another rank. */
static cost_t bounds_of_doubling(int ranks, xhd_flow_t flow)
{
    const int steps = log_floor(ranks);
    cost_t most = ranks == 1 << steps ? (cost_t){steps, steps, steps, steps, 0}
                                      : (cost_t){2 * steps, steps + 1, steps + 4, steps + 1, 0};

    if (flow == XHD_FROM_OWNERS) {
        most.received = (ranks - 1.0) / ranks;
    }
    return most;
}

static simulation_t setup_of(xhd_algorithm_t *algorithm, xhd_flow_t flow, int ranks, bool in_place)
{
    return (simulation_t){algorithm,
                          flow,
                          ranks,
                          .in_place = in_place,
                          .expected = flat_tree(ranks),
                          .root = flow == XHD_TO_OWNERS || flow == XHD_FROM_OWNERS ? XHD_BLOCKS
                                                                                   : XHD_EVERYONE};
}

static void check_flow(int ranks, xhd_flow_t flow, bool in_place)
{
    simulation_t setup = setup_of(xhd_binary_blocks, flow, ranks, in_place);

    check("binary blocks", setup, true, bounds_of_halving(ranks));
    setup.algorithm = xhd_recursive_doubling;
    check("recursive doubling", setup, false, bounds_of_doubling(ranks, flow));
}

/* From owners there is only the output, so in place is no other case. */
TEST(binary_blocks_at_every_small_size)
{
    for (int ranks = 2; ranks <= EVERY_SIZE_TO; ranks++) {
        for (int in_place = 0; in_place < 2; in_place++) {
            check_flow(ranks, XHD_TO_ALL, in_place);
            check_flow(ranks, XHD_TO_OWNERS, in_place);
        }
        check_flow(ranks, XHD_FROM_OWNERS, false);
    }
}

TEST(binary_blocks_at_sampled_large_sizes)
{
    /* Tiny blocks beside huge ones, chains of capped hand-overs, and every block at once. */
    static const int awkward[] = {1025, 2050, 4161, 8191, 16384 + 256 + 4, 32769, 65535, 65536};
    uint64_t seed = 1;

    for (size_t i = 0; i < LENGTH(awkward); i++) {
        check_flow(awkward[i], XHD_TO_ALL, i % 2);
        if (awkward[i] < 20000) {
            check_flow(awkward[i], XHD_TO_OWNERS, i % 2);
            check_flow(awkward[i], XHD_FROM_OWNERS, false);
        }
    }
    for (int i = 0; i < 24; i++) {
        check_flow(EVERY_SIZE_TO + 1 + random_below(&seed, i < 3 ? 65536 - EVERY_SIZE_TO : 4000),
                   i % 3, i % 2);
    }
}

/* A rank meets 16 others in a round. */
static int pairwise_hops(int ranks)
{
    return (ranks + 15) / 16;
}

static void check_halving_doubling(int ranks, bool in_place)
{
    const int k = __builtin_ctz(ranks), m = ranks >> k;
    const double least = 2.0 * (ranks - 1) / ranks;

    check("halving-doubling", setup_of(xhd_halving_doubling, XHD_TO_ALL, ranks, in_place), true,
          (cost_t){least, least, k + m - 1, 2 * (k + (m > 1) * pairwise_hops(m)), 0});
}

TEST(halving_doubling_meets_the_bound_at_every_size)
{
    static const int large[] = {1023, 1024, 3 << 10, 100 << 6, 1 << 16};

    for (int ranks = 2; ranks <= EVERY_SIZE_TO; ranks++) {
        check_halving_doubling(ranks, ranks % 3 == 0 || ranks < 40);
        if (ranks < 40) {
            check_halving_doubling(ranks, false);
        }
    }
    for (size_t i = 0; i < LENGTH(large); i++) {
        check_halving_doubling(large[i], i % 2);
    }
}

/* Every root among a few ranks, and else one that differs from size to size. */
#define FOR_ROOTS(root, ranks)                                                            \
    for (int root = (ranks) <= 20 ? 0 : (int)(scramble(ranks) % (ranks)); root < (ranks); \
         root += (ranks) <= 20 ? 1 : (ranks))

static void check_pairwise(int ranks, xhd_flow_t flow)
{
    const double least = (ranks - 1.0) / ranks;
    simulation_t setup = setup_of(xhd_pairwise_exchange, flow, ranks, ranks % 2);

    check("pairwise exchange", setup, false,
          (cost_t){least, least, ranks - 1, pairwise_hops(ranks), 0});
    FOR_ROOTS (root, ranks) {
        setup.root = root;
        setup.in_place = (root + ranks) % 2;
        check("pairwise exchange with a root", setup, true,
              (cost_t){1, 1, ranks - 1, 2 * pairwise_hops(ranks), 0});
    }
}

TEST(pairwise_exchange_meets_the_bound_of_each_collective)
{
    for (xhd_flow_t flow = XHD_TO_OWNERS; flow <= XHD_FROM_OWNERS; flow++) {
        for (int ranks = 2; ranks <= EVERY_SIZE_TO; ranks++) {
            check_pairwise(ranks, flow);
        }
        check_pairwise(XHD_MOST_PAIRED, flow);
    }
}

static void check_tree(int ranks, xhd_flow_t flow, int radix)
{
    simulation_t setup = setup_of(xhd_knomial_tree, flow, ranks, false);
    int levels = 1;

    for (int reach = radix; reach < ranks; reach *= radix) {
        levels++;
    }
    const int children = levels * (radix - 1);

    setup.radix = radix;
    FOR_ROOTS (root, ranks) {
        setup.root = root;
        setup.in_place = (root + ranks) % 2;
        check("tree", setup, false, (cost_t){children, children, children, levels, ranks - 1});
    }
}

TEST(a_tree_takes_one_message_for_each_other_rank)
{
    for (int ranks = 2; ranks <= EVERY_SIZE_TO + 1; ranks++) {
        for (int radix = 2; radix <= 8; radix *= 2) {
            check_tree(ranks <= EVERY_SIZE_TO ? ranks : 65535, XHD_TO_OWNERS, radix);
            check_tree(ranks <= EVERY_SIZE_TO ? ranks : 65535, XHD_FROM_OWNERS, radix);
        }
    }
}

TEST(a_scan_gives_each_rank_the_tree_of_the_ranks_up_to_it)
{
    uint64_t prefixes[EVERY_SIZE_TO];

    for (int ranks = 1; ranks <= EVERY_SIZE_TO; ranks++) {
        prefixes[ranks - 1] = flat_tree(ranks);
        for (int variant = 0; variant < 4 && ranks > 1; variant++) {
            const int steps = log_floor(ranks - 1) + 1;
            simulation_t setup = setup_of(xhd_doubling_scan, variant / 2 ? XHD_EXSCAN : XHD_SCAN,
                                          ranks, variant % 2);

            setup.prefixes = prefixes;
            check("scan", setup, false, (cost_t){steps, steps, steps, steps, 0});
        }
    }
}

static uint64_t tree_of_groups(const xhd_placement_t *placement)
{
    uint64_t partials[EVERY_SIZE_TO] = {0}, values[EVERY_SIZE_TO] = {0};

    for (int group = 0; group < placement->groups; group++) {
        for (int rank = 0; rank < xhd_group_size(placement, group); rank++) {
            values[rank] = contribution(xhd_group_rank(placement, group, rank));
        }
        partials[group] = tree_of(values, xhd_group_size(placement, group));
    }
    return tree_of(partials, placement->groups);
}

/* Within the group, across the groups, and down a binomial tree. */
static cost_t nested_bounds(cost_t within, cost_t across, int lanes)
{
    const int down = log_floor(lanes) + 1;

    return (cost_t){within.sent + across.sent + down, within.received + across.received + 1,
                    within.peers + across.peers + down, within.hops + across.hops + down, 0};
}

static void check_nested(xhd_layout_t layout, int limit, bool in_place)
{
    xhd_placement_t placements[EVERY_SIZE_TO] = {0};

    for (int rank = 0; rank < layout.size; rank++) {
        assert_true(xhd_placement_init(&placements[rank], layout, rank, limit, false));
    }
    const int groups = placements->groups, lanes = placements->lanes;
    simulation_t setup = {xhd_nested_binary_blocks,
                          XHD_TO_ALL,
                          layout.size,
                          placements,
                          in_place,
                          .expected = tree_of_groups(placements),
                          .root = XHD_EVERYONE};

    /* A smaller group than the largest may have binary blocks, which a size of 2^k - 1 has too. */
    const int awkward = 2 * xhd_power_floor(lanes + 1) - 1;

    assert_true(groups > 1);
    check("nested binary blocks", setup, true,
          nested_bounds(bounds_of_halving(awkward), bounds_of_halving(groups), lanes));
    setup.algorithm = xhd_nested_recursive_doubling;
    check("nested recursive doubling", setup, false,
          nested_bounds(bounds_of_doubling(awkward, XHD_TO_ALL),
                        bounds_of_doubling(groups, XHD_TO_ALL), lanes));

    const int levels = log_floor(lanes) + log_floor(groups) + 2;

    setup.algorithm = xhd_nested_tree;
    setup.flow = XHD_TO_OWNERS;
    setup.root = (int)(scramble(layout.size + lanes) % layout.size);
    setup.radix = in_place ? 2 : XHD_TREE_RADIX;
    check("nested tree", setup, false,
          (cost_t){1, 7 * levels, 7 * levels, levels, layout.size - 1});
    for (int rank = 0; rank < layout.size; rank++) {
        xhd_placement_free(&placements[rank]);
    }
}

/* Once with hosts that hold consecutive ranks, and once with ranks strewn over them. */
TEST(nested_algorithms_keep_the_tree_of_groups)
{
    uint64_t seed = 2;

    for (int ranks = 2; ranks <= EVERY_SIZE_TO; ranks++) {
        const int host_count = 2 + random_below(&seed, ranks - 1) / (1 + random_below(&seed, 20));
        int hosts[EVERY_SIZE_TO] = {0, 1};

        for (int rank = 2; rank < ranks; rank++) {
            hosts[rank] = random_below(&seed, host_count);
        }
        for (int in_place = 0; in_place < 2; in_place++) {
            const int per_host = 1 + random_below(&seed, ranks - 1);

            check_nested((xhd_layout_t){ranks, per_host, NULL}, 1 + random_below(&seed, 70),
                         in_place);
            check_nested((xhd_layout_t){ranks, 0, hosts}, 1 + random_below(&seed, 70), in_place);
        }
    }
}

typedef enum {
    LEFT_OUT,
    WRONG_PEER_OR_ORDER,
    WRONG_BUFFER,
    WRONG_RANGE,
    DAMAGE_COUNT
} damage_kind_t;

static struct {
    xhd_algorithm_t *algorithm;
    damage_kind_t kind;
    int rank, round, action;
} damage;

static int damaged(const xhd_algorithm_args_t *args, int index, xhd_round_t *round)
{
    const int rounds = damage.algorithm(args, index, round);

    if (args->rank != damage.rank || index != damage.round) {
        return rounds;
    }
    xhd_action_t *action = &round->actions[damage.action];
    const xhd_action_t whole = *action;

    if (damage.kind == LEFT_OUT) {
        memmove(action, action + 1, (--round->length - damage.action) * sizeof *action);
    } else if (damage.kind == WRONG_RANGE) {
        action->range.to = whole.range.from;
    } else if (damage.kind == WRONG_PEER_OR_ORDER && xhd_is_transfer(action)) {
        action->peer = (whole.peer + 1) % args->size;
    } else if (damage.kind == WRONG_PEER_OR_ORDER && whole.sources.count > 1) {
        action->sources.position = (whole.sources.position + 1) % whole.sources.count;
    } else {
        action->buffer = whole.buffer == XHD_CARRY ? XHD_INPUT : XHD_CARRY;
    }
    return rounds;
}

/* Returns how many ways it has tried. */
static int damage_each_action(simulation_t setup)
{
    xhd_algorithm_t *algorithm = setup.algorithm;
    const int ranks = setup.ranks;
    xhd_round_t round;
    cost_t cost;
    int tried = 0;

    setup.algorithm = damaged;
    damage.algorithm = algorithm;
    damage.rank = -1;
    assert_null(sample_and_simulate(setup, true, &cost));
    for (damage.rank = 0; damage.rank < ranks; damage.rank++) {
        const xhd_algorithm_args_t args = {setup.flow, ranks,      damage.rank,
                                           NULL,       setup.root, setup.radix};
        const int rounds = algorithm(&args, 0, &round);

        for (damage.round = 0; damage.round < rounds; damage.round++) {
            algorithm(&args, damage.round, &round);
            for (int i = 0; i < round.length * DAMAGE_COUNT; i++, tried++) {
                damage.action = i / DAMAGE_COUNT;
                damage.kind = i % DAMAGE_COUNT;
                assert_non_null(sample_and_simulate(setup, true, &cost));
            }
        }
    }
    return tried;
}

/* The simulator is only worth something if any one damaged action upsets it. */
TEST(damage_is_noticed)
{
    simulation_t with_root = setup_of(xhd_pairwise_exchange, XHD_TO_OWNERS, 5, false);

    with_root.root = 2;
    assert_true(damage_each_action(with_root) > 100);
    assert_true(damage_each_action(setup_of(xhd_halving_doubling, XHD_TO_ALL, 6, false)) > 100);
    assert_true(damage_each_action(setup_of(xhd_binary_blocks, XHD_TO_ALL, 7, false)) > 100);
    assert_true(damage_each_action(setup_of(xhd_binary_blocks, XHD_FROM_OWNERS, 7, false)) > 100);
    assert_true(damage_each_action(setup_of(xhd_recursive_doubling, XHD_TO_ALL, 7, false)) > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(binary_blocks_at_every_small_size),
        cmocka_unit_test(binary_blocks_at_sampled_large_sizes),
        cmocka_unit_test(halving_doubling_meets_the_bound_at_every_size),
        cmocka_unit_test(pairwise_exchange_meets_the_bound_of_each_collective),
        cmocka_unit_test(a_tree_takes_one_message_for_each_other_rank),
        cmocka_unit_test(a_scan_gives_each_rank_the_tree_of_the_ranks_up_to_it),
        cmocka_unit_test(nested_algorithms_keep_the_tree_of_groups),
        cmocka_unit_test(damage_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
