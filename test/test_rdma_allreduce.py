# SPDX-License-Identifier: BSD-3-Clause
"""xhd over xgdr: the result programs of test/mpi/, by GPUDirect and by staging."""

from harness import KIB, MIB, OVER_UCX, TRANSPORTS
from rdma.guest import SHORT_WRITES, SMALL_LIMITS, STATS, UNASKED, RdmaCase, batch, path, xgdr
from sweeps import SMALL, for_each

COUNTS = [1, 16, 257, 1031, 2500]
LAYOUTS = ["host", "device", "device/host", "host:device/device:host"]
LIMITS = xgdr(**SMALL_LIMITS)

# By ranks: the stand-in's switches, and what xgdr must then say of itself.
DIRECT = {
    2: ({}, "dma-buf, flush none"),
    3: ({"FAKE_CUDA_GPUDIRECT": "peermem"}, "peermem, flush none"),
    4: ({"FAKE_CUDA_FLUSH": "driver"}, "dma-buf, flush driver"),
    5: ({"FAKE_CUDA_FLUSH": "read", "FAKE_CUDA_FAIL": "ibv_reg_dmabuf_mr"}, "peermem, flush read"),
}
STAGED = {
    2: ({"FAKE_CUDA_CORRUPT": "rdma"}, "self-test"),
    3: ({"FAKE_CUDA_GPUDIRECT": "none"}, "staging, because"),
    4: ({"OMPI_MCA_btl_xgdr_gpudirect": "off"}, "btl_xgdr_gpudirect"),
    5: ({"FAKE_CUDA_GPUDIRECT": "none"}, "staging, because"),
}
BY_RANKS = {f"{ranks}_ranks": (ranks,) for ranks in DIRECT}


class AllreduceCase(RdmaCase):
    def over_xgdr(self, words, ranks, node_size=1, *, mca=None, env=None, job=None, **options):
        job = {"mca": LIMITS | (mca or {}), "env": SHORT_WRITES | (env or {})} | (job or {})
        job = self.sweep(words, ranks, node_size, job=job, **options)
        self.assert_counted(job, ranks=ranks)
        return job

    def sums(self, ranks, switches, node_size=1, **more):
        env = STATS | switches | {"FAKE_CUDA_SEED": ranks}
        options = {"counts": COUNTS, "layouts": LAYOUTS, "env": env} | more
        job = self.over_xgdr("sums random", ranks, node_size, **options)
        self.assert_calls(job, ranks, 2 * len(COUNTS) * len(LAYOUTS))
        return job

    def assert_every_path(self, job, ranks, node_size=1, link="xgdr"):
        self.assert_took(
            job,
            path(ranks, node_size, "host", "short"),
            path(ranks, node_size, "host", "long"),
            path(ranks, node_size, "cuda", "short"),
            path(ranks, node_size, "cuda", "long"),
            path(ranks, node_size, "cuda", "long", on_device=True, link=link),
        )


class Tree(AllreduceCase):
    @for_each(BY_RANKS)
    def test_gpudirect(self, ranks):
        switches, route = DIRECT[ranks]
        job = self.sums(ranks, switches)
        self.assert_every_path(job, ranks)
        self.assert_counted(job, "direct_bytes", "on_the_spot", ranks=ranks)
        self.assert_none_counted(job, "staged_bytes")
        self.assertEqual(job.xgdr_notes().count(route), ranks)
        self.assertEqual(any(job.counters("flushes")), "FAKE_CUDA_FLUSH" in switches)

    @for_each(BY_RANKS)
    def test_staged(self, ranks):
        switches, reason = STAGED[ranks]
        job = self.sums(ranks, switches)
        self.assert_every_path(job, ranks, link="xgdr-staged")
        self.assert_counted(job, "staged_bytes", ranks=ranks)
        self.assert_none_counted(job, "direct_bytes")
        self.assertIn(reason, job.xgdr_notes(0))
        self.assertIn("stages through host memory", "\n".join(job.notes(0)))

    def test_one_rank_stages_beside_a_direct_one(self):
        job = self.sums(2, {}, job={"rank_env": {1: {"FAKE_CUDA_GPUDIRECT": "none"}}})
        self.assert_every_path(job, 2)
        self.assert_took(job, path(2, 1, "cuda", "long", True, "xgdr-staged"), rank=1)

    def test_groups_share_memory_and_use_xgdr_between_them(self):
        job = self.sums(5, {"FAKE_CUDA_FLUSH": "driver"}, node_size=2, mca=UNASKED)
        self.assert_every_path(job, 5, 2)

    def test_under_pml_ucx(self):
        # UCX would replace dlopen, through which the shim gets in.
        env = {"UCX_MEM_EVENTS": "no"}
        layouts = ["device", "host", *LAYOUTS[2:]]  # auto takes xgdr only if it sees a GPU
        job = self.sums(3, env, mca=OVER_UCX | UNASKED | {"coll_xhd_link": "auto"}, layouts=layouts)
        self.assert_every_path(job, 3)

    def test_leaves_ucx_its_own_memory_hooks(self):
        mca = OVER_UCX | UNASKED | {"coll_xhd_link": "auto", "opal_common_ucx_opal_mem_hooks": 0}
        job = self.sweep("sums random", 2, 1, counts=COUNTS, layouts="device", job={"mca": mca})
        self.assertEqual(job.column(TRANSPORTS), {"pml"})
        self.assertIn("opal_common_ucx_opal_mem_hooks", job.notes(0, of_link=True)[0])

    def test_all_use_the_pml_if_one_rank_has_no_device(self):
        job = self.sweep(
            "sums random",
            3,
            1,
            counts=COUNTS,
            layouts="device",
            job={
                "mca": UNASKED | {"coll_xhd_link": "auto"},
                "rank_env": {2: {"FAKE_CUDA_FAIL": "ibv_open_device"}},
            },
        )
        self.assertEqual(job.column(TRANSPORTS), {"pml"})
        self.assertIn("because of rank 2", job.notes(0, of_link=True)[0])
        self.assertEqual(job.xgdr_errors() + job.errors(), [])


