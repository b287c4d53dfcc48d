# SPDX-License-Identifier: BSD-3-Clause
"""What xgdr does for a real fabric: several NICs, a site's settings, loads, tools/fabric-check."""

import re

from harness import KIB, MIB, OVER_UCX, SOURCE, TEST_DIR, TRANSPORTS, unsanitized
from rdma.guest import (
    SHARED_MEMORY,
    SMALL_LIMITS,
    STATS,
    STOCK,
    UNASKED,
    RdmaCase,
    batch,
    xgdr,
)
from sweeps import for_each

ROUNDS, BYTES = 16, 256 * KIB
TWO_CABLES = {
    0: {"OMPI_MCA_btl_xgdr_devices": "rxe11,rxe15"},
    1: {"OMPI_MCA_btl_xgdr_devices": "rxe12,rxe16"},
}
ALL_RAILS = UNASKED | xgdr(max_rails=None)


def topology(*nics):
    """hwloc's XML for a host on which the stand-in's n-th GPU shares a bridge with the n-th NIC."""
    sets = " ".join(
        f'{whole}{kind}set="0x1"' for kind in ("cpu", "node") for whole in ("", "complete_")
    )

    def device(bus, number, kind, inside=""):
        return (
            f'<object type="PCIDev" pci_busid="0000:{bus:x}:0{number}.0" '
            f'pci_type="{kind} [0000:0000] [0000:0000] 00">{inside}</object>'
        )

    bridges = "".join(
        f'<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{bus:x}-{bus:x}]">'
        + device(bus, 0, "0302")
        + device(bus, 1, "0207", f'<object type="OSDev" name="{nic}" osdev_type="3"/>')
        + "</object>"
        for bus, nic in enumerate(nics, 0x40)
    )
    leaves = "".join(f'<object type="{kind}" os_index="0" {sets}/>' for kind in ("NUMANode", "PU"))
    return (
        '<?xml version="1.0"?>\n<topology version="2.0">'
        f'<object type="Machine" os_index="0" {sets}>{leaves}{bridges}</object></topology>'
    )


class FabricCase(RdmaCase):
    def sums(self, options="", *, size=BYTES, rounds=ROUNDS, first="", mca=UNASKED, **job):
        """Each rank sends the vector's length in each call, and every result is checked."""
        xhd = {"node_size": 1, "device_threshold": 0, "segment_size": "256k"}
        words = f"loads {first} sums_in_turn {options} rounds={rounds} bytes={size}"
        job = self.run_program(words, mca=mca, xhd=xhd, **job)
        self.assert_counted(job, "writes")
        self.assertLessEqual(job.column(TRANSPORTS), {"xgdr", "xgdr-staged"})
        return job

    def shares(self, job, rank):
        """{device: its share of what the rank has sent}."""
        sent = {name: int(rail["bytes"]) for name, rail in job.rails(rank).items()}
        self.assertAlmostEqual(sum(sent.values()) / (ROUNDS * BYTES), 1, delta=0.05)
        return {name: part / sum(sent.values()) for name, part in sent.items()}


