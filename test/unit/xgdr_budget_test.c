/* SPDX-License-Identifier: BSD-3-Clause */
/* A registration cache's budget, under a cache of equal buffers that drops its oldest first. */
#include "test/unit/unit.h"

#include <string.h>

#include "mca/btl/xgdr/net/budget.h"

#define MOST_BUFFERS 50000

static struct {
    xgdr_budget_t budget;
    uint64_t size, held; /* in buffers */
    uint64_t oldest;     /* buffers are used in turn, so those that it holds follow each other */
    int64_t now, last_use[MOST_BUFFERS];
} cache;

/* Returns the misses of one round. */
static uint64_t use_in_turn(uint64_t buffers)
{
    uint64_t misses = 0;

    for (uint64_t i = 0; i < buffers; i++) {
        if (cache.held < buffers) {
            misses++;
            cache.held++;
            xgdr_budget_note_miss(&cache.budget, 1 + i, cache.now);
        } else {
            cache.oldest = (i + 1) % buffers;
        }
        cache.last_use[i] = cache.now;
        for (; cache.held > xgdr_budget_limit(&cache.budget, cache.size); cache.held--) {
            xgdr_budget_note_drop(&cache.budget, 1 + cache.oldest, 1, cache.last_use[cache.oldest],
                                  cache.now);
            cache.oldest = (cache.oldest + 1) % buffers;
        }
    }
    return misses;
}

static void start(uint64_t size)
{
    memset(&cache, 0, sizeof cache);
    cache.size = size;
}

TEST(buffers_used_in_turn_are_all_kept_by_the_fourth_round)
{
    static const uint64_t counts[] = {4, 5, 65, 100, 1000, 4097, MOST_BUFFERS};

    for (size_t i = 0; i < LENGTH(counts); i++) {
        const uint64_t sizes[] = {1, counts[i] / 2, counts[i] - 1};

        for (size_t j = 0; j < LENGTH(sizes); j++) {
            start(sizes[j]);
            for (int round = 0; round < 3; round++) {
                use_in_turn(counts[i]);
            }
            assert_int_equal(use_in_turn(counts[i]), 0);
            assert_int_equal(xgdr_budget_limit(&cache.budget, cache.size), counts[i]);
        }
    }
}

TEST(buffers_that_come_back_rarely_or_never_stay_within_the_size)
{
    start(10);
    for (int round = 0; round < 5; round++) {
        cache.now += XGDR_LONGEST_IDLE_MS + 1;
        assert_int_equal(use_in_turn(1000), 1000);
        assert_int_equal(cache.held, 10);
    }
}

TEST(a_size_of_0_keeps_nothing)
{
    start(0);
    for (int round = 0; round < 5; round++) {
        assert_int_equal(use_in_turn(4), 4);
    }
}

TEST(the_limit_falls_again_as_idle_buffers_are_dropped)
{
    start(10);
    while (use_in_turn(30) > 0) {
    }
    for (uint64_t dropped = 1; dropped <= 30; dropped++) {
        xgdr_budget_note_drop(&cache.budget, dropped, 1, 0, XGDR_LONGEST_IDLE_MS + 1);
        assert_int_equal(xgdr_budget_limit(&cache.budget, 10), dropped < 20 ? 30 - dropped : 10);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_used_in_turn_are_all_kept_by_the_fourth_round),
        cmocka_unit_test(buffers_that_come_back_rarely_or_never_stay_within_the_size),
        cmocka_unit_test(a_size_of_0_keeps_nothing),
        cmocka_unit_test(the_limit_falls_again_as_idle_buffers_are_dropped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
