/* SPDX-License-Identifier: BSD-3-Clause */
/* Who can reach a group's shared memory, what is left of it, and how much of it a process takes. */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mca/coll/xhd/node/shared.h"
#include "test/unit/unit.h"

#define PAGE 4096
#define MOST_SEGMENTS 64

void xhd_explain(xhd_reason_t *reason, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason->text, sizeof reason->text, format, arguments);
    va_end(arguments);
}

static xhd_shared_t one_of_two(int rank)
{
    return (xhd_shared_t){.part_bytes = PAGE, .rank = rank, .ranks = 2, .ranks_on_node = 2};
}

TEST(only_the_owner_may_attach_it_and_nothing_is_left_behind)
{
    xhd_shared_t shared = one_of_two(0);
    xhd_shared_key_t key;
    xhd_reason_t why_not;
    struct shmid_ds status;

    assert_true(xhd_shared_create(&shared, &key, &why_not));
    assert_int_equal(shmctl((int)key.id, IPC_STAT, &status), 0);
    assert_int_equal(status.shm_perm.uid, geteuid());
    assert_int_equal(status.shm_perm.mode & ACCESSPERMS, S_IRUSR | S_IWUSR);
    assert_true(status.shm_perm.mode & SHM_DEST);
    xhd_shared_close(&shared);
    assert_null(shared.base);
    assert_int_equal(shmctl((int)key.id, IPC_STAT, &status), -1);
}

TEST(a_rank_attaches_only_the_segment_that_was_offered)
{
    xhd_shared_t first = one_of_two(0), second = one_of_two(1), longer = one_of_two(1);
    xhd_shared_key_t key;
    xhd_reason_t why_not;

    assert_true(xhd_shared_create(&first, &key, &why_not));
    first.base[0] = 7;

    longer.part_bytes *= 2;
    assert_false(xhd_shared_attach(&longer, &key, &why_not));
    assert_null(longer.base);

    first.base[PAGE] = 8;
    assert_false(xhd_shared_attach(&second, &(xhd_shared_key_t){key.id, key.cookie ^ 2}, &why_not));
    assert_non_null(strstr(why_not.text, "IPC namespaces"));
    assert_null(second.base);
    assert_int_equal(first.base[PAGE], 8);

    assert_true(xhd_shared_attach(&second, &key, &why_not));
    assert_int_equal(second.base[0], 7);
    xhd_shared_close(&first);
    xhd_shared_close(&second);
    assert_false(xhd_shared_attach(&second, &key, &why_not));
}

/* Twice, since closing a segment, or failing to attach one, must give its share back. */
static void check_budget(xhd_shared_t shape, int expected, const char *name)
{
    for (int pass = 0; pass < 2; pass++) {
        xhd_shared_t segments[MOST_SEGMENTS], other = shape;
        xhd_shared_key_t key = {0};
        xhd_reason_t why_not;
        int count = 0;

        for (; count < MOST_SEGMENTS; count++) {
            segments[count] = shape;
            if (!xhd_shared_create(&segments[count], &key, &why_not)) {
                break;
            }
            assert_false(
                xhd_shared_attach(&other, &(xhd_shared_key_t){key.id, ~key.cookie}, &why_not));
        }
        assert_int_equal(count, expected);
        assert_non_null(strstr(why_not.text, name));
        assert_false(xhd_shared_attach(&other, &key, &why_not));
        assert_non_null(strstr(why_not.text, name));
        while (count > 0) {
            xhd_shared_close(&segments[--count]);
        }
    }
}

TEST(a_rank_keeps_to_its_bytes)
{
    check_budget((xhd_shared_t){XHD_SHARED_BYTES_PER_RANK / 4 - PAGE, 0, 2, 2, .base = NULL}, 4,
                 "budget of shared memory is");
}

/* If each of the node's 128 pairs of ranks does the same, they reach the node's number. */
TEST(a_rank_keeps_to_its_share_of_the_segments)
{
    check_budget((xhd_shared_t){PAGE, 0, 2, 256, .base = NULL}, XHD_SHARED_SEGMENTS_PER_NODE / 128,
                 "budget of shared memory segments");
}

/* The limit is far above what the process has mapped, unless a sanitizer has mapped its shadow. */
TEST(a_rank_keeps_to_its_share_of_the_address_space)
{
#ifdef __SANITIZE_ADDRESS__
    skip();
#endif
    const size_t ranks = 1024, part_bytes = 16 * (size_t)PAGE;
    struct rlimit before;

    assert_int_equal(getrlimit(RLIMIT_AS, &before), 0);
    const struct rlimit limit = {3 * (ranks * part_bytes + PAGE) * XHD_SHARE_OF_ADDRESS_SPACE,
                                 before.rlim_max};

    assert_int_equal(setrlimit(RLIMIT_AS, &limit), 0);
    check_budget((xhd_shared_t){part_bytes, 0, (int)ranks, (int)ranks, .base = NULL}, 3,
                 "ulimit -v");
    assert_int_equal(setrlimit(RLIMIT_AS, &before), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_owner_may_attach_it_and_nothing_is_left_behind),
        cmocka_unit_test(a_rank_attaches_only_the_segment_that_was_offered),
        cmocka_unit_test(a_rank_keeps_to_its_bytes),
        cmocka_unit_test(a_rank_keeps_to_its_share_of_the_segments),
        cmocka_unit_test(a_rank_keeps_to_its_share_of_the_address_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