class Payload(AllreduceCase):
    """The stand-in and its shim count for themselves what left the GPU, and by which way."""

    BYTES = 2 * MIB

    def copied_to_host(self, env):
        """The job, and what each rank copied besides the result that the test reads."""
        options = {"counts": self.BYTES // 4, "layouts": "device", "in_place": 1}
        job = {"env": STATS | env, "mca": UNASKED}
        job = self.sweep("sums rank_sums", 2, 1, xhd={"segment_size": "512k"}, job=job, **options)
        return job, [stats["bytes_d2h"] - self.BYTES for stats in job.facts("fake-cuda")]

    def test_gpudirect_copies_none_to_the_host(self):
        job, copied = self.copied_to_host({})
        self.assert_paths(job, path(2, 1, "cuda", "long", on_device=True))
        self.assertLess(max(copied), 32 * KIB, "more than the self-tests need")
        self.assertLess(max(job.counters("copied_bytes")), 4 * KIB)
        self.assertGreaterEqual(job.total("fake-verbs", "device_bytes_sent"), 2 * self.BYTES)

    def test_staging_copies_all_of_it(self):
        job, copied = self.copied_to_host({"FAKE_CUDA_GPUDIRECT": "none"})
        self.assert_paths(job, path(2, 1, "cuda", "long", True, "xgdr-staged"))
        self.assertGreaterEqual(min(copied), self.BYTES)
        self.assertEqual(job.total("fake-verbs", "device_bytes_sent"), 0)


class Results(AllreduceCase):
    @for_each({"gpudirect": ("auto", "xgdr"), "staged": ("off", "xgdr-staged")})
    def test_every_op_and_type(self, gpudirect, link):
        job = self.over_xgdr(
            "ops every_pairing",
            2,
            xhd=SMALL | {"device_threshold": 0, "link_short_size": 0},
            mca=xgdr(gpudirect=gpudirect),
            counts=67,
            layouts="device/host",
            in_place=1,
        )
        self.assert_calls(job, 2, job.facts("made")[0]["calls"])
        self.assertEqual(job.column(TRANSPORTS) - {"xgdr"}, {link} - {"xgdr"})
        self.assertEqual(any(job.counters("direct_bytes")), link == "xgdr")

    @batch("small", "odd_sized", "empty", "composition")
    def test_user_ops(self, scenarios):
        options = {"counts": [1, 45], "layouts": "host/device:host/device", "in_place": 0}
        job = self.over_xgdr(f"user_ops {scenarios}", 3, **options)
        self.assertEqual(job.column(TRANSPORTS), {"xgdr"})

    @batch("random", "bursts", "cancellation")
    def test_split_communicators(self, scenarios):
        options = {"counts": [1, 1031], "splits": 4, "in_place": 1}
        job = self.over_xgdr(f"sums {scenarios}", 4, **options)
        self.assert_paths(job, path(4, 1, "host", "short"), path(4, 1, "host", "long"))

    def test_a_pending_receive_progresses_on_a_rank_that_never_waits(self):
        command = [self.program("job/traffic"), "straggler"]
        job = self.mpirun(2, command, xhd={"node_size": 1})
        self.assert_paths(job, path(2, 1, "host", "short"))
        self.assert_counted(job, "on_the_spot")

    @batch("remap", "discard", "fork")
    def test_registered_host_memory(self, scenarios):
        job = self.run_program(f"messages {scenarios}", mca=UNASKED, xhd={"node_size": 1})
        self.assert_paths(job, path(2, 1, "host", "long"))
        self.assert_counted(job, "writes")


class Devices(AllreduceCase):
    def devices(self, scenarios, env, link, **options):
        options = {"counts": 2500, "layouts": "device", "in_place": 0, "rounds": 8} | options
        job = self.over_xgdr(f"devices threads=1 {scenarios}", 2, env=env, **options)
        self.assert_took(job, path(2, 1, "cuda", "long", True, link))
        return job

    @batch("no_context", "default_stream", "threads", "context_switch", "reset")
    def test_gpudirect(self, scenarios):
        self.devices(scenarios, {"FAKE_CUDA_FLUSH": "driver"}, "xgdr")

    @batch("no_context", "default_stream", "threads", "context_switch", "reset")
    def test_staged(self, scenarios):
        self.devices(scenarios, {"FAKE_CUDA_GPUDIRECT": "none"}, "xgdr-staged")

    def test_kernels_never_read_old_bytes_at_reused_addresses(self):
        job = self.devices("churn", {"FAKE_CUDA_FLUSH": "read"}, "xgdr", rounds=100)
        self.assert_calls(job, 2, 100)
        self.assert_counted(job, "flushes")

    def test_memory_that_no_nic_can_reach_and_a_second_gpu(self):
        layouts = ["pool/managed", "vmm/device+1", "device@1/pinned", "managed:vmm/pool:device"]
        job = self.devices("sum", {}, "xgdr-staged", layouts=layouts, in_place=[0, 1])
        self.assert_counted(job, "staged_bytes", "direct_bytes")
