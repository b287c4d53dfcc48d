/* SPDX-License-Identifier: BSD-3-Clause */
/* Who can reach a group's shared memory. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mca/coll/xhd/node/shared.h"
#include "test/unit/unit.h"

#define PART 4096

TEST(only_the_owner_may_open_it_and_nobody_can_name_it)
{
    struct stat status;
    char own_path[64], name[64];

    umask(0);
    const xhd_invitation_t invitation = xhd_shared_create("/dev/shm", PART);

    assert_int_equal(invitation.error, 0);
    assert_int_equal(fstat(invitation.file, &status), 0);
    assert_int_equal(status.st_uid, geteuid());
    assert_int_equal(status.st_mode & ALLPERMS, S_IRUSR | S_IWUSR);
    assert_int_equal(status.st_nlink, 0);
    assert_int_equal(fcntl(invitation.file, F_GETFD), FD_CLOEXEC);

    snprintf(own_path, sizeof own_path, "/proc/self/fd/%d", invitation.file);
    snprintf(name, sizeof name, "/dev/shm/xhd-test-%d", getpid());
    const int linked = linkat(AT_FDCWD, own_path, AT_FDCWD, name, AT_SYMLINK_FOLLOW);

    unlink(name);
    assert_int_equal(linked, -1);
    close(invitation.file);
}

TEST(a_member_maps_only_the_file_that_was_offered)
{
    xhd_invitation_t invitation = xhd_shared_create("/dev/shm", 2 * PART);
    xhd_shared_t first, second, misled;

    assert_int_equal(xhd_shared_join(&first, &invitation, 0, 2, PART), 0);
    assert_int_equal(xhd_shared_join(&second, &invitation, 1, 2, PART), 0);
    ((volatile char *)first.base)[PART] = 7;
    assert_int_equal(((volatile char *)second.base)[PART], 7);

    invitation.inode++;
    assert_int_equal(xhd_shared_join(&misled, &invitation, 1, 2, PART), ESRCH);
    assert_null(misled.base);
    xhd_shared_settle(&first, false);
    xhd_shared_settle(&second, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_owner_may_open_it_and_nobody_can_name_it),
        cmocka_unit_test(a_member_maps_only_the_file_that_was_offered)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
