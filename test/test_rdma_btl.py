# SPDX-License-Identifier: BSD-3-Clause
"""btl/xgdr as the only transport under pml/ob1, with the stock collectives."""

import re

from harness import KIB, MIB, SANITIZED, TEST_DIR, TRANSPORTS, needs, open_mpi_major
from rdma.guest import (
    SHALLOWEST,
    SHARED_MEMORY,
    SMALL_LIMITS,
    STATS,
    STOCK,
    UNASKED,
    RdmaCase,
    batch,
    on_ends,
    xgdr,
)


def sizes(*limits):
    """The option for sizes on both sides of each limit, whether or not that counts ob1's header."""
    near = [limit + step for limit in limits for step in (-57, -56, -15, -14, -13, 0, 1)]
    return "sizes=" + ",".join(map(str, [0, 1, *near]))


SMALL_SIZES = sizes(256, 4 * KIB) + ",12289,200003"


class BtlCase(RdmaCase):
    def messages(self, words, ranks=2, *, limits=SMALL_LIMITS, **job):
        return self.run_program(f"messages {words}", ranks, mca=STOCK | xgdr(**limits), **job)


class Protocols(BtlCase):
    @batch("sizes", "tiny", "types", "warm", "remap", "trim", "discard", "fork", "one_sided")
    def test_by_get(self, scenarios):
        job = self.messages(f"{scenarios} {SMALL_SIZES}")
        self.assert_counted(job, "inlined")
        if "warm" in scenarios and not SANITIZED:  # under which each transfer registers anew
            self.assertEqual(job.facts("once warm"), [{"allocations": 0}] * 2)
        if "sizes" in scenarios:
            self.assert_counted(job, "reads", "registrations", "copies")

    def ring_by_put(self, scenarios):
        limits = SMALL_LIMITS | {"rendezvous": "put"}
        return self.messages(f"{scenarios} {SMALL_SIZES}", 4, limits=limits, cuda=True, env=STATS)

    @batch("sizes", "types")
    def test_by_put(self, scenarios):
        job = self.ring_by_put(scenarios)
        self.assert_counted(job, "writes", ranks=4)
        self.assert_none_counted(job, "reads")

    def test_put_lets_no_peer_read(self):
        job = self.ring_by_put("sizes types")
        self.assertGreater(job.total("fake-verbs", "remote_writable"), 0)
        self.assertEqual(job.total("fake-verbs", "remote_readable"), 0)

    def test_only_used_peers_are_connected(self):
        self.assertEqual(self.ring_by_put("sizes types").counters("connections"), [2] * 4)

    def copied(self):
        limits = SMALL_LIMITS | {"rendezvous": "copy"}
        return self.messages(f"sizes {SMALL_SIZES}", limits=limits, cuda=True, env=STATS)

    def test_by_copied_fragments(self):
        job = self.copied()
        self.assert_none_counted(job, "reads", "writes")
        self.assertGreater(min(job.counters("copied_bytes")), 200003)

    def test_copies_need_no_remote_access(self):
        job = self.copied()
        self.assertGreater(job.total("fake-verbs", "registrations"), 0)
        for access in "remote_writable", "remote_readable":
            self.assertEqual(job.total("fake-verbs", access), 0, access)

    def defaults(self):
        """Soft-RoCE's longest message is 8 MiB."""
        return self.messages(f"sizes {sizes(16 * KIB)},{8 * MIB + 4099}", limits={})

    def test_default_limits_and_more_than_the_port_takes(self):
        self.assert_counted(self.defaults(), "reads")

    def test_long_messages_are_not_copied(self):
        self.assertLess(max(self.defaults().counters("copied_bytes")), MIB)

    def test_threads(self):
        job = self.messages(f"threads=1 threads {SMALL_SIZES}")
        self.assert_counted(job, "reads", "inlined")

    def test_flood_at_the_smallest_queue_depth(self):
        job = self.messages("flood", limits={}, cuda=True, env=SHALLOWEST)
        self.assert_counted(job, "waits")
        self.assertGreaterEqual(min(job.counters("sends")), 10000)

    def test_few_sends_are_signalled(self):
        job = self.messages("flood rounds=2000", limits={})
        self.assert_counted(job, "signalled")
        self.assertLess(sum(job.counters("signalled")), sum(job.counters("sends")) / 2)

    @batch("ssend", "wildcard", "idup", "nonblocking", "others")
    def test_collectives_and_matching(self, scenarios):
        command = [self.program("job/traffic"), *scenarios.split()]
        job = self.mpirun(3, command, xhd={"node_size": 1})
        self.assert_counted(job, ranks=3)

    if SANITIZED:

        def test_blocks_that_a_sanitizer_unmaps_unseen(self):
            """Without a quarantine, the next block gets new pages at the freed one's address."""
            env = {"ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=0"}
            job = self.mpirun(
                3, [self.program("job/traffic"), "ssend", "idup"], xhd={"node_size": 1}, env=env
            )
            self.assert_counted(job, "registrations", ranks=3)