class Rails(FabricCase):
    def setUp(self):
        self.cable(11)
        self.cable(15)

    @for_each(
        {
            "host": ("host", {}, "registrations"),
            "device": ("device", {"FAKE_CUDA_FLUSH": "read"}, "direct_bytes"),
            "staged": ("device", {"FAKE_CUDA_GPUDIRECT": "none"}, "staged_bytes"),
        }
    )
    def test_two_devices_on_each_side_carry_half_each(self, memory, env, counter):
        job = {"mca": ALL_RAILS, "rank_env": TWO_CABLES, "cuda": memory == "device", "env": env}
        job = self.sums(f"memory={memory}", **job)
        self.assert_counted(job, counter)
        self.assertEqual(any(job.counters("staged_bytes")), counter == "staged_bytes")
        for rank in 0, 1:
            shares = self.shares(job, rank)
            self.assertEqual(len(shares), 2)
            for share in shares.values():
                self.assertAlmostEqual(share, 0.5, delta=0.1)

    @batch("flood", "on_the_spot", "late_queue", "other_lengths", "broken_channel", "events")
    def test_striped_queues(self, scenarios):
        mca = STOCK | ALL_RAILS | xgdr(**SMALL_LIMITS)
        job = {"rank_env": TWO_CABLES, "cuda": True, "env": {"FAKE_CUDA_FLUSH": "read"}}
        job = self.run_program(f"queues {scenarios} rounds=2000", mca=mca, **job)
        self.assert_counted(job)
        if "flood" in scenarios:
            self.assertGreater(min(int(rail["bytes"]) for rail in job.rails(0).values()), 64 * KIB)

    def test_a_stripe_that_cannot_connect_is_left_out(self):
        """Each rail makes a queue pair for datagrams, and the third is the queue's own."""
        ends = TWO_CABLES | {1: TWO_CABLES[1] | {"FAKE_CUDA_FAIL": "ibv_create_qp:4"}}
        job = self.sums(mca=ALL_RAILS, rank_env=ends, cuda=True)
        self.assertEqual(sorted(self.shares(job, 0).values()), [0, 1])

    def test_a_cut_stripe_fails_the_call_on_both_ranks(self):
        """One cable carries the queue's own connection, and the other only chunks."""
        mca = ALL_RAILS | xgdr(timeout=15, keepalive=1, connect_timeout=2)
        for wire in "wire12", "wire16":
            words = f"faults sums count={MIB // 4} cut={wire}"
            try:
                job = self.run_program(words, mca=mca, xhd={"node_size": 1}, rank_env=TWO_CABLES)
            finally:
                self.execute(["sh", "-c", f"/sbin/ip link set {wire} up && sleep 2"])
            self.last_process = job
            self.assertEqual([facts["first_failure"] for facts in job.facts("outcome")], [2, 2])
            self.assert_loss_is_named(job)

    def test_ranks_of_a_host_take_different_ones_of_equally_near_devices(self):
        job = self.sums(mca=UNASKED | xgdr(devices="rxe11,rxe12", max_rails=1))
        self.assertEqual(sorted([*job.rails(0), *job.rails(1)]), ["rxe11", "rxe12"])

    @for_each({"first": (0, "rxe11"), "second": (1, "rxe0")})
    def test_a_gpu_that_is_chosen_late_gets_its_nic(self, gpu, nic):
        """Without a GPU both are equally near, and rxe11 is the faster."""
        file = self.scratch() / "topology.xml"
        file.write_text(topology("rxe11", "rxe0"))
        host = {"HWLOC_COMPONENTS": "xml,stop", "HWLOC_XMLFILE": file}
        job = self.sums(
            f"memory=device@{gpu}",
            first="on_the_host",
            mca=UNASKED | xgdr(devices="rxe0,rxe11", max_rails=1),
            rank_env={0: host, 1: host},
            cuda=True,
        )
        self.assert_none_counted(job, "staged_bytes")
        for rank in 0, 1:
            self.assertEqual(next(iter(job.rails(rank))), "rxe11")
            self.assertGreater(self.shares(job, rank)[nic], 0.8)


class Site(FabricCase):
    def connection(self, env, **parameters):
        """What rank 0 reports of its rail, and what it has told the device."""
        self.prepare()
        mca = UNASKED | xgdr(**parameters)
        job = self.sums(rounds=1, mca=mca, cuda=True, env=STATS | env)
        return job.rails(0)["rxe0"], job.facts("fake-verbs")[0]

    def found(self):
        env = {"FAKE_VERBS_PKEY_INDEX": 3, "NCCL_IB_TC": 106, "UCX_IB_SL": 5}
        return self.connection(env)

    def test_partition_class_and_level_are_found(self):
        rail, told = self.found()
        self.assertEqual((rail["pkey"], rail["pkey_index"]), ("0x8012", "3"))
        self.assertEqual((rail["traffic_class"], rail["service_level"]), ("106", "5"))
        self.assertEqual((told["traffic_class"], told["service_level"]), (106, 5))

    def test_retries_outlast_25_s_of_congestion_and_still_end(self):
        _, told = self.found()
        self.assertGreater(4.096e-6 * 2 ** told["timeout"] * (told["retries"] + 1), 25)
        self.assertLess(told["retries"], 7)

    def test_parameters_override_them(self):
        env = {"NCCL_IB_TC": 106, "UCX_IB_SL": 5}
        rail, told = self.connection(env, traffic_class=0, service_level=2, pkey="0x7fff")
        self.assertEqual((told["traffic_class"], told["service_level"]), (0, 2))
        self.assertEqual(rail["pkey"], "0xffff")

    def test_a_partition_that_the_port_lacks_is_named(self):
        job = self.run_program("messages sizes", 1, mca=STOCK | xgdr(pkey="0x7abc"), check=False)
        self.assertRegex(job.stderr, "btl/xgdr: .*has no partition key that btl_xgdr_pkey allows")

    @for_each({"ucx": (OVER_UCX | {"btl": "self"},), "ob1": ({"btl": f"self,{SHARED_MEMORY}"},)})
    def test_link_xgdr_needs_no_place_among_the_btls_of(self, mca):
        job = self.sums(mca=mca | {"osc": None})
        self.assertEqual(job.column(TRANSPORTS), {"xgdr"})

    @unsanitized  # whose malloc() has no heap
    def test_a_heap_that_shrinks_behind_the_hooks_of_ucx(self):
        mca = OVER_UCX | {"btl": "self", "osc": None}
        job = self.run_program("messages trim", mca=mca, xhd={"node_size": 1})
        self.assertEqual(job.column(TRANSPORTS), {"xgdr"})
        self.assertGreater(min(rank["shrunk"] for rank in job.facts("heap")), 2)

    def test_link_auto_keeps_to_the_selected_btls(self):
        mca = {"btl": f"self,{SHARED_MEMORY}", "coll_xhd_link": "auto"}
        job = self.run_program("loads sums_in_turn bytes=65536", mca=mca, xhd={"node_size": 1})
        self.assertEqual(job.column(TRANSPORTS), {"pml"})
        self.assertIn("left out by --mca btl", job.notes(0, of_link=True)[0])


