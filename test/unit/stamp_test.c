/* SPDX-License-Identifier: BSD-3-Clause */
/* Stamps: what they tell apart, and their order, also where the call's number wraps. */
#include "mca/coll/xhd/sequence/sequence.h"
#include "test/unit/unit.h"

#define WRAP (UINT64_C(1) << (64 - XHD_DIGEST_BITS))
#define CALLS 8

static xhd_sequence_t after(uint64_t calls)
{
    return (xhd_sequence_t){.calls = calls, .stamp = calls << XHD_DIGEST_BITS};
}

TEST(stamps_are_ordered_across_the_wrap)
{
    static const uint64_t starts[] = {0, WRAP / 2 - CALLS / 2, WRAP - CALLS / 2, 5 * WRAP - 1};

    for (size_t start = 0; start < LENGTH(starts); start++) {
        xhd_sequence_t sequences[CALLS];

        for (int i = 0; i < CALLS; i++) {
            sequences[i] = i > 0 ? sequences[i - 1] : after(starts[start]);
            xhd_sequence_begin_call(&sequences[i], scramble(i));
        }
        for (int i = 0; i < CALLS * CALLS; i++) {
            const int theirs = i / CALLS, ours = i % CALLS;
            const xhd_stamp_t stamp = sequences[theirs].stamp;

            assert_int_equal(xhd_calls_ahead(stamp, sequences[ours].stamp), theirs - ours);
            assert_int_equal(xhd_contradicts(stamp, &sequences[ours]), theirs < ours);
            assert_int_equal(xhd_contradicts(stamp ^ 1, &sequences[ours]), theirs <= ours);
        }
    }
}

TEST(the_order_holds_for_half_of_the_numbers)
{
    const int64_t most = WRAP / 2 - 1;
    const xhd_stamp_t early = after(WRAP - 5).stamp | XHD_DIGEST_MASK;
    const xhd_stamp_t late = after(WRAP - 5 + most).stamp;

    assert_int_equal(xhd_calls_ahead(late, early), most);
    assert_int_equal(xhd_calls_ahead(early, late), -most);
}

static void assert_apart_for_good(xhd_sequence_t one, xhd_sequence_t other)
{
    for (int i = 0; i < 100; i++) {
        xhd_sequence_begin_call(&one, scramble(i));
        xhd_sequence_begin_call(&other, scramble(i));
        assert_int_not_equal(one.stamp, other.stamp);
    }
}

TEST(one_differing_call_shows_in_all_later_stamps)
{
    for (int bit = 0; bit < XHD_DIGEST_BITS; bit++) {
        xhd_sequence_t one = after(WRAP - 50), other = one;

        xhd_sequence_begin_call(&one, xhd_digest(xhd_digest(0, 4), 7));
        xhd_sequence_begin_call(&other, xhd_digest(xhd_digest(0, 4 + (UINT64_C(1) << bit)), 7));
        assert_true(xhd_contradicts(one.stamp, &other));
        assert_apart_for_good(one, other);
    }
}

TEST(an_empty_call_has_no_stamp_but_shows_in_later_ones)
{
    xhd_sequence_t one = after(3), other = one, same = one;

    /* Each rank has one empty call and one that is not, but in another order. */
    xhd_sequence_skip_call(&one, 0);
    assert_int_equal(one.stamp, other.stamp);
    assert_apart_for_good(one, other);
    xhd_sequence_begin_call(&one, 9);
    xhd_sequence_begin_call(&other, 9);
    xhd_sequence_skip_call(&other, 0);
    assert_apart_for_good(one, other);

    xhd_sequence_skip_call(&same, 0);
    xhd_sequence_begin_call(&same, 9);
    assert_int_equal(same.stamp, one.stamp);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stamps_are_ordered_across_the_wrap),
        cmocka_unit_test(the_order_holds_for_half_of_the_numbers),
        cmocka_unit_test(one_differing_call_shows_in_all_later_stamps),
        cmocka_unit_test(an_empty_call_has_no_stamp_but_shows_in_later_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
