# SPDX-License-Identifier: BSD-3-Clause
"""Nonblocking and persistent calls in flight together, their failures, and a random mix of all."""

from harness import (
    MIB,
    OVER_TCP,
    OVER_UCX,
    REAL_GPU,
    SOON_WARM,
    TRANSPORTS,
    WARM,
    needs_wrappers,
    on_gpu,
)
from operations import (
    ALL,
    BARRIERS,
    BLOCKING,
    COMMON,
    COMMUTATIVE_OPS,
    EVERY_OP,
    EVERY_SHAPE,
    IRREGULAR,
    SHORT_AND_LONG,
    STRESS_KINDS,
    USER_OPS,
    WITH_REQUEST,
    OperationCase,
    forms,
    way_of,
    ways,
)
from sweeps import ROUTES, SMALL, for_each

# On a real GPU every process is slow to start, and ranks take turns on it.
GPU_ROUTES = {"shm": (2, 2), "pml": (2, 1)} if REAL_GPU else ROUTES
SOON = {"timeout": 60}
# Several segments under SMALL, yet a non-commutative op's whole vector still takes shared memory.
FITS_A_SLOT = 1601
# But persistent requests have shorter slots, and the vector of these is that long for each rank.
FIT_NO_SLOT = ["reduce_scatter_init", "reduce_scatter_block_init"]

NONBLOCKING = (
    "late_peers in_flight crossed_communicators idup test_alone blocked_in_recv freed_arguments "
    "freed_communicator"
)
PERSISTENT = (
    "restarted any_order overtaken around_other_calls freed_unstarted arguments_freed_after_init"
)


class Nonblocking(OperationCase):
    own_gpus = True

    def with_request(self):
        return [name for name in self.calls if name in WITH_REQUEST]

    def check(self, scenarios, ranks, node_size, job=None, **options):
        options = {"counts": SHORT_AND_LONG, "in_place": 0, "names": self.with_request()} | options
        options.setdefault("xhd", SMALL | SOON_WARM)
        job = SOON | (job or {})
        return self.operate(f"nonblocking {scenarios}", ranks, node_size, job=job, **options)

    def check_on_host(self, scenarios, ranks, node_size, **options):
        options = {"ops": EVERY_OP, "shapes": EVERY_SHAPE, "counts": [2, FITS_A_SLOT]} | options
        job = self.check(scenarios, ranks, node_size, **options)
        names = set(self.with_request()) - set(FIT_NO_SLOT)
        self.assert_ways(job, way_of(ranks, node_size, "host"), names=names, cold=True)

    @for_each(ROUTES)
    def test_starting_waits_for_no_one(self, ranks, node_size):
        """Each rank starts only when its neighbour's start has returned, on a new communicator,
        whose set-up comes at its first call or at its second."""
        for settings in WARM, SOON_WARM:
            self.check_on_host("late_peers", ranks, node_size, xhd=SMALL | settings)

    @for_each(ROUTES)
    def test_many_in_flight(self, ranks, node_size):
        self.check_on_host("in_flight crossed_communicators", ranks, node_size, in_place=[0, 1])

    @for_each(ROUTES)
    def test_beside_comm_idup(self, ranks, node_size):
        """Open MPI's own MPI_Iallreduce of one int must never be matched with the program's."""
        self.calls = COMMON
        self.check_on_host("idup", ranks, node_size)

    @needs_wrappers
    @for_each({"shm": (3, 3), "pml": (3, 1)})
    def test_beside_comm_idup_under_monitoring(self, ranks, node_size):
        """coll/monitoring stands between xhd and the caller of both kinds of MPI_Iallreduce."""
        mca = {"pml": None, "pml_monitoring_enable": 2, "pml_monitoring_enable_output": 1}
        options = {"calls": "iallreduce", "names": ["iallreduce"], "ops": "max", "counts": 1}
        job = self.check("idup", ranks, node_size, xhd={}, job={"mca": mca}, **options)
        self.assertRegex(job.stdout, r"A2A\t0\t[1-9]\d* bytes", "monitoring counted nothing")
        self.assertEqual(job.of("iallreduce").calls(), job.facts("made iallreduce")[0]["calls"])

    @for_each(ROUTES)
    def test_progress_without_a_wait(self, ranks, node_size):
        self.check_on_host("test_alone blocked_in_recv", ranks, node_size)

    @for_each(ROUTES)
    def test_op_type_and_communicator_freed_in_flight(self, ranks, node_size):
        options = {"ops": USER_OPS, "shapes": "structs", "in_place": [0, 1]}
        self.check_on_host("freed_arguments freed_communicator", ranks, node_size, **options)

    @for_each(ROUTES)
    def test_threads(self, ranks, node_size):
        self.check_on_host("threads threads=1", ranks, node_size, counts=FITS_A_SLOT)

    @for_each({"vader": ({},), "tcp": (OVER_TCP,)})
    def test_messages_may_overtake(self, mca):
        self.check_on_host("in_flight overtaking=1", 3, 1, job={"mca": mca})

    def test_under_pml_ucx(self):
        self.check_on_host(NONBLOCKING, 3, 2, counts=FITS_A_SLOT, job={"mca": OVER_UCX})

    def test_default_settings(self):
        scenarios = "late_peers in_flight crossed_communicators"
        self.check_on_host(scenarios, 3, 2, xhd={}, counts=70_001, ops=COMMUTATIVE_OPS)

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_on_device(self, ranks, node_size):
        job = self.check(NONBLOCKING, ranks, node_size, counts=1031, layouts="device")
        self.assert_went(job, way_of(ranks, node_size, "cuda", True), names=WITH_REQUEST)

    @on_gpu
    def test_threads_on_device_and_host(self):
        options = {"counts": 3001, "layouts": ["device", "device/host"]}
        job = self.check("threads threads=1", 2, 2, **options)
        self.assert_went(job, way_of(2, 2, "cuda"), names=WITH_REQUEST)
        self.assertIn("cuda-ipc", job.of(None).column(TRANSPORTS))