class Network(BtlCase):
    def unlike_ends(self):
        """rxe2 has the smaller MTU, and an address that nothing routes ahead of its own."""
        self.cable(
            1,
            "ip link set wire2 mtu 1500; ip -4 address flush dev wire2; "
            "ip address add 169.254.0.2/16 dev wire2; ip address add 198.51.100.2/27 dev wire2",
        )

    def across(self):
        self.unlike_ends()
        job = self.messages(f"first_contact sizes {SMALL_SIZES}", 4, rank_env=on_ends(1, 4))
        self.assert_counted(job, "reads", ranks=4)
        return job, job.rails(0)["rxe1"], job.rails(1)["rxe2"]

    def test_gid_is_found_at_another_index_on_each_side(self):
        _, near, far = self.across()
        self.assertEqual((near["gid_index"], far["gid_index"]), ("1", "2"))

    def test_mtu_1024_against_4096(self):
        _, near, far = self.across()
        self.assertEqual((near["mtu"], far["mtu"]), ("4096", "1024"))

    def test_either_side_connects_first_or_both_at_once(self):
        job, *_ = self.across()
        self.assertEqual(job.counters("connections"), [3] * 4)

    def test_peers_share_the_receive_buffers(self):
        job, *_ = self.across()
        growth = [f["pinned"] - f["pinned_before"] for f in job.facts("two more peers")]
        self.assertLess(max(growth), 64 * KIB)

    def two_rails(self):
        self.unlike_ends()
        self.cable(11)
        limits = {"devices": "rxe11, rxe1:1", "max_rails": 2, "mtu": 512, "gid_index": 1}
        job = self.messages("sizes sizes=100,300001,300002,300003", limits=SMALL_LIMITS | limits)
        self.assert_counted(job, "reads")
        return job

    def test_two_ports_are_two_rails(self):
        job = self.two_rails()
        for rank in 0, 1:
            used = {name for name, rail in job.rails(rank).items() if int(rail["work_requests"])}
            self.assertEqual(used, {"rxe11", "rxe1"})

    def test_mtu_can_be_set(self):
        self.assertEqual({rail["mtu"] for rail in self.two_rails().rails(0).values()}, {"512"})

    def test_a_switch_with_a_smaller_mtu_than_both_ports(self):
        """tbf drops long frames in one direction, and netem keeps the sender from noticing."""
        self.cable(
            13,
            "tc qdisc add dev wire13 root handle 1: netem; "
            "tc qdisc add dev wire13 parent 1:1 tbf rate 100mbit burst 1600 limit 100mb",
        )
        job = self.run_program("faults sums", xhd={"node_size": 1}, rank_env=on_ends(13))
        self.assertEqual([facts["first_failure"] for facts in job.facts("outcome")], [-1, -1])
        self.assertEqual(job.column(TRANSPORTS), {"xgdr"})
        for rail in job.rails(0)["rxe13"], job.rails(1)["rxe14"]:
            self.assertEqual((rail["mtu"], rail["path_mtu"]), ("4096", "1024"))

    def slow_and_fast(self, **job):
        """Soft-RoCE takes its speed from the link: a veth has 10 Gbit/s, and a dummy less."""
        self.cable(11)
        mca = UNASKED | xgdr(devices="rxe0,rxe11", max_rails=None)
        job = self.run_program("faults sums", mca=mca, xhd={"node_size": 1}, **job)
        self.assertEqual([facts["first_failure"] for facts in job.facts("outcome")], [-1, -1])
        self.assert_counted(job, "writes")
        return job, {name for name, rail in job.rails(0).items() if int(rail["work_requests"])}

    def test_the_faster_of_two_equally_near_ports_is_used(self):
        self.assertEqual(self.slow_and_fast()[1], {"rxe11"})

    def test_a_fatal_event_drops_a_rail_that_nothing_uses(self):
        job, used = self.slow_and_fast(cuda=True, env={"FAKE_VERBS_FATAL": "rxe0"})
        self.assertEqual(used, {"rxe11"})
        self.assertIn("port rxe0:1 has failed", job.xgdr_notes(0))

    @needs(lambda: open_mpi_major() < 6)  # whose jobs hang on these two hosts, even over TCP
    @batch("sizes", "discard", "one_sided")
    def test_two_hosts(self, scenarios):
        """Open MPI adds a peer on another host only at first use, or when it calls first."""
        self.prepare()
        mca = xgdr(**SMALL_LIMITS) | {
            "btl": "self,vader,xgdr",
            "coll_xhd_link": None,
            "plm_rsh_agent": TEST_DIR / "rdma" / "launch-agent",
            "if_base_do_not_resolve": 1,
        }
        hosts = ["--host", "localhost:2,beta:1"]
        job = self.run_program(f"messages {scenarios} {SMALL_SIZES}", 3, mca=mca, options=hosts)
        self.assert_counted(job, ranks=3)
        if "discard" in scenarios:
            self.assert_took(job, "host slices+halving-doubling shm+xgdr reduce-on-host")

    def test_one_percent_loss(self):
        self.cable(3, "for n in 3 4; do tc qdisc add dev wire$n root netem loss 1%; done")
        job = self.run_program(
            f"messages sizes flood discard rounds=1000 {SMALL_SIZES}",
            mca=xgdr(timeout=14, **SMALL_LIMITS),
            xhd={"node_size": 1},
            rank_env=on_ends(3),
        )
        self.assert_counted(job, "reads", "writes")
        self.assert_paths(job, "host halving-doubling xgdr reduce-on-host")
        queues = self.execute(["/sbin/tc", "-s", "qdisc", "show", "dev", "wire3"])
        self.assertGreater(int(re.search(r"dropped (\d+)", queues.stdout)[1]), 0)


class Selection(BtlCase):
    def test_carries_nothing_unless_asked(self):
        # Without shared memory, xgdr would be ob1's first choice.
        mca = STOCK | {"btl": UNASKED["btl"].replace("tcp", SHARED_MEMORY)}
        job = self.run_program("messages sizes", mca=mca, cuda=True, env=STATS)
        self.assertNotIn("xgdr", job.stderr)
        self.assertEqual(job.total("fake-verbs", "registrations"), 0)

    def test_names_a_device_that_is_not_there(self):
        job = self.messages("sizes", limits={"devices": "mlx9_9"}, check=False)
        self.assertNotEqual(job.status, 0)
        self.assertRegex(job.stderr, "btl/xgdr: .*(mlx9_9|btl_xgdr_devices)")

    def test_names_a_bad_setting(self):
        job = self.messages("sizes", 1, limits={"mtu": 1000}, check=False)
        self.assertNotEqual(job.status, 0)
        self.assertRegex(job.stderr, "btl_xgdr_mtu.*1000.*4096")
