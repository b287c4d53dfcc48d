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

/* Eight GPUs, and eight NICs that are called 0 to 7. */
#define PAIR(n) SWITCH(n "0", n "1-" n "f", GPU(n "1") NIC(n "2", n))
static const char eight_nics[] = MACHINE("0x3",
    PACKAGE("0", "0x1", HOST_BRIDGE("00-3f", PAIR("0") PAIR("1") PAIR("2") PAIR("3")))
    PACKAGE("1", "0x2", HOST_BRIDGE("40-7f", PAIR("4") PAIR("5") PAIR("6") PAIR("7"))));
/* clang-format on */

static hwloc_topology_t load(const char *xml)
{
    char path[] = "/tmp/xgdr-topology-XXXXXX";
    const int file = mkstemp(path);

    assert_int_equal(write(file, xml, strlen(xml)), strlen(xml));
    close(file);
    unsetenv("HWLOC_COMPONENTS"); /* with which hwloc would ignore the file */
    setenv("HWLOC_XMLFILE", path, 1);
    hwloc_topology_t topology = xgdr_topology_load();

    unlink(path);
    assert_non_null(topology);
    return topology;
}

/* Spells out the order of the NICs, with a bar after the best. `cores` is a mask. */
static void spell_order(const char *xml, xgdr_origin_t origin, unsigned long cores,
                        const xgdr_nic_t *nics, int count, char *text)
{
    hwloc_topology_t topology = load(xml);
    hwloc_cpuset_t set = hwloc_bitmap_alloc();
    int order[XGDR_MAX_PORTS];

    hwloc_bitmap_from_ulong(set, cores);
    origin.cores = set;
    const int near = xgdr_order_nics(topology, &origin, nics, count, order);

    for (int i = 0; i < count; i++) {
        text += sprintf(text, "%s%s", nics[order[i]].device, i + 1 == near ? "|" : "");
    }
    hwloc_bitmap_free(set);
    hwloc_topology_destroy(topology);
}

/* "x" is a device that hwloc does not know. */
static void assert_order(const char *xml, const char *gpu, unsigned long cores,
                         const char *expected)
{
    static const xgdr_nic_t nics[] = {{"x", 1}, {"d", 1}, {"c", 1}, {"b", 1}, {"a", 1}};
    char found[LENGTH(nics) + 2];

    spell_order(xml, (xgdr_origin_t){.gpu = gpu}, cores, nics, LENGTH(nics), found);
    assert_string_equal(found, expected);
}

TEST(a_gpu_prefers_its_switch_then_its_bridge_then_its_socket)
{
    assert_order(two_sockets, "0000:11:00.0", 0x2, "a|bcdx");
    assert_order(two_sockets, "0000:21:00.0", 0x2, "b|acdx");
    assert_order(two_sockets, "0000:30:00.0", 0x2, "c|badx");
    assert_order(two_sockets, "0000:A0:00.0", 0x1, "d|cbax");
}

TEST(without_a_known_gpu_the_cores_decide)
{
    assert_order(two_sockets, NULL, 0x1, "cba|dx");
    assert_order(two_sockets, NULL, 0x2, "d|cbax");
    assert_order(two_sockets, "0000:77:00.0", 0x1, "cba|dx");
}

TEST(equals_keep_their_order)
{
    assert_order(two_sockets, NULL, 0x3, "dcba|x");
    assert_order(flat, "0000:03:00.0", 0x1, "dcba|x");
}

TEST(a_slower_nic_is_not_among_the_best)
{
    static const xgdr_nic_t nics[] = {{"a", 25}, {"b", 400}, {"c", 100}, {"d", 400}};
    char found[LENGTH(nics) + 2];

    spell_order(flat, (xgdr_origin_t){.rank_on_host = 1, .ranks_on_host = 2}, 0x1, nics,
                LENGTH(nics), found);
    assert_string_equal(found, "db|ca");
}

static void order_eight(const char *gpu, unsigned long cores, int rank, int ranks, char *text)
{
    static const xgdr_nic_t nics[] = {{"0", 1}, {"1", 1}, {"2", 1}, {"3", 1},
                                      {"4", 1}, {"5", 1}, {"6", 1}, {"7", 1}};

    spell_order(eight_nics, (xgdr_origin_t){gpu, NULL, rank, ranks}, cores, nics, LENGTH(nics),
                text);
}

TEST(each_of_eight_gpus_gets_its_own_nic)
{
    for (int rank = 0; rank < 8; rank++) {
        const int gpu = (3 * rank + 1) % 8;
        char bus_id[16], found[10];

        snprintf(bus_id, sizeof bus_id, "0000:%d1:00.0", gpu);
        order_eight(bus_id, 0x1, rank, 8, found);
        assert_int_equal(found[0], '0' + gpu);
        assert_int_equal(found[1], '|');
    }
}

