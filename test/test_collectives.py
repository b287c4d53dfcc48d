# SPDX-License-Identifier: BSD-3-Clause
"""The collectives, one at a time: results on any ranks, types and memory, and choosing calls."""

from harness import (
    ALGORITHM,
    BUILD,
    COLD_CALLS,
    KIB,
    OVER_UCX,
    REAL_GPU,
    TRANSPORTS,
    WARM,
    WARMING_COUNT,
    on_gpu,
)
from job.cases import ACROSS, COLD, END_AT_ONCE, OVER_PML, OVER_SHM, JobCase
from operations import (
    ALL,
    BARRIERS,
    BLOCKING,
    COMMON,
    EVERY_OP,
    EVERY_SHAPE,
    MIXED,
    NON_COMMUTATIVE_OPS,
    SCANS,
    SHORT_AND_LONG,
    USER_OPS,
    OperationCase,
    forms,
    way_of,
    ways,
)
from sweeps import ROUTES, SMALL, for_each

WITH_DATA = [name for name in COMMON if name not in BARRIERS]
MOVING = ["allgather", "iallgather", "alltoall", "ialltoall", "bcast", "ibcast"]
REDUCING = [name for name in WITH_DATA if name not in MOVING]
# On one rank, Open MPI answers the others itself.
ON_ONE_RANK = [name for name in WITH_DATA if "bcast" not in name]
ROOTED = ["reduce", "ireduce", "bcast", "ibcast"]

NODE_SIZES = {"shm": (1024,), "pml": (1,), "groups_of_2": (2,), "groups_of_3": (3,)}
UNEQUAL_ROUTES = ROUTES | {"both": (5, 2)}
# On a real GPU every process is slow to start, and ranks take turns on it.
GPU_ROUTES = {"shm": (2, 2), "pml": (2, 1), "both": (3, 2)} if REAL_GPU else UNEQUAL_ROUTES


class CommonCase(OperationCase):
    calls = COMMON