class Persistent(OperationCase):
    own_gpus = True
    calls = ["allreduce_init"]

    def check(self, scenarios, ranks, node_size, **options):
        options = {"counts": SHORT_AND_LONG, "job": SOON} | options
        return self.operate(f"persistent {scenarios}", ranks, node_size, **options)

    def check_on_host(self, scenarios, ranks, node_size, **options):
        job = self.check(scenarios, ranks, node_size, **options)
        self.assert_went(job, way_of(ranks, node_size, "host"))
        return job

    @for_each(ROUTES)
    def test_restarted_and_freed(self, ranks, node_size):
        scenarios = "restarted freed_unstarted arguments_freed_after_init"
        self.check_on_host(scenarios, ranks, node_size)

    @for_each(ROUTES | {"pair": (2, 2)})
    def test_started_in_different_orders(self, ranks, node_size):
        self.check_on_host("any_order overtaken around_other_calls", ranks, node_size, ops=EVERY_OP)

    @for_each(ROUTES | {"pair": (2, 2)})
    def test_every_collective(self, ranks, node_size):
        self.calls = [f"{name}_init" for name in BLOCKING]
        self.check_on_host(PERSISTENT, ranks, node_size, ops=COMMUTATIVE_OPS, shapes=EVERY_SHAPE)

    def test_a_hundred_share_the_communicators_memory(self):
        ranks = 3
        job = self.check_on_host("a_hundred", ranks, ranks, xhd={}, counts=[2, 20_011], in_place=0)
        mapped = [facts["shared"] for facts in job.facts("mapped")]
        self.assertEqual(len(mapped), 2 * ranks)
        # Each rank maps the shares of all.
        self.assertTrue(0 < max(mapped) <= ranks * MIB, mapped)

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_on_device(self, ranks, node_size):
        layouts = ["device", "device/host"]
        counts = [2, FITS_A_SLOT]
        job = self.check(PERSISTENT, ranks, node_size, layouts=layouts, counts=counts, in_place=0)
        expected = (way_of(ranks, node_size, "cuda", place) for place in (False, True))
        self.assert_ways(job, *expected)

    @on_gpu
    def test_ranks_take_turns_on_one_gpu(self):
        self.own_gpus = False
        options = {"layouts": "device", "counts": 70_001, "xhd": {}}
        job = self.check(PERSISTENT, 2, 2, **options)
        self.assertIn("cuda direct cuda-ipc reduce-on-device", job.of("allreduce_init").paths(0))


class Failures(OperationCase):
    """Rank 0's driver starts to fail once every communicator is set up."""

    own_gpus = True
    ROUNDS = 30

    def check(self, ranks, node_size, failing, **options):
        # With uneven counts a rank may need nothing at all, and a barrier needs no GPU.
        unsure = forms("reduce_scatter", "allgatherv") + IRREGULAR + BARRIERS
        names = [f"i{name}" for name in BLOCKING if name not in unsure] + ["allreduce_init"]
        job = SOON | {"rank_env": {0: {"FAKE_CUDA_FAIL": failing}}}
        options["xhd"] = SMALL | WARM
        options |= {"calls": names, "rounds": self.ROUNDS, "in_place": 0, "job": job}
        job = self.sweep("nonblocking until_failure", ranks, node_size, **options)
        self.assertRegex("\n".join(job.errors()), r"rank 0\b.*cuMemcpy")
        for name in names:
            outcomes = {facts["rank"]: facts for facts in job.facts(f"failed {name}")}
            for rank in (0, ranks - 1) if name in ("ireduce", "igather") else range(ranks):
                self.assertGreater(outcomes[rank]["first"], 0, f"{name} on rank {rank}")
                self.assertEqual(outcomes[rank]["last"], self.ROUNDS - 1, f"{name} on rank {rank}")

    @for_each(ROUTES)
    def test_on_device(self, ranks, node_size):
        # The calls that find no arena left are staged, which may take 2D copies alone. The
        # others may take launches alone.
        failing = "cuMemcpyAsync:250,cuMemcpy2DAsync:40,cuLaunchKernel:120"
        self.check(ranks, node_size, failing, counts=600, layouts="device")

    @for_each(ROUTES)
    def test_short_beside_host_ranks(self, ranks, node_size):
        self.check(ranks, node_size, "cuMemcpyAsync:40", counts=2, layouts="device/host/host/host")


class Stress(OperationCase):
    own_gpus = True
    ROUTES = {"shm": (5, 5), "pml": (5, 1), "both": (7, 3)}

    @for_each(ROUTES)
    def test_host(self, ranks, node_size):
        job = self.stress(ranks, node_size, seed=ranks + node_size, steps=1500, largest=8000)
        self.assert_mix_went(job, way_of(ranks, node_size, "host"))

    @on_gpu
    @for_each({"shm": (2, 2), "pml": (2, 1), "both": (3, 2)} if REAL_GPU else ROUTES)
    def test_all_kinds_of_memory(self, ranks, node_size):
        options = {"steps": 400 if REAL_GPU else 800, "largest": 8000, "kinds": STRESS_KINDS}
        job = self.stress(ranks, node_size, seed=ranks * node_size, **options)
        on_device = way_of(ranks, node_size, "cuda", on_device=True)
        self.assertIn(on_device, {found for name in ALL for found in ways(job, name)})

    def test_default_settings(self):
        job = self.stress(3, 2, xhd={}, seed=7, steps=400, largest=MIB)
        self.assert_mix_went(job, way_of(3, 2, "host"))