class Memory(FabricCase):
    @unsanitized  # under which no registration of host memory is kept
    @for_each({"host": ("host", "registrations"), "device": ("device", "device_registrations")})
    def test_buffers_beyond_the_cache_size_are_kept_in_the_end_on_the(self, memory, counter):
        options = f"memory={memory} buffers=4"
        ample, tight = (
            self.sums(options, mca=UNASKED | xgdr(cache_size=size), cuda=memory == "device")
            for size in ("4g", 2 * BYTES)
        )
        self.assert_none_counted(ample, "evictions")
        self.assert_counted(tight, "evictions")
        self.assert_none_counted(tight, "staged_bytes")
        self.assertLessEqual(max(tight.counters(counter)), 3 * max(ample.counters(counter)))

    def test_more_than_64_device_buffers_are_kept_in_the_end(self):
        few, many = (
            self.sums("memory=device buffers=70", size=4 * KIB, rounds=rounds, cuda=True)
            for rounds in (3, 5)
        )
        self.assert_counted(few, "evictions")
        self.assertEqual(
            many.counters("device_registrations"), few.counters("device_registrations")
        )

    def test_the_receive_queue_grows_while_its_rank_computes(self):
        senders, messages, expected = 2, 110, 128
        job = self.run_program(f"loads incast rounds={messages}", 1 + senders, mca=STOCK)
        self.assert_counted(job, ranks=1 + senders)
        while senders * messages > expected * 3 / 4:
            expected *= 2
        buffers = [int(rail["receive_buffers"]) for r in range(3) for rail in job.rails(r).values()]
        self.assertEqual(buffers, [expected, 128, 128])
        self.assert_none_counted(job, "waits")

    @for_each({"gpudirect": ("auto",), "staging": ("off",)})
    def test_chunks_land_with_relaxed_ordering_by(self, gpudirect):
        job = {"mca": UNASKED | xgdr(gpudirect=gpudirect), "cuda": True, "env": STATS}
        job = self.sums("memory=device", rounds=1, **job)
        self.assertGreater(job.total("fake-verbs", "relaxed_writable"), 0)
        self.assertEqual(
            job.total("fake-verbs", "relaxed_writable"), job.total("fake-verbs", "remote_writable")
        )

    def test_windows_stay_strictly_ordered(self):
        job = self.run_program("messages one_sided", mca=STOCK, cuda=True, env=STATS)
        self.assertGreater(job.total("fake-verbs", "remote_writable"), 0)
        self.assertEqual(job.total("fake-verbs", "relaxed_writable"), 0)


@unsanitized
class FabricCheck(RdmaCase):
    def check(self, *words, devices="rxe0"):
        self.prepare()
        self.cuda_wrapper()
        mca = xgdr(devices=devices) | {
            "plm_rsh_agent": TEST_DIR / "rdma" / "launch-agent",
            "if_base_do_not_resolve": 1,
            "odls_base_sigkill_timeout": 0,
            "pml": "ob1",
            "btl": "self,tcp",
            "btl_tcp_if_include": "dummy0",
            "mpi_yield_when_idle": 1,
        }
        file = self.scratch() / "result.txt"
        command = [SOURCE / "tools/fabric-check", "--hosts", "localhost,beta", "--stand-in"]
        command += ["--output", file, *words, "--", "--bind-to", "none"]
        command += [word for item in mca.items() for word in ("--mca", *item)]
        job = self.execute(command, timeout=400, check=False)
        return job, self.execute(["cat", file]).stdout  # the guest writes its files back late

    def test_checks_compares_and_writes_one_file(self):
        job, text = self.check()
        self.assertEqual(job.status, 0, text)
        self.assertTrue(text.startswith(job.stdout[job.stdout.index("== Summary") :]))
        for memory in "host", "device":
            self.assertRegex(text, rf"Results on {memory} memory: all \d+ are right, over xgdr\n")
        self.assertIn("host name: beta", text)
        wire = float(re.search(r"ib_write_bw from rxe0:1 to rxe0:1: ([\d.]+) Gb/s", text)[1])
        rows = re.findall(r"(?m)^ *(\d+) +([\d.]+) +([\d.]+) +([\d.]+) +([\d.]+) +(\d+)%$", text)
        size, ours, stock, ratio, rate, share = map(float, rows[-1])
        self.assertAlmostEqual(ratio, stock / ours, delta=0.01)
        self.assertAlmostEqual(rate, 8 * size / ours / 1000, delta=0.001)
        self.assertAlmostEqual(share, 100 * rate / wire, delta=2)

    def test_a_failure_is_in_the_file_too(self):
        job, text = self.check("--host-only", devices="mlx9_9")
        self.assertEqual(job.status, 1)
        self.assertRegex(text, "Results on host memory: FAILED.*mlx9_9")
