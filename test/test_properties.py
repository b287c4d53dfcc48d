# SPDX-License-Identifier: BSD-3-Clause
"""Seeded cases of counts, displacements, types and memory kinds, and sweeps of the same calls."""

from harness import ALGORITHM, OVER_TCP, OVER_UCX, SOON_WARM, TRANSPORTS, on_gpu
from job.cases import END_AT_ONCE
from operations import (
    BLOCKING,
    EVERY_OP,
    EVERY_SHAPE,
    MIXED,
    OTHERS,
    SHORT_AND_LONG,
    STRESS_KINDS,
    PropertyCase,
    forms,
    way_of,
)
from sweeps import ROUTES, SMALL, for_each

ALLTOALLS = ["alltoall", "alltoallv", "alltoallw"]
ROOTED = ["gather", "gatherv", "scatter", "scatterv"]
BY_PAIRS = ALLTOALLS + ROOTED
SCANS = ["scan", "exscan"]

# Counts of records. Blocks of floats then have 200 KB to 1.2 MB, and those of structs up to 9 MB.
LONG = {"smallest": 50_000, "largest": 300_000}
# With these, a new communicator also sets up while its first calls are in flight.
HASTY = SMALL | SOON_WARM
SETTINGS = {"default_settings": ({},), "small_settings": (HASTY,)}


class InANode(PropertyCase):
    @for_each(SETTINGS)
    def test_1_to_9_ranks(self, settings):
        job = self.cases(9, xhd=settings, cases=330)
        self.assert_ran(job, [*BY_PAIRS, *SCANS, "allgatherv"], "exchange shm", "slices shm")
        self.assert_ran(job, BY_PAIRS, "copy self")
        self.assert_ran(job, ["alltoallv", "alltoallw", *ROOTED], "pairwise pml")
        self.assert_ran(job, ["barrier"], "exchange shm", "exchange pml")

    def test_two_ranks_with_a_core_each(self):
        """Only such ranks pass a long block of a blocking call through its queue."""
        options = {"ranks": 2, "ages": "warm", "collectives": BLOCKING, "largest": 200_000}
        job = self.cases(2, job={"mca": {"mpi_yield_when_idle": 0}}, cases=170, **options)
        self.assert_ran(job, set(BLOCKING) - {"barrier"}, "exchange shm", "slices shm")
        copied_once = {name for name in BLOCKING if "single-copy" in job.of(name).column(ALGORITHM)}
        self.assertEqual(copied_once, set())

    def long_blocks(self, **job):
        options = {"collectives": BY_PAIRS, "beside": "alltoall", "together": 2, "cases": 42}
        options |= {"ranks": 3, "ages": "warm", "in_place": 0, "shapes": ["floats", "bytes"]}
        return self.cases(3, job=job, smallest=100_000, largest=500_000, **options)

    def test_long_blocks_go_from_buffer_to_buffer(self):
        job = self.long_blocks()
        self.assert_ran(job, BY_PAIRS, "single-copy shm")
        self.assertEqual(job.notes(), [])

    @for_each({"to_all": ([0, 1, 2], 0), "to_one_later": ([1], 9)})
    def test_single_copy_is_refused(self, ranks, allowed):
        refusal = self.preloading("no_reach", ALLOWED=allowed)
        job = self.long_blocks(rank_env=dict.fromkeys(ranks, refusal))
        self.assert_ran(job, BY_PAIRS, "slices shm")
        self.assertEqual("single-copy" in job.of(None).column(ALGORITHM), allowed > 0)
        self.assertRegex("\n".join(job.notes(1)), r"process_vm_\w+: Operation not permitted")

    def test_single_copy_of_short_blocks(self):
        options = {"collectives": [*BY_PAIRS, "allgatherv", "allgather", "bcast"], "cases": 400}
        job = self.cases(5, xhd=HASTY | {"single_copy_size": 64}, largest=3000, **options)
        self.assert_ran(job, options["collectives"], "single-copy shm")

    def test_long_blocks_of_any_type(self):
        job = self.cases(3, ranks=3, ages="warm", cases=22, together=2, **LONG)
        self.assert_ran(job, [*BY_PAIRS, *SCANS, "allgatherv"], "slices shm")

    def test_without_shared_memory(self):
        job = self.cases(5, job=self.without_shared_memory(5))
        self.assert_ran(job, BY_PAIRS, "pairwise pml")
        self.assertEqual(job.of(None).column(TRANSPORTS), {"pml", "self"})

    def test_a_scan_in_another_order_is_noticed(self):
        """Open MPI adds the ranks' floats one after another."""
        options = {"collectives": "scan", "beside": "scan", "ops": "sum", "ranks": 4}
        job = {"check": False, "mca": END_AT_ONCE}
        options |= {"forms": "blocking", "xhd": {"collectives": "none"}, "job": job}
        self.assertRegex(self.sweep("properties", 4, **options).stderr, "rank 3.*wrong result")


