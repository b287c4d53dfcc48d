# SPDX-License-Identifier: BSD-3-Clause
"""Two ranks that copy from buffer to buffer, and what they do when they cannot."""

from harness import ALGORITHM, KIB
from job.cases import JobCase
from operations import ALL, EVERY_OP, EVERY_SHAPE, MIXED, STRESS_KINDS, OperationCase
from sweeps import SMALL, for_each

ROOTED = ["reduce", "ireduce", "bcast", "ibcast"]
PAIRED = {*ROOTED, "allgather", "iallgather"}
EARLY = SMALL | {"single_copy_size": 64}


def paired(job):
    return {name for name in ALL if "single-copy" in job.of(name).column(ALGORITHM)}


class Results(OperationCase):
    def test_every_call_at_default_settings(self):
        counts = ["2047-2049", 8200, 40_001, 500_001, 1_100_003]
        options = {"counts": counts, "layouts": ["host", "host+4/host"], "in_place": 0}
        job = self.operate("collectives each", 2, 2, xhd={}, **options)
        self.assertEqual((paired(job), job.notes()), (PAIRED, []))

    def test_either_root(self):
        options = {"calls": ROOTED, "names": ROOTED, "counts": ["15-65", 9001, 100_003]}
        job = self.operate("collectives every_root", 2, 2, xhd=EARLY, **options)
        self.assertEqual(paired(job), set(ROOTED))

    def test_a_rank_with_gaps_or_device_memory_takes_both_to_the_ring(self):
        options = {"counts": [300, 9001], "layouts": ["host", *MIXED], "rounds": 3}
        options |= {"ops": EVERY_OP, "shapes": EVERY_SHAPE}
        job = self.operate("collectives each", 2, 2, xhd=EARLY, **options)
        self.assertEqual(paired(job), PAIRED)
        self.assertLessEqual({"single-copy", "slices"}, job.of("bcast").column(ALGORITHM))

    @for_each({"host": ("host",), "every_memory": (STRESS_KINDS,)})
    def test_stress(self, kinds):
        job = self.stress(2, 2, xhd=EARLY, kinds=kinds, seed=5, steps=1500, largest=12 * KIB)
        self.assertLessEqual({"bcast", "ibcast"}, paired(job))

    def test_it_can_be_switched_off(self):
        settings = {"single_copy_size": "Off"}
        job = self.operate("collectives each", 2, 2, xhd=settings, counts=40_001)
        self.assertEqual(paired(job), set())


class Refusals(OperationCase, JobCase):
    def spoiled(self, rank, wrapper=(), **variables):
        options = {"calls": ROOTED, "counts": 200_003, "in_place": 0, "node_size": 2}
        words = [f"{k}={','.join(v) if isinstance(v, list) else v}" for k, v in options.items()]
        program = [*wrapper, self.program("mpi/collectives"), "every_root", *words]
        job = self.mpirun(2, program, rank_env={rank: self.preloading("no_reach", **variables)})
        self.assert_served(job, 2, ROOTED)
        return job

    @for_each({"rank_0": (0,), "rank_1": (1,)})
    def test_at_any_system_call_both_start_again_in_the_ring(self, rank):
        for allowed in 0, 1, 3, 4, 5, 8, 11:
            with self.subTest(allowed=allowed):
                job = self.spoiled(rank, ALLOWED=allowed)
                self.assertEqual(job.paths(0), job.paths(1))
                for notes in job.notes(0), job.notes(1):
                    self.assertRegex(notes[0], r"process_vm_\w+: Operation not permitted")
        self.assertTrue(paired(job), "the first calls should have gone through")

    def test_nothing_is_written_to_a_stranger(self):
        # With equal addresses in both ranks, the stranger's memory can be read.
        job = self.spoiled(0, ["setarch", "--addr-no-randomize"], STRANGER=1)
        self.assertEqual(paired(job), set())
        self.assertRegex(job.notes(1)[0], "PID namespaces|Bad address")


class WrongPrograms(JobCase):
    def astray(self, *words):
        settings = {"timeout": "300ms", "timeout_action": "fail"}
        program = self.job_program("misuse", "broadcast_astray", *words)
        return self.mpirun(2, program, xhd=settings, timeout=30)

    def test_a_longer_count_writes_nothing_outside(self):
        self.assertRegex("\n".join(self.astray().errors()), "MPI_Ibcast does not match rank")

    def test_a_call_that_has_timed_out_is_written_to_no_more(self):
        self.assertRegex(self.astray("too_late=1").stderr, "MPI_Ibcast, .* rank 0, and fails")
