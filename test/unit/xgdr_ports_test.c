/* SPDX-License-Identifier: BSD-3-Clause */
/* The choice of ports: the nearest by hwloc, on topologies in XML, and their pairing with a peer's.
 */
#include "test/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/btl/xgdr/net/address.h"
#include "mca/btl/xgdr/net/affinity.h"

/* clang-format off */
#define SETS(cpus, nodes) \
    " cpuset=\"" cpus "\" complete_cpuset=\"" cpus "\"" \
    " nodeset=\"" nodes "\" complete_nodeset=\"" nodes "\""
#define MACHINE(set, inside) \
    "<?xml version=\"1.0\"?>\n<topology version=\"2.0\">" \
    "<object type=\"Machine\" os_index=\"0\"" SETS(set, set) ">" inside "</object></topology>"
#define PACKAGE(index, set, inside) \
    "<object type=\"Package\" os_index=\"" index "\"" SETS(set, set) ">" \
    "<object type=\"NUMANode\" os_index=\"" index "\"" SETS(set, set) "/>" \
    "<object type=\"PU\" os_index=\"" index "\"" SETS(set, set) "/>" inside "</object>"
#define PCI(bus, class) \
    " pci_busid=\"0000:" bus ":00.0\" pci_type=\"" class " [0000:0000] [0000:0000] 00\""
#define HOST_BRIDGE(buses, inside) \
    "<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" bridge_pci=\"0000:[" buses "]\">" \
    inside "</object>"
#define SWITCH(bus, buses, inside) \
    "<object type=\"Bridge\" bridge_type=\"1-1\" depth=\"1\" bridge_pci=\"0000:[" buses "]\"" \
    PCI(bus, "0604") ">" inside "</object>"
#define GPU(bus) "<object type=\"PCIDev\"" PCI(bus, "0302") "/>"
#define NIC(bus, name) \
    "<object type=\"PCIDev\"" PCI(bus, "0207") ">" \
    "<object type=\"OSDev\" name=\"" name "\" osdev_type=\"3\"/></object>"

static const char two_sockets[] = MACHINE("0x3",
    PACKAGE("0", "0x1",
        HOST_BRIDGE("10-2f",
            SWITCH("10", "11-1f", GPU("11") NIC("12", "a"))
            SWITCH("20", "21-2f", GPU("21") NIC("22", "b")))
        HOST_BRIDGE("30-3f", GPU("30") NIC("31", "c")))
    PACKAGE("1", "0x2",
        HOST_BRIDGE("80-8f", NIC("80", "d"))
        HOST_BRIDGE("a0-af", GPU("a0"))));

/* As a virtual machine shows it. */
static const char flat[] = MACHINE("0x1",
    PACKAGE("0", "0x1",
        HOST_BRIDGE("00-0f", NIC("01", "a") NIC("02", "b") GPU("03") NIC("04", "c") NIC("05", "d"))));
/* clang-format on */

/* "x" is a device that hwloc does not know. `cores` is a mask. */
static void assert_order(const char *xml, const char *gpu, unsigned long cores,
                         const char *expected)
{
    static const char *const devices[] = {"x", "d", "c", "b", "a"};
    char path[] = "/tmp/xgdr-topology-XXXXXX", found[LENGTH(devices) + 1] = "";
    int order[LENGTH(devices)];
    const int file = mkstemp(path);

    assert_int_equal(write(file, xml, strlen(xml)), strlen(xml));
    close(file);
    unsetenv("HWLOC_COMPONENTS"); /* with which hwloc would ignore the file */
    setenv("HWLOC_XMLFILE", path, 1);
    hwloc_topology_t topology = xgdr_topology_load();
    hwloc_cpuset_t set = hwloc_bitmap_alloc();

    unlink(path);
    assert_non_null(topology);
    hwloc_bitmap_from_ulong(set, cores);
    xgdr_order_by_distance(topology, gpu, set, devices, LENGTH(devices), order);
    for (size_t i = 0; i < LENGTH(devices); i++) {
        found[i] = devices[order[i]][0];
    }
    hwloc_bitmap_free(set);
    hwloc_topology_destroy(topology);
    assert_string_equal(found, expected);
}

TEST(a_gpu_prefers_its_switch_then_its_bridge_then_its_socket)
{
    assert_order(two_sockets, "0000:11:00.0", 0x2, "abcdx");
    assert_order(two_sockets, "0000:21:00.0", 0x2, "bacdx");
    assert_order(two_sockets, "0000:30:00.0", 0x2, "cbadx");
    assert_order(two_sockets, "0000:A0:00.0", 0x1, "dcbax");
}

TEST(without_a_known_gpu_the_cores_decide)
{
    assert_order(two_sockets, NULL, 0x1, "cbadx");
    assert_order(two_sockets, NULL, 0x2, "dcbax");
    assert_order(two_sockets, "0000:77:00.0", 0x1, "cbadx");
}

