/* SPDX-License-Identifier: BSD-3-Clause */
/* The search for a site's partition key, service level and traffic class. */
#include "test/unit/unit.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mca/btl/xgdr/base/settings.h"
#include "mca/btl/xgdr/net/site.h"

#define ENTRIES 4

static uint16_t read_entry(const void *entries, int index)
{
    assert_in_range(index, 0, ENTRIES - 1);
    return ((const uint16_t *)entries)[index];
}

static int find(const uint16_t entries[ENTRIES], int64_t parameter, bool is_infiniband)
{
    return xgdr_find_pkey(&(xgdr_pkey_table_t){ENTRIES, read_entry, entries, is_infiniband},
                          parameter);
}

TEST(full_membership_beats_an_earlier_limited_one)
{
    unsetenv("UCX_IB_PKEY");
    assert_int_equal(find((uint16_t[]){0xffff, 0x8012, 0, 0}, XGDR_AUTO, true), 0);
    assert_int_equal(find((uint16_t[]){0x7fff, 0x8000, 0x8012, 0x8013}, XGDR_AUTO, true), 2);
    assert_int_equal(find((uint16_t[]){0, 0x0012, 0x7fff, 0}, XGDR_AUTO, true), 1);
    assert_int_equal(find((uint16_t[]){0, 0x8000, 0, 0}, XGDR_AUTO, true), -1);
}

TEST(a_named_partition_is_found_at_any_index)
{
    static const uint16_t entries[] = {0xffff, 0x0012, 0x8013, 0x8012};

    setenv("UCX_IB_PKEY", "0x13", 1);
    assert_int_equal(find(entries, XGDR_AUTO, true), 2);
    assert_int_equal(find(entries, XGDR_AUTO, false), 0);
    assert_int_equal(find(entries, 0x0012, true), 3);
    assert_int_equal(find(entries, 0x8012, true), 3);
    assert_int_equal(find(entries, 0x8014, true), -1);
    setenv("UCX_IB_PKEY", "auto", 1);
    assert_int_equal(find(entries, XGDR_AUTO, true), 0);
}

TEST(the_service_level_comes_from_the_parameter_then_ucx_then_nccl)
{
    unsetenv("NCCL_IB_SL");
    setenv("UCX_IB_SL", "16", 1);
    assert_int_equal(xgdr_find_service_level(XGDR_AUTO), 0);
    setenv("NCCL_IB_SL", "3", 1);
    assert_int_equal(xgdr_find_service_level(XGDR_AUTO), 3);
    setenv("UCX_IB_SL", "5", 1);
    assert_int_equal(xgdr_find_service_level(XGDR_AUTO), 5);
    assert_int_equal(xgdr_find_service_level(0), 0);
}

/* Makes the folders on the way too. */
static void write_file(char *path, const char *text)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    FILE *file = fopen(path, "w");

    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void remove_up_to(char *path, const char *root)
{
    for (; strlen(path) > strlen(root); *strrchr(path, '/') = '\0') {
        assert_int_equal(remove(path), 0);
    }
}

TEST(the_traffic_class_comes_from_the_environment_then_the_kernel)
{
    char root[] = "/tmp/xgdr-sysfs-XXXXXX", of_cm[PATH_MAX], of_driver[PATH_MAX];

    assert_non_null(mkdtemp(root));
    snprintf(of_cm, PATH_MAX, "%s/kernel/config/rdma_cm/mlx5_3/ports/2/default_roce_tos", root);
    snprintf(of_driver, PATH_MAX, "%s/class/infiniband/mlx5_3/tc/2/traffic_class", root);
    unsetenv("NCCL_IB_TC");
    setenv("UCX_IB_TRAFFIC_CLASS", "auto", 1);
    write_file(of_cm, "96\n");
    write_file(of_driver, "");
    assert_int_equal(xgdr_find_traffic_class(XGDR_AUTO, root, "mlx5_3", 2), 96);
    write_file(of_driver, "Global tclass=106\n");
    assert_int_equal(xgdr_find_traffic_class(XGDR_AUTO, root, "mlx5_3", 2), 106);
    assert_int_equal(xgdr_find_traffic_class(XGDR_AUTO, root, "mlx5_3", 1), 0);
    setenv("NCCL_IB_TC", "160", 1);
    assert_int_equal(xgdr_find_traffic_class(XGDR_AUTO, root, "mlx5_3", 2), 160);
    setenv("UCX_IB_TRAFFIC_CLASS", "41", 1);
    assert_int_equal(xgdr_find_traffic_class(XGDR_AUTO, root, "mlx5_3", 2), 41);
    assert_int_equal(xgdr_find_traffic_class(0, root, "mlx5_3", 2), 0);
    remove_up_to(of_cm, root);
    remove_up_to(of_driver, root);
    rmdir(root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(full_membership_beats_an_earlier_limited_one),
        cmocka_unit_test(a_named_partition_is_found_at_any_index),
        cmocka_unit_test(the_service_level_comes_from_the_parameter_then_ucx_then_nccl),
        cmocka_unit_test(the_traffic_class_comes_from_the_environment_then_the_kernel),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
