# SPDX-License-Identifier: BSD-3-Clause
"""Two ranks that copy from buffer to buffer, and what they do when they cannot."""

from harness import ALGORITHM, KIB, SOON_WARM
from job.cases import JobCase
from operations import (
    ALL,
    BY_PAIRS,
    EVERY_OP,
    EVERY_SHAPE,
    MIXED,
    STRESS_KINDS,
    OperationCase,
    forms,
)
from sweeps import SMALL, for_each

# The receiver of a broadcast reads, and the sender of a gather writes.
ROOTED = forms("bcast", "gather")
# An exscan of two ranks reduces nothing.
PAIRED = {*BY_PAIRS, *forms("allgather", "allgatherv", "bcast", "exscan")}
EARLY = SMALL | {"single_copy_size": 64}


def paired(job):
    return {name for name in ALL if "single-copy" in job.of(name).column(ALGORITHM)}


class Results(OperationCase):
    def test_every_call_at_default_settings(self):
        options = {"counts": ["2047-2049", 40_001, "98303-98305", 500_001], "in_place": 0}
        job = self.operate("collectives each", 2, 2, xhd={}, layouts="host+4/host", **options)
        self.assertEqual((paired(job), job.notes()), (PAIRED, []))

    def test_with_a_core_each_only_calls_with_a_request_do(self):
        self.calls = forms("allgather", "alltoall", "bcast", "gather", "scatter")
        job = {"mca": {"mpi_yield_when_idle": 0}}
        job = self.operate("collectives each", 2, 2, xhd={}, counts=200_003, in_place=0, job=job)
        self.assertEqual(paired(job), set(self.calls) - set(self.calls[::3]))

    def test_either_root(self):
        self.calls = forms("bcast", "gather", "gatherv", "scatter", "scatterv")
        job = self.operate("collectives every_root", 2, 2, xhd=EARLY, counts=["15-65", 100_003])
        self.assertEqual(paired(job), set(self.calls))

    def test_a_rank_with_gaps_or_device_memory_takes_both_to_the_ring(self):
        options = {"counts": [300, 9001], "layouts": ["host", *MIXED], "rounds": 2}
        options |= {"ops": EVERY_OP, "shapes": EVERY_SHAPE}
        job = self.operate("collectives each", 2, 2, xhd=EARLY, **options)
        self.assertTrue(set(ROOTED) <= paired(job) <= PAIRED, paired(job))
        for name in ROOTED:
            self.assertIn("slices", job.of(name).column(ALGORITHM), name)

    @for_each({"host": ("host",), "every_memory": (STRESS_KINDS,)})
    def test_stress(self, kinds):
        job = self.stress(
            2, 2, xhd=EARLY | SOON_WARM, kinds=kinds, seed=5, steps=1500, largest=12 * KIB
        )
        self.assertLessEqual({"bcast", "ibcast"}, paired(job))

    def test_it_can_be_switched_off(self):
        settings = {"single_copy_size": "Off"}
        job = self.operate("collectives each", 2, 2, xhd=settings, counts=100_003, in_place=0)
        self.assertEqual(paired(job), set())


class Refusals(OperationCase, JobCase):
    def spoiled(self, rank, wrapper=(), **variables):
        words = [f"calls={','.join(ROOTED)}", "counts=200003", "in_place=0", "node_size=2"]
        program = [*wrapper, self.program("mpi/collectives"), "every_root", *words]
        job = self.mpirun(2, program, rank_env={rank: self.preloading("no_reach", **variables)})
        self.assert_served(job, 2, ROOTED)
        return job

    @for_each({"rank_0": (0,), "rank_1": (1,)})
    def test_at_any_system_call_the_block_goes_through_the_ring(self, rank):
        for allowed in range(6):
            with self.subTest(allowed=allowed):
                job = self.spoiled(rank, ALLOWED=allowed)
                self.assertEqual(job.of(None).paths(0), job.of(None).paths(1))
                self.assertIn("slices", job.of("gather_init").column(ALGORITHM))
                self.assertRegex(job.notes(rank)[0], r"process_vm_\w+: Operation not permitted")

    def test_nothing_is_written_to_a_stranger(self):
        # With equal addresses in both ranks, the stranger's memory can be read.
        job = self.spoiled(0, ["setarch", "--addr-no-randomize"], STRANGER=1)
        self.assertIn("slices", job.of("gather").column(ALGORITHM))
        self.assertRegex(job.notes(0)[0], "PID namespaces|Bad address")


class WrongPrograms(JobCase):
    def misuse(self, *words):
        settings = {"timeout": "300ms", "timeout_action": "fail"}
        return self.mpirun(2, self.job_program("misuse", *words), xhd=settings, timeout=30)

    def test_a_longer_count_writes_nothing_outside(self):
        job = self.misuse("broadcast_astray")
        self.assertRegex("\n".join(job.errors()), "MPI_Ibcast does not match rank")

    @for_each({"written_to": ("MPI_Igather", 1), "read_from": ("MPI_Ibcast", 0)})
    def test_a_call_that_has_timed_out_is_no_longer(self, name, gathers):
        job = self.misuse("offer_withdrawn", f"gathers={gathers}")
        self.assertRegex(job.stderr, f"{name}, .* rank 1, and fails")