TEST(equals_keep_their_order)
{
    assert_order(two_sockets, NULL, 0x3, "dcbax");
    assert_order(flat, "0000:03:00.0", 0x1, "dcbax");
}

static xgdr_port_address_t port_in(xgdr_network_t network, int subnet, uint64_t id)
{
    return (xgdr_port_address_t){
        .id = id, .gid = {[7] = subnet, [15] = id}, .pkey = 0xffff, .network = network};
}

TEST(a_shared_subnet_beats_nearness)
{
    const xgdr_port_list_t mine = {2,
                                   {port_in(XGDR_ROCE_IPV4, 1, 1), port_in(XGDR_ROCE_IPV4, 2, 2)}};
    const xgdr_port_list_t theirs = {1, {port_in(XGDR_ROCE_IPV4, 2, 3)}};
    xgdr_pair_t pairs[XGDR_MAX_RAILS];
    xhd_reason_t why_not;

    assert_int_equal(xgdr_pair_ports(&mine, &theirs, pairs, &why_not), 1);
    assert_int_equal(pairs[0].mine, 1);
}

TEST(fabrics_with_one_prefix_are_told_apart_by_their_managers)
{
    xgdr_port_list_t mine = {2, {port_in(XGDR_INFINIBAND, 0, 1), port_in(XGDR_INFINIBAND, 0, 2)}};
    xgdr_port_list_t theirs = {2, {port_in(XGDR_INFINIBAND, 0, 3), port_in(XGDR_INFINIBAND, 0, 4)}};
    xgdr_pair_t pairs[XGDR_MAX_RAILS];
    xhd_reason_t why_not;

    mine.ports[0].manager_lid = theirs.ports[1].manager_lid = 1;
    mine.ports[1].manager_lid = theirs.ports[0].manager_lid = 7;
    assert_int_equal(xgdr_pair_ports(&mine, &theirs, pairs, &why_not), 2);
    assert_int_equal(pairs[0].theirs, 1 - pairs[0].mine);
    assert_int_equal(pairs[1].theirs, 1 - pairs[1].mine);

    mine.count = theirs.count = 1;
    assert_int_equal(xgdr_pair_ports(&mine, &theirs, pairs, &why_not), 1);
}

TEST(a_failure_names_both_gids)
{
    const xgdr_port_list_t mine = {1, {port_in(XGDR_INFINIBAND, 1, 1)}};
    const xgdr_port_list_t theirs = {1, {port_in(XGDR_INFINIBAND, 2, 2)}};
    xgdr_pair_t pairs[XGDR_MAX_RAILS];
    xhd_reason_t why_not;

    assert_int_equal(xgdr_pair_ports(&mine, &theirs, pairs, &why_not), 0);
    assert_non_null(strstr(why_not.text, "(::1:0:0:0:1) here"));
    assert_non_null(strstr(why_not.text, "(::2:0:0:0:2) there"));
}

TEST(both_sides_find_the_same_pairs)
{
    for (uint64_t round = 0, seed = 0; round < 10000; round++) {
        xgdr_port_list_t lists[2];
        xgdr_pair_t pairs[2][XGDR_MAX_RAILS];
        xhd_reason_t why_not;

        for (int i = 0; i < 2 * XGDR_MAX_RAILS; i++) {
            const xgdr_network_t network =
                random_below(&seed, 2) ? XGDR_ROCE_IPV4 : XGDR_INFINIBAND;
            const int subnet = random_below(&seed, 3);

            lists[i % 2].count = 1 + random_below(&seed, XGDR_MAX_RAILS);
            lists[i % 2].ports[i / 2] = port_in(network, subnet, scramble(seed));
            lists[i % 2].ports[i / 2].manager_lid = random_below(&seed, 2);
        }
        const int count = xgdr_pair_ports(&lists[0], &lists[1], pairs[0], &why_not);

        assert_int_equal(xgdr_pair_ports(&lists[1], &lists[0], pairs[1], &why_not), count);
        for (int i = 0; i < count; i++) {
            assert_int_equal(pairs[0][i].mine, pairs[1][i].theirs);
            assert_int_equal(pairs[0][i].theirs, pairs[1][i].mine);
            assert_int_equal(lists[0].ports[pairs[0][i].mine].network,
                             lists[1].ports[pairs[0][i].theirs].network);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_prefers_its_switch_then_its_bridge_then_its_socket),
        cmocka_unit_test(without_a_known_gpu_the_cores_decide),
        cmocka_unit_test(equals_keep_their_order),
        cmocka_unit_test(a_shared_subnet_beats_nearness),
        cmocka_unit_test(fabrics_with_one_prefix_are_told_apart_by_their_managers),
        cmocka_unit_test(a_failure_names_both_gids),
        cmocka_unit_test(both_sides_find_the_same_pairs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
