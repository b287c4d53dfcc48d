# SPDX-License-Identifier: BSD-3-Clause
"""CUDA buffers: kinds of memory, contexts and streams, fallbacks, driver failures, and scratch.

Tests marked on_gpu hold on one real GPU that other jobs use too. The others need the stand-in
driver's switches or its second GPU.
"""

from harness import GIB, KIB, MIB, NOT_DIRECT, REAL_GPU, TRANSPORTS, WARM, on_gpu, unsanitized
from sweeps import LONG, ROUTES, SHORT, SMALL, SweepCase, for_each, path

COUNTS = [SHORT[-1], LONG[-1]]
STATS = {"env": {"FAKE_CUDA_STATS": 1}}

# On a real GPU every process is slow to start, and ranks take turns on it.
PAIRS = {"shm": (2, 2), "pml": (2, 1)}
GPU_ROUTES = PAIRS if REAL_GPU else ROUTES


def device_peak(job):
    return max(stats["peak_device_bytes"] for stats in job.facts("fake-cuda"))


class DeviceCase(SweepCase):
    settings = WARM | NOT_DIRECT

    def devices(self, scenarios, ranks, node_size, **options):
        options = {"counts": COUNTS, "layouts": "device"} | options
        return self.sweep(f"devices {scenarios}", ranks, node_size, **options)

    def assert_fast_paths(self, job, ranks, node_size):
        self.assert_short_and_long(job, ranks, node_size, "cuda", on_device=True)
        self.assertEqual(job.notes(), [])