class Results(CommonCase, JobCase):
    @for_each(NODE_SIZES)
    def test_1_to_9_ranks(self, node_size):
        options = {"counts": [1, 7, 100, 1031], "splits": [9, 8, 7, 6, 5]}
        job = self.operate("collectives each", 9, node_size, **options)
        # The splits reverse the ranks, and this one is never left alone in a group.
        self.assert_ways(
            job, *{way_of(n, node_size, "host") for n in range(5, 10)}, rank=4, cold=True
        )
        self.assert_went(job, way_of(1, 1, "host"), names=ON_ONE_RANK, rank=8)

    @for_each({"shm": (13,), "pml": (1,), "both": (4,)})
    def test_13_ranks(self, node_size):
        job = self.operate("collectives each", 13, node_size, counts=[1, 30, 1031])
        self.assert_ways(job, way_of(13, node_size, "host"))

    @for_each({"shm": (7,), "pml": (1,), "both": (3,)})
    def test_every_root(self, node_size):
        options = {"calls": ROOTED, "names": ROOTED, "counts": SHORT_AND_LONG}
        job = self.operate("collectives every_root", 7, node_size, **options)
        self.assert_ways(job, way_of(7, node_size, "host"), names=ROOTED, cold=True)

    @for_each(UNEQUAL_ROUTES)
    def test_counts_from_zero_and_around_each_size(self, ranks, node_size):
        edges = {size // 4 // parts for size in SMALL.values() for parts in (1, ranks)}
        counts = ["0-9", *(f"{edge - 1}-{edge + 1}" for edge in sorted(edges))]
        job = self.operate("collectives each", ranks, node_size, counts=counts)
        self.assert_ways(job, way_of(ranks, node_size, "host"))
        between_nodes = dict.fromkeys(
            ["iallreduce", "allreduce_init"], ("exchange", "halving-doubling")
        )
        between_nodes |= dict.fromkeys(["reduce", "bcast"], ("tree", "pairwise"))
        between_nodes |= dict.fromkeys(
            ["reduce_scatter_block", "allgather"], ("exchange", "pairwise")
        )
        for name, expected in between_nodes.items():
            last_stages = {each.rpartition("+")[2] for each in job.of(name).column(ALGORITHM, 0)}
            wanted = ("exchange", "slices") if node_size >= ranks else expected
            self.assertLessEqual(set(wanted), last_stages, name)

    def test_more_nodes_than_a_rank_meets_in_one_round(self):
        options = {"counts": [1, 2000], "ops": ["sum", "sliced"], "in_place": 1}
        job = self.operate(
            "collectives each", 19, 1, xhd=SMALL | {"segment_size": 8 * KIB}, **options
        )
        for name in "reduce", "reduce_scatter_block", "allgather", "bcast":
            self.assertIn("pairwise", job.of(name).column(ALGORITHM, 0), name)

    @for_each({"host": ("host",), "mixed": (["device", "device/host"],)})
    def test_each_rank_of_equal_nodes_carries_whole_blocks(self, layouts):
        """That needs blocks of whole cache lines."""
        names = ["reduce_scatter_block", "allgather"]
        options = {"calls": names, "names": names, "counts": [1056, 3200], "layouts": layouts}
        job = self.operate("collectives each", 6, 2, **options)
        for name in names:
            self.assertIn("slices+pairwise", job.of(name).column(ALGORITHM, 0), name)

    @for_each(UNEQUAL_ROUTES)
    def test_user_ops_keep_rank_order_and_gaps(self, ranks, node_size):
        options = {"calls": REDUCING, "ops": USER_OPS, "counts": [1, 45, 1031]}
        job = self.operate("collectives each rounds=4", ranks, node_size, names=REDUCING, **options)
        self.assert_ways(job, way_of(ranks, node_size, "host"), names=REDUCING)

    @for_each(UNEQUAL_ROUTES)
    def test_long_vectors_of_user_ops_by_default(self, ranks, node_size):
        """xhd cuts them up if the op is commutative. If not, they fit no slot and take the PML."""
        options = {"calls": REDUCING, "names": REDUCING, "counts": 50_021, "xhd": {}}
        for ops, group in ("sliced", node_size), (NON_COMMUTATIVE_OPS, 1):
            job = self.operate("collectives each", ranks, node_size, ops=ops, **options)
            self.assert_ways(job, way_of(ranks, group, "host"), names=REDUCING)

    @for_each(UNEQUAL_ROUTES)
    def test_types_differ_between_buffers(self, ranks, node_size):
        options = {"calls": MOVING, "shapes": "structs", "counts": [0, 1, 9, 300, 1500]}
        options |= {"rounds": 5, "splits": [ranks, 1]}
        job = self.operate("collectives each", ranks, node_size, names=MOVING, **options)
        self.assert_went(job, way_of(ranks, node_size, "host"), names=MOVING, rank=ranks - 1)

    @for_each(UNEQUAL_ROUTES)
    def test_calls_back_to_back(self, ranks, node_size):
        job = self.operate("collectives bursts", ranks, node_size, counts=[2, 700], in_place=0)
        self.assert_ways(job, way_of(ranks, node_size, "host"))

    @for_each({"pair": (2, 2), "pml": (3, 1), "both": (3, 2)})
    def test_default_settings(self, ranks, node_size):
        options = {"counts": [1, 1000, 20_011, 600_001], "in_place": 0, "layouts": "host+4/host"}
        job = self.operate("collectives each", ranks, node_size, xhd={}, **options)
        self.assert_ways(job, way_of(ranks, node_size, "host"))

    def test_under_pml_ucx(self):
        options = {"counts": [2, 1031], "ops": EVERY_OP, "shapes": EVERY_SHAPE}
        job = self.operate("collectives each", 5, 2, job={"mca": OVER_UCX}, **options)
        self.assert_ways(job, way_of(5, 2, "host"))

    def test_reproducible_is_the_flat_tree(self):
        settings = SMALL | {"reproducible": 1}
        self.operate("collectives each", 7, 3, xhd=settings, counts=SHORT_AND_LONG)

    def test_without_shared_memory_the_bits_are_the_same(self):
        job = self.operate(
            "collectives each", 7, 3, job=self.without_shared_memory(7), counts=SHORT_AND_LONG
        )
        self.assertEqual(job.of(None).column(TRANSPORTS), {"pml"})

    def test_a_barrier_that_does_not_wait_is_noticed(self):
        hasty = dict.fromkeys(range(3), self.preloading("bench_spy", SPY="hasty"))
        job = {"rank_env": hasty, "check": False, "mca": END_AT_ONCE}
        job = self.sweep("collectives every_root", 3, calls="barrier", job=job)
        self.assertRegex(job.stderr, r"left the barrier \d+ ns before rank \d entered it")

    def test_wrong_order_is_noticed(self):
        options = {"calls": "reduce_scatter", "counts": 100, "xhd": {"node_size": 3}}
        job = self.sweep("collectives each", 4, job={"check": False, "mca": END_AT_ONCE}, **options)
        self.assertNotEqual(job.status, 0)
        self.assertIn("wrong result", job.stderr)


class NewCommunicators(CommonCase):
    """A communicator from MPI_Comm_split sets up shared memory only once it has proved busy."""

    @for_each({"shm": (3, 3), "both": (4, 2)})
    def test_the_first_short_calls_go_over_the_pml(self, ranks, node_size):
        # Across groups a scan always does. Persistent requests set up at once.
        names = [name for name in ALL if node_size == ranks or name not in SCANS]
        options = {"calls": names, "names": names, "counts": "1-3", "splits": [ranks]}
        options |= {"ops": EVERY_OP, "shapes": EVERY_SHAPE}
        job = self.operate("collectives each", ranks, node_size, xhd={}, **options)
        for rank in range(ranks):
            cold = [row for row in job.of(None).rows(rank) if " pml " in row.path]
            self.assertEqual(sum(row.calls for row in cold), COLD_CALLS)

    def test_a_call_of_some_mib_ends_that(self):
        job = self.sweep(
            "sums random",
            3,
            xhd={},
            counts=[1, 70_001, WARMING_COUNT, 2, 3],
            splits=[3],
            in_place=0,
        )
        self.assertEqual(
            {row.path: row.calls for row in job.rows(0)},
            {COLD: 1, OVER_PML[1]: 1, OVER_SHM[1]: 1, OVER_SHM[0]: 2},
        )


class Alltoall(OperationCase):
    """What only an alltoall can get wrong, with default parameters, in place and out of place."""

    own_gpus = True
    calls = ["alltoall", "ialltoall"]

    def check(self, ranks, node_size, **options):
        return self.operate("collectives each", ranks, node_size, xhd={}, **options)

    def assert_algorithms(self, job, *algorithms):
        for name in self.calls:
            self.assertEqual(job.of(name).column(ALGORITHM, 0), set(algorithms), name)

    @for_each(
        {
            "shm": (23, ["exchange", "slices", "single-copy"]),
            "groups_of_4": (4, ["exchange+bruck", "slices+pairwise"]),
        }
    )
    def test_more_ranks_than_one_round_has_partners(self, node_size, algorithms):
        job = self.check(23, node_size, counts=[1, 700, 9001], shapes=EVERY_SHAPE)
        self.assert_algorithms(job, *algorithms)

    @for_each(
        {
            "shm": (3, ["slices", "single-copy"]),
            "pml": (1, ["pairwise"]),
            "both": (2, ["slices+pairwise", "single-copy+pairwise"]),
        }
    )
    def test_blocks_longer_than_a_segment(self, node_size, algorithms):
        """In place, a block cannot go from buffer to buffer."""
        self.assert_algorithms(self.check(3, node_size, counts=600_001), *algorithms)
        job = self.check(3, node_size, counts=150_001, shapes="structs")
        self.assert_ways(job, way_of(3, node_size, "host"))

    @on_gpu
    @for_each({"shm": (3, "slices"), "pml": (1, "pairwise"), "both": (2, "slices+pairwise")})
    def test_blocks_longer_than_a_segment_on_device(self, node_size, algorithm):
        job = self.check(3, node_size, counts=600_001, layouts=["device", "host:device/device"])
        self.assert_algorithms(job, algorithm)
        self.assert_went(job, way_of(3, node_size, "cuda", on_device=True))


@on_gpu
class Devices(CommonCase):
    own_gpus = True

    def assert_short_and_long_ways(self, job, ranks, node_size):
        self.assert_went(job, *(way_of(ranks, node_size, "cuda", place) for place in (False, True)))

    @for_each(GPU_ROUTES)
    def test_device(self, ranks, node_size):
        layouts = ["device", "managed/pool:vmm/device+4"]
        options = {"counts": [2, 131, 3001], "layouts": layouts}
        job = self.operate("collectives each", ranks, node_size, **options)
        self.assert_ways(job, *(way_of(ranks, node_size, "cuda", place) for place in (False, True)))
        self.assertEqual(job.notes(), [])

    @for_each(GPU_ROUTES)
    def test_mixed_memory_types_and_user_ops(self, ranks, node_size):
        options = {"counts": [2, 1031], "layouts": ["device", *MIXED]}
        options |= {"ops": EVERY_OP, "shapes": ["floats", "structs", "structs"]}
        job = self.operate("collectives each", ranks, node_size, **options)
        self.assert_went(job, way_of(ranks, node_size, "cuda"))

    @for_each({"shm": (2, 2), "pml": (2, 1)})
    def test_default_settings(self, ranks, node_size):
        options = {"counts": [1, 600_001], "layouts": "device", "in_place": 0}
        job = self.operate("collectives each", ranks, node_size, xhd={}, **options)
        self.assert_short_and_long_ways(job, ranks, node_size)

    def test_ranks_take_turns_on_one_gpu(self):
        self.own_gpus = False
        options = {"counts": SHORT_AND_LONG, "layouts": "device"}
        job = self.operate("collectives each", 3, 3, **options)
        self.assert_short_and_long_ways(job, 3, 3)
        direct = {name for name in ALL if "direct" in job.of(name).column(ALGORITHM)}
        self.assertTrue({"allreduce"} <= direct <= {"allreduce", "iallreduce", "allreduce_init"})

    def test_one_rank(self):
        options = {"counts": SHORT_AND_LONG, "layouts": ["device", "host:device", "device:host"]}
        job = self.operate("collectives each", 1, names=ON_ONE_RANK, shapes=EVERY_SHAPE, **options)
        self.assert_went(job, way_of(1, 1, "cuda"), names=ON_ONE_RANK)


class StandInDevices(CommonCase):
    @for_each({"shm": (1024,), "pml": (1,), "groups_of_3": (3,)})
    def test_1_to_7_ranks_on_two_gpus(self, node_size):
        options = {"counts": 1031, "splits": [7, 6, 5, 4], "layouts": "device@0/device@1"}
        job = self.operate("collectives each", 7, node_size, xhd=SMALL | WARM, **options)
        self.assert_went(job, way_of(7, node_size, "cuda", on_device=True))


class TwoHosts(OperationCase, JobCase):
    @for_each({"by_slot": ("slot", "host"), "by_node": ("node", "host,device")})
    def test_three_ranks_and_two(self, mapping, layouts):
        words = ["find_hosts", "each", "counts=2,1031", "ops=sum,sliced,tangled"]
        words += ["shapes=floats,structs", f"layouts={layouts}"]
        command = self.mpirun_command(
            5,
            [self.program("mpi/collectives"), *words],
            mca=ACROSS,
            xhd=SMALL,
            options=["--host", "h1:3,h2:2", "--map-by", mapping],
            cuda="device" in layouts,
        )
        job = self.execute([*self.on_hosts(2), *command])
        self.assert_served(job, 5, ALL)
        # The blocks of a host whose ranks are not consecutive are gathered by links alone.
        flat = forms("allgather", "allgatherv") if mapping == "node" else []
        self.assert_went(job, way_of(5, 3, "host"), names=set(ALL) - set(flat))
        self.assert_went(job, way_of(5, 1, "host"), names=flat)


class Fortran(OperationCase):
    def test_every_call_in_place(self):
        if 'S["HAVE_FORTRAN_TRUE"]="#"' in (BUILD / "config.status").read_text():
            self.skipTest("configure found no Fortran compiler: install gfortran")
        settings = {"node_size": 2, "segment_size": 16 * KIB, "link_chunk_size": 4 * KIB}
        job = self.mpirun(3, [self.program("mpi/siblings")], xhd=settings)
        names = [*BLOCKING, *(f"i{name}" for name in BLOCKING), "allreduce_init"]
        self.assert_ways(job, way_of(3, 2, "host"), names=names)
        self.assertEqual([job.of(name).calls() for name in names], [1] * len(names))


class Choice(OperationCase):
    def choosing(self, text, **job):
        """The results are exact in any order, and so hold for Open MPI's own calls too."""
        options = {"ops": "max", "counts": 100, "in_place": 0, "xhd": {"collectives": text}}
        return self.sweep("collectives each", 2, job=job, **options)

    def test_only_the_chosen_calls_are_taken(self):
        for text, taken in (
            (" ALL ", ALL),
            ("allreduce", ["allreduce"]),
            (
                "Ibcast , REDUCE_SCATTER,allreduce_init",
                ["ibcast", "reduce_scatter", "allreduce_init"],
            ),
            ("^ iallreduce, Reduce", set(ALL) - {"iallreduce", "reduce"}),
        ):
            with self.subTest(text):
                job = self.choosing(text)
                self.assertEqual({name for name in ALL if ways(job, name)}, set(taken))

    def test_an_unknown_name_ends_the_job(self):
        for text, name in (
            ("bcast,neighbor_alltoall", "neighbor_alltoall"),
            ("^allreduc", "allreduc"),
        ):
            with self.subTest(text):
                job = self.choosing(text, check=False, mca=END_AT_ONCE)
                self.assertNotEqual(job.status, 0)
                message = job.errors()[0]
                for word in "coll_xhd_collectives", name, *ALL:
                    self.assertRegex(message, rf"\b{word}\b")