/* The ranks are bound to the sockets in runs, bound to them in turns, or not bound. */
TEST(ranks_without_a_gpu_load_eight_nics_evenly)
{
    for (int ranks = 2; ranks <= 32; ranks *= 2) {
        for (int binding = 0; binding < 3; binding++) {
            int as_first[8] = {0}, as_rail[8] = {0};

            for (int rank = 0; rank < ranks; rank++) {
                const unsigned long cores[] = {1 << 2 * rank / ranks, 1 << rank % 2, 0x3};
                char found[10];

                order_eight(NULL, cores[binding], rank, ranks, found);
                as_first[found[0] - '0']++;
                for (int i = 0; i < XGDR_MAX_RAILS; i++) {
                    assert_true(cores[binding] >> (found[i] - '0') / 4 & 1);
                    as_rail[found[i] - '0']++;
                }
            }
            for (int nic = 0; nic < 8; nic++) {
                assert_in_range(as_first[nic], ranks / 8, (ranks + 7) / 8);
                assert_int_equal(as_rail[nic], ranks * XGDR_MAX_RAILS / 8);
            }
        }
    }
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

/* A list of near ports on one InfiniBand subnet, from their numbers on the host. */
static xgdr_port_list_t near_ports(const char *numbers, uint64_t first_id)
{
    xgdr_port_list_t list = {.count = strlen(numbers)};

    for (size_t i = 0; i < list.count; i++) {
        list.ports[i] = port_in(XGDR_INFINIBAND, 0, first_id + i);
        list.ports[i].number = numbers[i] - '0';
        list.ports[i].is_near = true;
    }
    return list;
}

static int count_stripes(const xgdr_port_list_t *mine, const xgdr_port_list_t *theirs)
{
    xgdr_pair_t pairs[XGDR_MAX_RAILS];
    xhd_reason_t why_not;

    return xgdr_count_stripes(mine, theirs, pairs, xgdr_pair_ports(mine, theirs, pairs, &why_not));
}

TEST(equally_near_ports_pair_with_their_namesakes)
{
    const xgdr_port_list_t mine = near_ports("0123", 1), theirs = near_ports("2301", 5);
    xgdr_pair_t pairs[XGDR_MAX_RAILS];
    xhd_reason_t why_not;

    assert_int_equal(xgdr_pair_ports(&mine, &theirs, pairs, &why_not), 4);
    for (int i = 0; i < 4; i++) {
        assert_int_equal(mine.ports[pairs[i].mine].number, theirs.ports[pairs[i].theirs].number);
    }
}

TEST(only_near_ports_on_one_fabric_are_striped)
{
    xgdr_port_list_t mine = near_ports("0123", 1), theirs = near_ports("4567", 5);

    assert_int_equal(count_stripes(&mine, &theirs), 4);
    theirs.ports[3].is_near = false;
    assert_int_equal(count_stripes(&mine, &theirs), 3);
    mine.ports[0].manager_lid = mine.ports[1].manager_lid = 9;
    assert_int_equal(count_stripes(&mine, &theirs), 2);
    mine.ports[2].is_near = mine.ports[3].is_near = false;
    assert_int_equal(count_stripes(&mine, &theirs), 1);
}

TEST(ports_pair_within_a_partition_that_has_a_full_member)
{
    static const int cases[][3] = {
        {0x8012, 0x8012, 1}, {0x0012, 0x8012, 1}, {0x0012, 0x0012, 0}, {0x8012, 0xffff, 0}};
    xgdr_port_list_t mine = near_ports("0", 1), theirs = near_ports("0", 2);
    xgdr_pair_t pairs[XGDR_MAX_RAILS];
    xhd_reason_t why_not;

    for (size_t i = 0; i < LENGTH(cases); i++) {
        mine.ports[0].pkey = cases[i][0];
        theirs.ports[0].pkey = cases[i][1];
        assert_int_equal(xgdr_pair_ports(&mine, &theirs, pairs, &why_not), cases[i][2]);
    }
    assert_non_null(strstr(why_not.text, "0x8012 here does not admit 0xffff there"));
}

TEST(a_route_is_global_on_roce_and_where_either_port_requires_it)
{
    const xgdr_port_address_t plain = {.network = XGDR_INFINIBAND},
                              roce = {.network = XGDR_ROCE_V1};
    const xgdr_port_address_t demanding = {.network = XGDR_INFINIBAND, .needs_global_route = true};

    assert_false(xgdr_route_is_global(&plain, &plain));
    assert_true(xgdr_route_is_global(&plain, &demanding));
    assert_true(xgdr_route_is_global(&demanding, &plain));
    assert_true(xgdr_route_is_global(&roce, &roce));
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
            lists[i % 2].ports[i / 2].is_near = random_below(&seed, 2);
            lists[i % 2].ports[i / 2].number = random_below(&seed, 3);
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
        cmocka_unit_test(a_slower_nic_is_not_among_the_best),
        cmocka_unit_test(each_of_eight_gpus_gets_its_own_nic),
        cmocka_unit_test(ranks_without_a_gpu_load_eight_nics_evenly),
        cmocka_unit_test(equally_near_ports_pair_with_their_namesakes),
        cmocka_unit_test(only_near_ports_on_one_fabric_are_striped),
        cmocka_unit_test(ports_pair_within_a_partition_that_has_a_full_member),
        cmocka_unit_test(a_route_is_global_on_roce_and_where_either_port_requires_it),
        cmocka_unit_test(a_failure_names_both_gids),
        cmocka_unit_test(both_sides_find_the_same_pairs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