class Memory(DeviceCase):
    @on_gpu
    def test_host_beside_device_needs_no_setting(self):
        layouts = ["device/host", "host:device/host", "device:host/host"]
        job = self.sweep("sums rank_sums", 2, xhd={}, counts=[1, MIB], layouts=layouts, in_place=0)
        self.assert_short_and_long(job, 2, 2, "cuda", rank=0)
        self.assert_short_and_long(job, 2, 2, "host", rank=1)

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_kinds_differ_between_ranks(self, ranks, node_size):
        layouts = [
            "pool/managed/vmm",
            "managed/vmm/pool",
            "vmm/pool/device",
            "vmm:managed/pool:device",
        ]
        job = self.devices("sum", ranks, node_size, layouts=layouts)
        self.assert_fast_paths(job, ranks, node_size)

    def test_a_rank_alone_in_its_group_with_a_short_vector_longer_than_a_segment(self):
        for short_size, algorithm in ("8k", "exchange"), ("4k", "halving-doubling"):
            settings = {"segment_size": "4k", "device_threshold": 0, "link_short_size": short_size}
            job = self.devices("sum", 3, 2, xhd=settings, counts=[3072])
            self.assert_paths(job, f"cuda {algorithm} pml reduce-on-host", rank=2)

    @on_gpu
    def test_pinned_memory_is_host_memory(self):
        job = self.devices("sum", 2, 2, layouts=["pinned", "pinned/device", "pinned:host/managed"])
        self.assert_short_and_long(job, 2, 2, "host", rank=0)
        self.assert_took(job, path(2, 2, "cuda", "long"), rank=1)

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_misaligned(self, ranks, node_size):
        layouts = ["device+4", "device+12:device", "device:device+8/device+4/vmm+12"]
        job = self.devices("sum", ranks, node_size, layouts=layouts)
        self.assert_fast_paths(job, ranks, node_size)

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_not_even_aligned_to_an_element(self, ranks, node_size):
        layouts = ["device+1", "device+3:device+2/device"]
        job = self.devices("sum", ranks, node_size, layouts=layouts)
        self.assert_fast_paths(job, ranks, node_size)

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_addresses_are_reused(self, ranks, node_size):
        job = self.devices(
            "churn", ranks, node_size, counts=4000, in_place=0, rounds=100, job=STATS
        )
        self.assert_calls(job, ranks, 100)
        self.assert_took(job, path(ranks, node_size, "cuda", "long", on_device=True))
        if not REAL_GPU:
            # The test's two buffers take under 32 KiB, and xhd has at most four of its own.
            self.assertLessEqual(device_peak(job), 32 * KIB + 4 * 32 * SMALL["segment_size"])

    @on_gpu
    @for_each({"apart": (0,), "touching": (1,)})
    def test_an_element_of_two_allocations(self, touching):
        driver = {"env": {"FAKE_CUDA_ADJACENT": touching}}
        job = self.devices("two_allocations", 2, 2, counts=1, in_place=1, job=driver)
        self.assert_paths(job, path(2, 2, "cuda", "long"))
        if not REAL_GPU:
            self.assertEqual(job.facts("arrays"), [{"touching": touching}] * 2)

    @on_gpu
    def test_both_sides_of_the_threshold(self):
        settings = {"device_threshold": "100k", "node_short_size": "8k"}
        job = self.devices("sum", 2, 2, xhd=settings, counts="25599-25601", in_place=0)
        self.assertEqual(
            {(row.path, row.calls, row.bytes) for row in job.rows()},
            {
                (path(2, 2, "cuda", "long"), 1, 100 * KIB - 4),
                (path(2, 2, "cuda", "long", on_device=True), 2, 200 * KIB + 4),
            },
        )

    @for_each(ROUTES)
    def test_kernels_run_only_from_the_threshold_up(self, ranks, node_size):
        for count, on_device in (511, False), (512, True):
            job = self.devices("sum", ranks, node_size, counts=count, job=STATS)
            self.assert_paths(job, path(ranks, node_size, "cuda", "long", on_device))
            launches = sum(stats["launches"] for stats in job.facts("fake-cuda"))
            self.assertEqual(launches > 0, on_device)

    @on_gpu
    def test_one_rank_copies(self):
        layouts = ["device", "host:device", "device:host", "managed:vmm+4"]
        job = self.devices("sum", 1, 1, layouts=layouts, in_place=0)
        self.assert_paths(job, *(path(1, 1, "cuda", "long", place) for place in (False, True)))

    @unsanitized
    @for_each(
        {
            "100_mib_ipc": (2, 2, 100 * MIB, "device"),
            "100_mib_pml": (3, 1, 100 * MIB, "device"),
            "100_mib_both": (4, 2, 100 * MIB, "device"),
            "100_mib_staged": (4, 2, 100 * MIB, "device/host"),
            "1_gib_ipc": (2, 2, GIB, "device"),
            "1_gib_pml": (2, 1, GIB, "device"),
        }
    )
    def test_scratch_is_bounded(self, ranks, node_size, size, layout):
        options = {"counts": size // 4, "layouts": layout, "in_place": 1}
        job = self.sweep("long_sum sum", ranks, node_size, xhd={}, job=STATS, **options)
        self.assert_paths(job, path(ranks, node_size, "cuda", "long", layout == "device"), rank=0)
        device_scratch = device_peak(job) - size
        self.assertLessEqual(device_scratch, 256 * MIB)
        # The stand-in keeps device memory in private host memory, until it is exported.
        (growth,) = job.facts("growth of rank 0")
        self.assertLessEqual(growth["peak"] - device_scratch, 64 * MIB)
        if node_size > 1:
            self.assertLessEqual(growth["kept"], 64 * MIB)

    @on_gpu
    def test_long_vector(self):
        count = (GIB if REAL_GPU else 100 * MIB) // 4 + 3
        job = self.sweep("long_sum sum", 2, xhd={}, counts=count, layouts="device", in_place=1)
        self.assert_paths(job, path(2, 2, "cuda", "long", on_device=True))


class SeveralGpus(DeviceCase):
    @for_each(ROUTES)
    def test_ranks_on_different_gpus(self, ranks, node_size):
        layouts = ["device@0/device@1", "device@1/device@0", "device@1", "vmm@1/pool@0/pool@1"]
        job = self.devices("sum", ranks, node_size, layouts=layouts)
        self.assert_fast_paths(job, ranks, node_size)

    @for_each(ROUTES)
    def test_send_and_receive_on_different_gpus(self, ranks, node_size):
        layouts = ["device@0:device@1", "device@1:device@0/device"]
        job = self.devices("sum", ranks, node_size, layouts=layouts, in_place=0)
        self.assert_short_and_long(job, ranks, node_size, "cuda")

    def test_only_the_used_gpu_gets_a_context(self):
        job = self.devices("sum", 2, 2, layouts="device@1", job=STATS)
        self.assert_fast_paths(job, 2, 2)
        self.assertEqual([stats["contexts"] for stats in job.facts("fake-cuda")], [1, 1])

    @for_each(ROUTES)
    def test_each_rank_sees_only_its_own(self, ranks, node_size):
        hidden = {rank: {"CUDA_VISIBLE_DEVICES": rank % 2} for rank in range(ranks)}
        job = self.devices("sum", ranks, node_size, job={"rank_env": hidden})
        self.assert_fast_paths(job, ranks, node_size)

    @for_each(PAIRS)
    def test_a_rank_uses_one_gpu_after_another(self, ranks, node_size):
        layouts = ["/".join(f"device@{gpu + rank}" for rank in range(ranks)) for gpu in range(8)]
        eight = {"env": {"FAKE_CUDA_DEVICES": 8}}
        options = {"counts": MIB // 4, "layouts": layouts, "in_place": 0}
        job = self.devices("sum", ranks, node_size, xhd={}, job=eight, **options)
        self.assert_paths(job, path(ranks, node_size, "cuda", "long", on_device=True))
        self.assertEqual(job.notes(), [])


class Contexts(DeviceCase):
    @on_gpu
    def test_cuda_may_start_before_or_after_mpi(self):
        early = self.devices("cuda_first=1 sum", 2, 2, layouts=["device", "host"])
        late = self.devices("sum", 2, 2, layouts=["host", "device"])
        self.assertCountEqual(late.rows(), early.rows())
        self.assert_took(late, path(2, 2, "cuda", "long", on_device=True))

    @for_each(ROUTES)
    def test_a_host_job_never_starts_cuda(self, ranks, node_size):
        options = {"layouts": "host", "counts": [*COUNTS, MIB], "job": STATS}
        job = self.devices("idle_driver", ranks, node_size, **options)
        self.assert_short_and_long(job, ranks, node_size, "host")
        started = [(stats["inits"], stats["contexts"]) for stats in job.facts("fake-cuda")]
        self.assertEqual(started, [(0, 0)] * ranks)

    def test_a_host_rank_beside_a_device_rank_never_starts_cuda(self):
        job = self.sweep("sums random", 2, counts=COUNTS, layouts="device/host", job=STATS)
        self.assert_short_and_long(job, 2, 2, "cuda")
        self.assertEqual(sum(stats["inits"] > 0 for stats in job.facts("fake-cuda")), 1)

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_thread_without_a_context(self, ranks, node_size):
        job = self.devices(
            "no_context", ranks, node_size, layouts=["device", "pool/vmm"], threads=1
        )
        self.assert_fast_paths(job, ranks, node_size)

    @on_gpu
    @for_each({"shm": (2, 2)} if REAL_GPU else ROUTES)
    def test_context_switch(self, ranks, node_size):
        job = self.devices("context_switch", ranks, node_size, in_place=0)
        self.assert_calls(job, ranks, 3 * len(COUNTS))
        # CUDA lets one context per GPU open a peer's memory, so the second may have to stage.
        fast = path(ranks, node_size, "cuda", "long", on_device=True)
        self.assertGreaterEqual(sum(row.calls for row in job.rows(0) if row.path == fast), 2)

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_reset_between_calls_and_before_finalize(self, ranks, node_size):
        job = self.devices("reset", ranks, node_size, counts=[*COUNTS[::-1], LONG[0]], in_place=0)
        self.assert_fast_paths(job, ranks, node_size)

    @for_each(ROUTES)
    def test_the_current_context_is_another_gpus_and_was_reset(self, ranks, node_size):
        job = self.devices("dead_context", ranks, node_size)
        self.assert_fast_paths(job, ranks, node_size)

    @for_each(ROUTES)
    def test_reset_on_one_rank(self, ranks, node_size):
        job = self.devices("reset", ranks, node_size, resetting=1)
        self.assert_fast_paths(job, ranks, node_size)

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_input_still_on_the_default_stream(self, ranks, node_size):
        job = self.devices("default_stream", ranks, node_size)
        self.assert_fast_paths(job, ranks, node_size)

    def test_input_still_on_the_default_stream_when_staged(self):
        job = self.devices("default_stream", 2, 2, xhd=SMALL | {"device_threshold": MIB})
        self.assert_short_and_long(job, 2, 2, "cuda")

    def test_input_still_on_the_default_stream_of_one_rank(self):
        job = self.devices("default_stream", 1, 1, in_place=0)
        self.assert_paths(job, path(1, 1, "cuda", "long", on_device=True))

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_threads_on_their_own_duplicates(self, ranks, node_size):
        rounds = 6 if REAL_GPU else 15
        job = self.devices("threads", ranks, node_size, counts=9001, rounds=rounds, threads=1)
        self.assert_calls(job, ranks, 2 * 6 * rounds)
        self.assert_took(job, path(ranks, node_size, "cuda", "long", on_device=True))


def fail(calls):
    return {"FAKE_CUDA_FAIL": calls}


class Fallbacks(DeviceCase):
    """One rank lacks something. The test's own buffers come from the pool, so they still work."""

    def run_with_fault(self, ranks, node_size, fault, victim):
        return self.devices(
            "sum", ranks, node_size, layouts="pool", job={"rank_env": {victim: fault}}
        )

    def assert_group_fell_back(self, job, ranks, node_size, victim):
        self.assertTrue(job.notes(victim), "a note says why")
        self.assertEqual(job.errors(), [])
        for rank in range(ranks):
            spared = rank // node_size != victim // node_size
            self.assert_short_and_long(job, ranks, node_size, "cuda", spared, rank)

    FAULTS = {
        "module_load": (fail("cuModuleLoadData"),),
        "kernel_lookup": (fail("cuModuleGetFunction"),),
        "first_launch": (fail("cuLaunchKernel"),),
        "wrong_kernel": ({"FAKE_CUDA_CORRUPT": "launch"},),
        "allocation": (fail("cuMemAlloc"),),
    }

    @for_each(FAULTS)
    def test_no(self, fault):
        for victim, (ranks, node_size) in enumerate(ROUTES.values()):
            with self.subTest(node_size=node_size):
                job = self.run_with_fault(ranks, node_size, fault, victim)
                self.assert_group_fell_back(job, ranks, node_size, victim)

    @for_each(
        {
            "export": (fail("cuIpcGetMemHandle"),),
            "import": (fail("cuIpcOpenMemHandle"),),
            "wrong_memory": ({"FAKE_CUDA_CORRUPT": "ipc"},),
        }
    )
    def test_ipc(self, fault):
        for victim, (ranks, node_size) in enumerate(ROUTES.values()):
            with self.subTest(node_size=node_size):
                job = self.run_with_fault(ranks, node_size, fault, victim)
                if node_size == 1:
                    self.assert_fast_paths(job, ranks, node_size)
                else:
                    self.assert_group_fell_back(job, ranks, node_size, victim)

    @for_each(ROUTES)
    def test_no_pinning(self, ranks, node_size):
        fault = fail("cuMemHostAlloc,cuMemAllocHost,cuMemHostRegister")
        job = self.run_with_fault(ranks, node_size, fault, 1)
        self.assertTrue(job.notes(1), "a note says why")
        self.assert_calls(job, ranks, 2 * len(COUNTS))

    @on_gpu
    def test_ipc_switched_off(self):
        job = self.devices("sum", 2, 2, xhd=SMALL | {"cuda_ipc": 0})
        self.assert_short_and_long(job, 2, 2, "cuda")

    @for_each({"host": ("host",), "device": ("device",)})
    def test_no_shared_memory_keeps_the_bits(self, memory):
        denied = self.without_shared_memory(7)
        job = self.sweep("sums random", 7, 3, job=denied, counts=COUNTS, layouts=memory)
        self.assertEqual(job.column(TRANSPORTS), {"pml"})
        self.assertTrue(job.notes(), "a note says why")


class FailureCase(DeviceCase):
    """The driver of one rank starts to fail after set-up. Every result needs that rank's input."""

    ROUNDS = 80

    def check(self, function, first, ranks, node_size, victim, **options):
        job = self.devices(
            "until_failure",
            ranks,
            node_size,
            in_place=first % 2,
            rounds=self.ROUNDS,
            job={"rank_env": {victim: fail(f"{function}:{first}")}, "timeout": 30},
            **options,
        )
        outcomes = {facts["rank"]: facts for facts in job.facts("outcome")}
        self.assertEqual(len(outcomes), ranks)
        began = outcomes[victim]["first_failure"]
        self.assertGreaterEqual(began, 0, "no call failed")
        for outcome in outcomes.values():
            # A peer may have had all that it needs, or may still be in the call before.
            self.assertIn(outcome["first_failure"], (began - 1, began, began + 1))
            self.assertEqual(outcome["failures"], self.ROUNDS - outcome["first_failure"])
            self.assertEqual(outcome["handler_calls"], outcome["failures"])
        self.assertRegex("\n".join(job.errors()), rf"rank {victim}\b.*{function}")


class Failures(FailureCase):
    def check_routes(self, function, firsts, **options):
        """A call makes several of the driver's, so neighbouring numbers strike different stages."""
        for turn, (ranks, node_size) in enumerate(ROUTES.values()):
            for first in firsts:
                victim = 0 if "layouts" in options else (first + turn) % 2
                with self.subTest(node_size=node_size, first=first, victim=victim):
                    self.check(function, first, ranks, node_size, victim, **options)

    FUNCTIONS = {
        "copy": ("cuMemcpyAsync",),
        "event_record": ("cuEventRecord",),
        "event_query": ("cuEventQuery",),
        "pointer_query": ("cuPointerGetAttributes",),
    }

    @for_each(FUNCTIONS | {"launch": ("cuLaunchKernel",)})
    def test_on_device(self, function):
        first = 40 if function == "cuLaunchKernel" else 200
        self.check_routes(function, range(first, first + 3), counts=2062)

    @for_each(FUNCTIONS)
    def test_staged_beside_host_ranks(self, function):
        staged = SMALL | {"device_threshold": MIB}
        self.check_routes(function, (120, 121), xhd=staged, counts=2062, layouts="device/host/host")

    @for_each(FUNCTIONS)
    def test_short_beside_host_ranks(self, function):
        self.check_routes(function, (30, 31), counts=3, layouts="device/host/host")

    def test_one_rank(self):
        self.check("cuMemcpyAsync", 10, 1, 1, 0, counts=1000)


class StandInBites(DeviceCase):
    @for_each(ROUTES)
    def test_a_missing_event_wait_gives_a_wrong_result(self, ranks, node_size):
        eager = {"env": {"FAKE_CUDA_EAGER_EVENTS": 1}, "check": False}
        job = self.devices("sum", ranks, node_size, job=eager)
        self.assertNotEqual(job.status, 0)
        self.assertIn("wrong result", job.stderr)

    @unsanitized
    def test_reading_a_device_pointer_on_the_host_crashes(self):
        stock = {"mca": {"coll": "^xhd"}, "check": False}
        job = self.devices("sum", 2, None, xhd={}, job=stock)
        self.assertNotEqual(job.status, 0)
        self.assertIn("Segmentation fault", job.stderr)
        self.assertEqual(job.rows(), [])
