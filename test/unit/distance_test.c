/* SPDX-License-Identifier: BSD-3-Clause */
/* How xhd-bench finds and holds a distance, on a simulated pair of cores. */
#include "tools/bench/distance.h"
#include "unit.h"

enum {
    NEAR = 35,
    FAR = 160,
    STRAY = 900
};

struct cores {
    int moves_asleep, moves_at_work, disturbed; /* in percent of the occasions */
    int stray; /* the answers still to come that are far too long */
    uint64_t seed;
    bool far;
    bool shared; /* with work that leaves a probe alone, but nothing longer */
    int runs;
    bool began_far, moved; /* in the last run */
};

static bool happens(struct cores *cores, int percent)
{
    return random_below(&cores->seed, 100) < percent;
}

static double probe(void *context, bool sleep_first)
{
    struct cores *cores = context;
    cores->far ^= sleep_first && happens(cores, cores->moves_asleep);
    if (happens(cores, cores->disturbed) || (cores->shared && !sleep_first)) {
        return 0;
    }
    if (cores->stray > 0) {
        cores->stray--;
        return STRAY;
    }
    return (cores->far ? FAR : NEAR) * (0.9 + random_below(&cores->seed, 21) / 100.0);
}

static void work(void *context)
{
    struct cores *cores = context;
    cores->runs++;
    cores->began_far = cores->far;
    cores->moved = happens(cores, cores->moves_at_work);
    cores->far ^= cores->moved;
}

TEST(the_last_run_is_wholly_at_the_wanted_distance)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct cores cores = {20, 30, 10, 0, .seed = seed << 32, .far = seed % 2};
        distances_t distances = {.probe = probe, .context = &cores};
        assert_int_equal(distance_find(&distances), DISTANCE_HELD);
        assert_in_range(distances.near, NEAR * 0.9, NEAR * 1.1);
        assert_in_range(distances.far, FAR * 0.9, FAR * 1.1);
        for (int size = 0; size < 20; size++) {
            distance_t wanted = size % 2 ? DISTANCE_FAR : DISTANCE_NEAR;
            assert_int_equal(distance_hold(&distances, wanted, work, &cores), DISTANCE_HELD);
            assert_int_equal(cores.began_far, wanted == DISTANCE_FAR);
            assert_false(cores.moved);
        }
    }
}

TEST(cores_that_never_move_have_one_distance_despite_stray_answers)
{
    distances_t distances = {.probe = probe, .context = &(struct cores){.stray = 2}};
    assert_int_equal(distance_find(&distances), DISTANCE_ONLY_ONE);
    assert_in_range(distances.far, NEAR * 0.9, NEAR * 1.1);
}

TEST(a_busy_machine_is_given_up)
{
    struct cores cores = {.moves_asleep = 20, .disturbed = 100};
    distances_t distances = {probe, &cores, NEAR, FAR};
    assert_int_equal(distance_hold(&distances, DISTANCE_NEAR, work, &cores), DISTANCE_BUSY);
    assert_int_equal(cores.runs, 0);
    assert_int_equal(distance_find(&distances), DISTANCE_BUSY);
    cores = (struct cores){.shared = true};
    assert_int_equal(distance_hold(&distances, DISTANCE_NEAR, work, &cores), DISTANCE_BUSY);
}

TEST(a_distance_that_does_not_come_or_does_not_last_is_given_up)
{
    struct cores cores = {0};
    distances_t distances = {probe, &cores, NEAR, FAR};
    assert_int_equal(distance_hold(&distances, DISTANCE_FAR, work, &cores), DISTANCE_UNSTEADY);
    assert_int_equal(cores.runs, 0);
    cores = (struct cores){.moves_asleep = 20, .moves_at_work = 100};
    assert_int_equal(distance_hold(&distances, DISTANCE_FAR, work, &cores), DISTANCE_UNSTEADY);
    assert_true(cores.runs > 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_run_is_wholly_at_the_wanted_distance),
        cmocka_unit_test(cores_that_never_move_have_one_distance_despite_stray_answers),
        cmocka_unit_test(a_busy_machine_is_given_up),
        cmocka_unit_test(a_distance_that_does_not_come_or_does_not_last_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