class BetweenNodes(PropertyCase):
    @for_each(SETTINGS)
    def test_1_to_9_nodes(self, settings):
        job = self.cases(9, 1, xhd=settings, cases=150)
        self.assert_ran(job, BY_PAIRS, "pairwise pml")
        self.assert_ran(job, [*SCANS, "allgatherv", "barrier"], "exchange pml")
        self.assertEqual(job.of(None).column(TRANSPORTS), {"pml", "self"})

    @for_each({"of_2": (2, HASTY), "of_3": (3, {}), "of_4": (4, HASTY)})
    def test_1_to_9_ranks_in_groups(self, node_size, settings):
        job = self.cases(9, node_size, xhd=settings, cases=220)
        self.assert_ran(job, ALLTOALLS, "exchange+bruck shm+pml", "slices+pairwise shm+pml")
        self.assert_ran(job, ROOTED, "exchange+tree shm+pml", "slices+pairwise shm+pml")
        self.assert_ran(job, ["allgatherv", "barrier"], "exchange shm+pml")
        self.assert_ran(job, SCANS, "exchange pml")

    def test_more_nodes_than_one_hop_reaches(self):
        job = self.cases(19, 1, ranks=[18, 19], ages="warm", largest=1000, cases=66)
        self.assert_ran(job, ALLTOALLS, "bruck pml")
        self.assert_ran(job, ROOTED, "tree pml")

    @for_each({"pml": (1, "pairwise pml"), "both": (2, "slices+pairwise shm+pml")})
    def test_long_blocks(self, node_size, path):
        job = self.cases(3, node_size, ranks=3, ages="warm", cases=22, together=2, **LONG)
        self.assert_ran(job, ALLTOALLS, path)

    @for_each({"tcp": (OVER_TCP,), "ucx": (OVER_UCX,)})
    def test_over(self, mca):
        job = self.cases(5, 2, ranks=[3, 4, 5], largest=50_000, cases=150, job={"mca": mca})
        self.assert_ran(job, ALLTOALLS, "exchange+bruck shm+pml", "slices+pairwise shm+pml")


@on_gpu
class Devices(PropertyCase):
    own_gpus = True

    def test_every_kind_of_memory_in_a_node(self):
        job = self.cases(9, xhd=HASTY, kinds=STRESS_KINDS, largest=5000, cases=300)
        names = [*BY_PAIRS, *SCANS, "allgatherv"]
        self.assert_ran(job, names, "exchange shm", "slices shm", memory="cuda")
        self.assertIn("cuda-ipc", job.of(None).column(TRANSPORTS))

    @for_each({"pml": (1, "pairwise pml"), "both": (2, "slices+pairwise shm+pml")})
    def test_every_kind_of_memory(self, node_size, path):
        options = {"kinds": STRESS_KINDS, "largest": 5000, "cases": 220}
        job = self.cases(5, node_size, xhd=HASTY, **options)
        self.assert_ran(job, ALLTOALLS, path, memory="cuda")

    def long_blocks(self, node_size, collectives, **options):
        options |= {"kinds": "device", "shapes": "floats", "ops": "sum", "ages": "warm", "ranks": 3}
        options |= {"collectives": collectives, "together": 1, "cases": 4 * len(collectives)}
        return self.cases(3, node_size, smallest=100_000, largest=400_000, **options)

    def test_long_blocks_go_from_gpu_to_gpu(self):
        job = self.long_blocks(None, BY_PAIRS + SCANS)
        self.assert_ran(job, BY_PAIRS + SCANS, "slices cuda-ipc", memory="cuda")

    def test_long_blocks_go_from_gpu_to_gpu_beside_another_node(self):
        job = self.long_blocks(2, ALLTOALLS)
        self.assert_ran(job, ALLTOALLS, "slices+pairwise cuda-ipc+pml", memory="cuda")

    def test_ranks_take_turns_on_one_gpu(self):
        """By default their blocks would have to be far longer."""
        self.own_gpus = False
        job = self.long_blocks(None, BY_PAIRS + SCANS, xhd={"device_threshold": "64k"})
        self.assert_ran(job, BY_PAIRS + SCANS, "slices cuda-ipc", memory="cuda")


class Sweeps(PropertyCase):
    """What chance would seldom hit."""

    calls = OTHERS
    own_gpus = True
    ROUTES = ROUTES | {"pair": (2, 2), "both": (5, 2)}

    @for_each(ROUTES)
    def test_counts_from_zero_and_around_each_size(self, ranks, node_size):
        self.calls = [name for name in OTHERS if name in BLOCKING]
        edges = {size // 4 // parts for size in SMALL.values() for parts in (1, ranks)}
        counts = ["0-9", *(f"{edge - 1}-{edge + 1}" for edge in sorted(edges))]
        job = self.operate("collectives each", ranks, node_size, counts=counts)
        self.assert_ways(job, way_of(ranks, node_size, "host"))

    @for_each({"shm": (7,), "pml": (1,), "both": (3,)})
    def test_every_root(self, node_size):
        self.calls = forms(*ROOTED)
        job = self.operate("collectives every_root", 7, node_size, counts=SHORT_AND_LONG)
        self.assert_ways(job, way_of(7, node_size, "host"), cold=True)

    @for_each(ROUTES)
    def test_calls_back_to_back(self, ranks, node_size):
        job = self.operate("collectives bursts", ranks, node_size, counts=[2, 700], in_place=0)
        self.assert_ways(job, way_of(ranks, node_size, "host"))

    @for_each({"shm": (13,), "pml": (1,), "both": (4,)})
    def test_13_ranks(self, node_size):
        job = self.operate("collectives each", 13, node_size, counts=[1, 1031])
        self.assert_ways(job, way_of(13, node_size, "host"))

    @on_gpu
    @for_each({"shm": (3, 3), "pml": (2, 1), "both": (3, 2)})
    def test_mixed_memory(self, ranks, node_size):
        options = {"counts": [2, 1031], "layouts": ["device", *MIXED]}
        options |= {"ops": EVERY_OP, "shapes": EVERY_SHAPE}
        job = self.operate("collectives each", ranks, node_size, **options)
        self.assert_went(job, way_of(ranks, node_size, "cuda"))
